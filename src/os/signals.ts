import { constants } from "node:os";

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
export type StopSignal = (typeof STOP_SIGNALS)[number];

/** Aborts, with the signal's name as the reason, when this process is told to stop. */
export function abortOnSignals(): AbortController {
  const controller = new AbortController();
  for (const name of STOP_SIGNALS) process.on(name, () => controller.abort(name));
  return controller;
}

/** The shell's exit code for the signal that aborted `signal`: 130 for SIGINT, 143 for SIGTERM. */
export function exitCodeOfSignal(signal: AbortSignal): number {
  return 128 + constants.signals[signal.reason as StopSignal];
}
