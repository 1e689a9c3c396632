import { dlopen, type Library, type Pointer, read } from "bun:ffi";

const [LIBRARY, ERRNO] =
  process.platform === "darwin" ? ["libSystem.B.dylib", "__error"] : ["libc.so.6", "__errno_location"];

const FUNCTIONS = {
  flock: { args: ["i32", "i32"], returns: "i32" },
  fcntl: { args: ["i32", "i32"], returns: "i32" },
  pipe: { args: ["ptr"], returns: "i32" },
  tcgetpgrp: { args: ["i32"], returns: "i32" },
  getpgrp: { args: [], returns: "i32" },
  signal: { args: ["i32", "i64"], returns: "i64" },
} as const;

let loaded: Library<typeof FUNCTIONS>["symbols"] | undefined;
let errno: Pointer;

/**
 * What Bun lacks: a file lock, a full flush, job control, and a real pipe (its own is a socket, which `>/dev/stderr`
 * cannot open).
 */
export function libc(): NonNullable<typeof loaded> {
  if (loaded) return loaded;
  const { symbols } = dlopen(LIBRARY, { ...FUNCTIONS, [ERRNO]: { args: [], returns: "ptr" } });
  errno = (Reflect.get(symbols, ERRNO) as () => Pointer)();
  loaded = symbols;
  return loaded;
}

/** Why the last call failed. Ask at once, before anything else makes a system call. */
export function lastErrno(): number {
  return read.i32(errno);
}
