import { dlopen } from "bun:ffi";

interface Libc {
  flock(fd: number, operation: number): number;
  pipe(fds: Int32Array): number;
}

let loaded: Libc | undefined;

/** The two calls that Bun lacks: a file lock, and a real pipe (its own is a socket, which `>/dev/stderr` cannot open). */
export function libc(): Libc {
  loaded ??= dlopen(process.platform === "darwin" ? "libSystem.B.dylib" : "libc.so.6", {
    flock: { args: ["i32", "i32"], returns: "i32" },
    pipe: { args: ["ptr"], returns: "i32" },
  }).symbols;
  return loaded;
}
