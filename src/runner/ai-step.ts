import { readDirectCall } from "../ai/notices.ts";
import { retryTime, waitOut } from "../ai/wait.ts";
import { type ChildResult, keepTail, type Sink } from "../os/child.ts";
import { KIB, readTail, writeAtomic } from "../os/files.ts";
import { lastLineOf } from "../os/text.ts";
import { type AiCall, aiCallNumbers, answerFile, readAiCalls, type StopKind } from "../project/ai-calls.ts";
import { fieldText } from "../project/message.ts";
import { clearPause, type Pause, readPause } from "../project/pause.ts";
import { deadlineOf, spendOnCalls } from "./budget.ts";
import { runStep, type StepOptions } from "./children.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { type Runner, stopIfSignalled, tryOrWarn } from "./runner.ts";
import { sessionScanner } from "./session-id.ts";
import { watchAiCalls } from "./watch-ai.ts";

export interface AiStepResult extends ChildResult {
  /** The `decree ai` calls of its last start. */
  calls: AiCall[];
  /** The end of what its last start printed. */
  output: string;
  /** Set if the AI cannot work until a person acts. */
  stop?: { kind: StopKind; cause: string; next: string };
}

/**
 * Runs a routine or the router, either of which may call an AI. A usage limit says nothing about the work, so the
 * step is simply started again after the wait, within the same attempt.
 */
export async function runAiStep(
  runner: Runner,
  run: Run,
  makeOptions: () => Promise<StepOptions>,
): Promise<AiStepResult> {
  let since: number | undefined;
  for (let probes = 0; ; probes++) {
    const { result, pause } = await startOnce(runner, run, await makeOptions(), probes);
    if (!pause) return result;
    since ??= runner.clock.now();
    await waitForReset(runner, run, pause, since);
  }
}

/** Waits out a pause, a new one or one that a restart cut short, and notes the session to resume. */
export async function waitForReset(runner: Runner, run: Run, pause: Pause, since: number): Promise<void> {
  const { clock, signal, emit, project, config } = runner;
  const { kind, reason, until } = pause;
  const problem = await waitOut(pause, {
    clock,
    signal,
    since,
    cwd: project.root,
    runDir: run.dir,
    maxWaitS: config.max_wait_s,
    deadline: deadlineOf(runner),
    onStart: () => emit({ type: "wait_started", id: run.id, kind, reason, until }),
  });
  stopIfSignalled(runner);
  if (problem) throw new Stopped({ kind: "ai", problem });
  emit({ type: "wait_ended", id: run.id, kind, migration: fieldText(run.message, "migration") });
  run.resumeEnv = { DECREE_PREVIOUS_SESSION_ID: pause.session, DECREE_PREVIOUS_PROMPT_SUM: pause.prompt_sum };
}

async function startOnce(
  runner: Runner,
  run: Run,
  options: StepOptions,
  probes: number,
): Promise<{ result: AiStepResult; pause?: Pause }> {
  const [tail, session] = [keepTail(8 * KIB), sessionScanner()];
  const listening =
    (sink: Sink): Sink =>
    (chunk) => {
      tail.add(chunk);
      session.add(chunk);
      return sink(chunk);
    };
  const earlierCalls = run.aiCalls;
  const watcher = watchAiCalls(runner, run);
  const { resumeEnv } = run;
  run.resumeEnv = undefined;
  let calls: AiCall[] = [];
  const ended = await runStep(runner, {
    ...options,
    env: { ...options.env, ...resumeEnv },
    onOutput: listening(options.onOutput),
    onStderr: options.onStderr && listening(options.onStderr),
    isPaused: watcher.isPaused,
  }).finally(() => {
    run.aiCalls = aiCallNumbers(run.dir).at(-1) ?? earlierCalls;
    if (run.aiCalls === earlierCalls) return;
    calls = readAiCalls(run.dir, earlierCalls);
    spendOnCalls(runner, run.id, calls);
    watcher.finish();
  });
  const output = tail.text();
  const sessionId = session.found(output) ?? calls.at(-1)?.sessions.at(-1);
  const result = { ...ended, calls, output };
  if (sessionId) tryOrWarn(runner, () => writeAtomic(`${run.dir}/session_id.txt`, sessionId));
  const last = calls.at(-1);
  const failed = ended.exitCode !== 0;
  // Even if the routine swallowed the exit code, work that the AI never did is not done, unless another call did it.
  const stopped = last?.outcome === "done" && !failed ? undefined : calls.findLast((call) => call.stop);
  if (stopped?.stop) {
    return { result: { ...result, stop: { ...stopped.stop, cause: stopped.reason ?? stopped.stop.kind } } };
  }
  if (last?.outcome === "running") {
    const abandoned = readPause(run.dir);
    if (abandoned && !ended.endedBy) return { result, pause: abandoned };
    clearPause(run.dir);
  }
  // `decree ai` has judged its own calls, so only a later failure can be a direct call's.
  if (ended.endedBy || (last && (last.outcome !== "done" || !failed))) return { result };
  const now = runner.clock.now();
  const notice = output === "" ? undefined : readDirectCall(last ? afterAnswer(run, output) : output, { failed, now });
  if (notice?.kind === "limit") {
    const until = retryTime("limit", notice.resetAt, probes, now);
    const resumed = sessionId ?? resumeEnv?.DECREE_PREVIOUS_SESSION_ID;
    return { result, pause: { kind: "limit", reason: notice.text, until, session: resumed } };
  }
  if (!notice || notice.kind === "outage" || notice.kind === "context") return { result };
  return { result: { ...result, stop: { kind: notice.kind, cause: notice.text, next: DIRECT_FIX[notice.kind] } } };
}

/** An AI's answer may quote anything, a limit notice included, so only what was printed after it counts. */
function afterAnswer(run: Run, output: string): string {
  const lastLine = lastLineOf(readTail(answerFile(run.dir, run.aiCalls), KIB).trim());
  return (lastLine ? output.split(lastLine).at(-1) : undefined) ?? output;
}

const DIRECT_FIX = {
  missing: "Install that AI CLI or put it on PATH, then run decree again.",
  "logged-out": "Log in to the AI CLI, then run decree again.",
  "no-credit": "Add credit to the AI CLI's account, then run decree again.",
};
