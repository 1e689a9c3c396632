import { readDirectCall } from "../ai/notices.ts";
import { retryTime, waitOut } from "../ai/wait.ts";
import type { ChildResult, Sink } from "../os/child.ts";
import { KIB, readTail } from "../os/files.ts";
import { keepTail } from "../os/tail.ts";
import { lastLineOf } from "../os/text.ts";
import { writeAtomic } from "../os/writes.ts";
import { type AiCall, answerFile } from "../project/ai-calls.ts";
import { fieldText } from "../project/message.ts";
import { clearPause, type Pause, readPause } from "../project/pause.ts";
import { type AiStop, runWithCalls, stopOf } from "./ai-calls.ts";
import { deadlineOf } from "./budget.ts";
import type { StepOptions } from "./children.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { type Runner, stopIfSignalled, tryOrWarn } from "./runner.ts";
import { sessionScanner } from "./session-id.ts";

/** What one start of a step left. */
export interface Start extends ChildResult {
  /** Its `decree ai` calls. */
  calls: AiCall[];
  /** The end of what it printed. */
  output: string;
  /** The AI session to resume after a wait. */
  session?: string;
}

/** What keeps a start from counting, if anything does. */
interface Setback {
  stop?: AiStop;
  pause?: Pause;
}

const DIRECT_FIX = {
  missing: "Install that AI CLI or put it on PATH, then run decree again.",
  "logged-out": "Log in to the AI CLI, then run decree again.",
  "no-credit": "Add credit to the AI CLI's account, then run decree again.",
};

/**
 * Runs a routine or the router, either of which may call an AI. A usage limit says nothing about the work, so the
 * step is simply started again after the wait, within the same attempt.
 */
export async function runAiStep(
  runner: Runner,
  run: Run,
  makeOptions: () => Promise<StepOptions>,
): Promise<Start & { stop?: AiStop }> {
  let since: number | undefined;
  for (let probes = 0; ; probes++) {
    const start = await startOnce(runner, run, await makeOptions());
    const { stop, pause } = setbackOfCalls(run, start) ?? setbackOfOutput(run, start, probes, runner.clock.now()) ?? {};
    if (!pause) return { ...start, stop };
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

async function startOnce(runner: Runner, run: Run, options: StepOptions): Promise<Start> {
  const [tail, scanner] = [keepTail(8 * KIB), sessionScanner()];
  const listening =
    (sink: Sink): Sink =>
    (chunk) => {
      tail.add(chunk);
      scanner.add(chunk);
      return sink(chunk);
    };
  const { resumeEnv } = run;
  run.resumeEnv = undefined;
  const ended = await runWithCalls(runner, run, {
    ...options,
    env: { ...options.env, ...resumeEnv },
    onOutput: listening(options.onOutput),
    onStderr: options.onStderr && listening(options.onStderr),
  });
  const output = tail.text();
  const session = scanner.found(output) ?? ended.calls.at(-1)?.sessions.at(-1);
  if (session) tryOrWarn(runner, () => writeAtomic(`${run.dir}/session_id.txt`, session));
  return { ...ended, output, session: session ?? resumeEnv?.DECREE_PREVIOUS_SESSION_ID };
}

/** What the step's `decree ai` calls have recorded. */
function setbackOfCalls(run: Run, start: Start): Setback | undefined {
  const stop = stopOf(start);
  if (stop) return { stop };
  if (start.calls.at(-1)?.outcome !== "running") return undefined;
  // The routine has ended the call, perhaps in a wait, which is then ours to finish.
  const pause = start.endedBy ? undefined : readPause(run.dir);
  if (!pause) clearPause(run.dir);
  return { pause };
}

/** What a tool that the step called directly has printed. */
function setbackOfOutput(run: Run, start: Start, probes: number, now: number): Setback | undefined {
  const { calls, output, endedBy, session } = start;
  const [last, failed] = [calls.at(-1), start.exitCode !== 0];
  // `decree ai` has judged its own calls, so only a later failure can be a direct call's.
  if (endedBy || output === "" || (last && (last.outcome !== "done" || !failed))) return undefined;
  const notice = readDirectCall(last ? afterAnswer(run, output) : output, { failed, now });
  if (!notice || notice.kind === "outage" || notice.kind === "context") return undefined;
  if (notice.kind === "limit") {
    const until = retryTime("limit", notice.resetAt, probes, now);
    return { pause: { kind: "limit", reason: notice.text, until, session } };
  }
  return { stop: { kind: notice.kind, problem: { cause: notice.text, next: DIRECT_FIX[notice.kind] } } };
}

/** An AI's answer may quote anything, a limit notice included, so only what was printed after it counts. */
function afterAnswer(run: Run, output: string): string {
  const lastLine = lastLineOf(readTail(answerFile(run.dir, run.lastCall.number), KIB).trim());
  return (lastLine ? output.split(lastLine).at(-1) : undefined) ?? output;
}
