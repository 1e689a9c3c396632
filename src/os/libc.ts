import { dlopen } from "bun:ffi";

interface Libc {
  flock(fd: number, operation: number): number;
  pipe(fds: Int32Array): number;
  tcgetpgrp(fd: number): number;
  getpgrp(): number;
  signal(signal: number, handler: bigint): bigint;
}

let loaded: Libc | undefined;

/** What Bun lacks: a file lock, job control, and a real pipe (its own is a socket, which `>/dev/stderr` cannot open). */
export function libc(): Libc {
  loaded ??= dlopen(process.platform === "darwin" ? "libSystem.B.dylib" : "libc.so.6", {
    flock: { args: ["i32", "i32"], returns: "i32" },
    pipe: { args: ["ptr"], returns: "i32" },
    tcgetpgrp: { args: ["i32"], returns: "i32" },
    getpgrp: { args: [], returns: "i32" },
    signal: { args: ["i32", "i64"], returns: "i64" },
  }).symbols;
  return loaded;
}
