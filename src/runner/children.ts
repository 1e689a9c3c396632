import type { ChildOptions, ChildResult, Sink } from "../os/child.ts";
import { noteDoing, type Runner, stopIfSignalled } from "./runner.ts";

export type StepOptions = Omit<ChildOptions, "cwd" | "signal" | "onStart">;

/** A reader that is merely slow must not switch off the timeout of a routine that prints without end. */
const STALL_MS = 250;

/** Runs a routine, hook, check or router in the project's root, where a later runner can find it if this one dies. */
export async function runStep(runner: Runner, options: StepOptions): Promise<ChildResult> {
  let stalledAt = Number.POSITIVE_INFINITY;
  const onOutput: Sink = async (chunk) => {
    stalledAt = performance.now() + STALL_MS;
    await options.onOutput(chunk);
    stalledAt = Number.POSITIVE_INFINITY;
  };
  const result = await runner.runChild({
    ...options,
    onOutput,
    // A reader that has stalled (a pager, Ctrl-S) holds the child up, which is not the child's time.
    isPaused: () => options.isPaused?.() || performance.now() > stalledAt,
    signal: runner.signal,
    onStart: (child) => noteDoing(runner, { child }),
  });
  // The journal hears of this with its next entry. What the child left in the background is its own affair.
  runner.doing.child = undefined;
  // At a shutdown the child gets the signal too, and may die of it before we have ended it.
  if (result.endedBy === "abort" || result.exitCode !== 0) stopIfSignalled(runner);
  return result;
}
