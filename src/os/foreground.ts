import { dlopen } from "bun:ffi";

const { tcgetpgrp, getpgrp } = dlopen(process.platform === "darwin" ? "libSystem.B.dylib" : "libc.so.6", {
  tcgetpgrp: { args: ["i32"], returns: "i32" },
  getpgrp: { args: [], returns: "i32" },
}).symbols;

/** False while the shell has put this process in the background, where the terminal belongs to something else. */
export function isInForeground(terminalFd: number): boolean {
  const owner = tcgetpgrp(terminalFd);
  // It fails for a terminal that is not our controlling one, and then no job control applies.
  return owner <= 0 || owner === getpgrp();
}
