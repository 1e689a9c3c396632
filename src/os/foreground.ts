import { libc } from "./libc.ts";

/** False while the shell has put this process in the background, where the terminal belongs to something else. */
export function isInForeground(terminalFd: number): boolean {
  const owner = libc().tcgetpgrp(terminalFd);
  // It fails for a terminal that is not our controlling one, and then no job control applies.
  return owner <= 0 || owner === libc().getpgrp();
}
