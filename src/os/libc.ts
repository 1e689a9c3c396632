import { dlopen, type Pointer, read } from "bun:ffi";

interface Libc {
  flock(fd: number, operation: number): number;
  pipe(fds: Int32Array): number;
  tcgetpgrp(fd: number): number;
  getpgrp(): number;
  signal(signal: number, handler: bigint): bigint;
}

const [LIBRARY, ERRNO] =
  process.platform === "darwin" ? ["libSystem.B.dylib", "__error"] : ["libc.so.6", "__errno_location"];

let loaded: Libc | undefined;
let errno: Pointer;

/** What Bun lacks: a file lock, job control, and a real pipe (its own is a socket, which `>/dev/stderr` cannot open). */
export function libc(): Libc {
  if (loaded) return loaded;
  const { symbols } = dlopen(LIBRARY, {
    flock: { args: ["i32", "i32"], returns: "i32" },
    pipe: { args: ["ptr"], returns: "i32" },
    tcgetpgrp: { args: ["i32"], returns: "i32" },
    getpgrp: { args: [], returns: "i32" },
    signal: { args: ["i32", "i64"], returns: "i64" },
    [ERRNO]: { args: [], returns: "ptr" },
  });
  errno = (symbols[ERRNO] as () => Pointer)();
  loaded = symbols as unknown as Libc;
  return loaded;
}

/** Why the last call failed. Ask at once, before anything else makes a system call. */
export function lastErrno(): number {
  return read.i32(errno);
}
