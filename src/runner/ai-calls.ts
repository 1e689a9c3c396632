import type { ChildResult, Sink } from "../os/child.ts";
import type { Problem } from "../os/user-error.ts";
import { type AiCall, lastAiCallNumber, readAiCalls, type StopKind } from "../project/ai-calls.ts";
import { spendOnCalls } from "./budget.ts";
import { runStep, type StepOptions } from "./children.ts";
import type { Run } from "./job.ts";
import type { Runner } from "./runner.ts";
import { watchAiCalls } from "./watch-ai.ts";

/** Why the AI cannot work until a person acts. */
export interface AiStop {
  kind: StopKind;
  problem: Problem;
}

/** Runs a step that may call `decree ai`, whose waits are shown and count towards no timeout. */
export async function runWithCalls(
  runner: Runner,
  run: Run,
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
export function takeNewCalls(runner: Runner, run: Pick<Run, "id" | "dir" | "aiCalls">): AiCall[] {
  const [before, last] = [run.aiCalls, lastAiCallNumber(run.dir)];
  if (last === 0 || last === before) return [];
  run.aiCalls = last;
  const calls = readAiCalls(run.dir, before);
  spendOnCalls(runner, run.id, calls);
  return calls;
}

export function stopAmong(calls: AiCall[]): AiStop | undefined {
  const { stop, reason } = calls.findLast((call) => call.stop) ?? {};
  return stop && { kind: stop.kind, problem: { cause: reason ?? stop.kind, next: stop.next } };
}
