import type { ChildOptions, ChildResult } from "../os/child.ts";
import { noteDoing, type Runner, stopIfSignalled } from "./runner.ts";

export type StepOptions = Omit<ChildOptions, "cwd" | "signal" | "onStart">;

/** Runs a routine, hook, check or router in the project's root, where a later runner can find it if this one dies. */
export async function runStep(runner: Runner, options: StepOptions): Promise<ChildResult> {
  const result = await runner.runChild({
    ...options,
    signal: runner.signal,
    onStart: (child) => noteDoing(runner, { child }),
  });
  // The journal hears of this with its next entry. What the child left in the background is its own affair.
  runner.doing.child = undefined;
  if (result.endedBy === "abort") stopIfSignalled(runner);
  return result;
}
