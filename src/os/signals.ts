import { constants } from "node:os";
import { libc } from "./libc.ts";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
type StopSignal = (typeof STOP_SIGNALS)[number];

/** Aborts, with the signal's name as the reason, when this process is told to stop. */
export function abortOnSignals(): AbortController {
  const controller = new AbortController();
  for (const name of STOP_SIGNALS) {
    if (name !== "SIGHUP" || !wasIgnored(name)) process.on(name, () => controller.abort(name));
  }
  return controller;
}

/** Undoes `abortOnSignals`, so that a signal ends this process again. */
export function dieOnSignals(): void {
  for (const name of STOP_SIGNALS) process.removeAllListeners(name);
}

const SIG_IGN = 1n;

/** `nohup` starts a program with SIGHUP ignored, so that it outlives the login. Asking leaves the signal ignored. */
function wasIgnored(name: StopSignal): boolean {
  return libc().signal(constants.signals[name], SIG_IGN) === SIG_IGN;
}

/** The shell's exit code for the signal that aborted `signal`: 130 for SIGINT, 143 for SIGTERM. */
export function exitCodeOfSignal(signal: AbortSignal): number {
  return 128 + constants.signals[signal.reason as StopSignal];
}

/** False while the shell has put this process in the background, where the terminal belongs to something else. */
export function isInForeground(terminalFd: number): boolean {
  const owner = libc().tcgetpgrp(terminalFd);
  // It fails for a terminal that is not our controlling one, and then no job control applies.
  return owner <= 0 || owner === libc().getpgrp();
}
