import type { ChildResult, Sink } from "../os/child.ts";
import type { Problem } from "../os/user-error.ts";
import { type AiCall, markOfLastCall, numberAtMark, readAiCalls, type StopKind } from "../project/ai-calls.ts";
import { spendOnCalls } from "./budget.ts";
import { runStep, type StepOptions } from "./children.ts";
import type { CallingRun } from "./job.ts";
import { noteDoing, type Runner, tryOrWarn } from "./runner.ts";
import { watchAiCalls } from "./watch-ai.ts";

/** Why the AI cannot work until a person acts. */
export interface AiStop {
  kind: StopKind;
  problem: Problem;
}

/** Runs a step that may call `decree ai`, whose waits are shown and count towards no timeout. */
export async function runWithCalls(
  runner: Runner,
  run: CallingRun,
  options: StepOptions,
): Promise<ChildResult & { calls: AiCall[] }> {
  const watcher = watchAiCalls(runner, run);
  const onOutput: Sink = (chunk) => {
    watcher.beforeOutput();
    return options.onOutput(chunk);
  };
  let calls: AiCall[] = [];
  const ended = await runStep(runner, { ...options, onOutput, isPaused: watcher.isPaused }).finally(() => {
    calls = takeNewCalls(runner, run);
    if (calls.length > 0) watcher.finish();
  });
  return { ...ended, calls };
}

/** The calls since the last look, with their cost spent. After every step, so that none is taken for the next one's. */
function takeNewCalls(runner: Runner, run: CallingRun): AiCall[] {
  const before = numberAtMark(run.dir, run.lastCall);
  if (before === 0) run.progress.earlier_calls = 0;
  run.lastCall = markOfLastCall(run.dir);
  if (run.lastCall.number <= before) return [];
  const calls = readAiCalls(run.dir, before);
  run.calls.push(...calls);
  spendOnCalls(runner, run.id, calls);
  if (runner.doing.run?.spentThrough) {
    runner.doing.run.spentThrough = run.lastCall;
    tryOrWarn(runner, () => noteDoing(runner, {}));
  }
  return calls;
}

/** Even if the step swallowed the exit code, work that the AI never did is not done, unless another call did it. */
export function stopOf({ calls, exitCode }: { calls: AiCall[]; exitCode: number }): AiStop | undefined {
  if (exitCode === 0 && calls.at(-1)?.outcome === "done") return undefined;
  const { stop, reason } = calls.findLast((call) => call.stop) ?? {};
  return stop && { kind: stop.kind, problem: { cause: reason ?? stop.kind, next: stop.next } };
}
