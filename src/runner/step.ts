import { fixFor, isFault } from "../ai/faults.ts";
import { readDirectCall } from "../ai/notices.ts";
import { retryTimes, waitOut, waitWhileAside } from "../ai/wait.ts";
import { settleCalls } from "../gates/call-guard.ts";
import { type ChildOptions, type ChildResult, type Sink, succeeded } from "../os/child.ts";
import { KIB, MIB, readTail, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { keepTail } from "../os/tail.ts";
import { cut, lastLineOf } from "../os/text.ts";
import { isoTime, SECOND } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Config } from "../project/config/schema.ts";
import { openAttemptLog } from "../runs/attempt-log.ts";
import { type AiCall, answerFile, type StopKind } from "../runs/calls.ts";
import type { Wait } from "../runs/entries.ts";
import { charge, checkBudget, deadlineOf, warnOfUnpricedCalls } from "./budget.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { restoreFiles } from "./run.ts";
import { stopIfSignalled, tryOrWarn } from "./runner.ts";
import { withSandbox } from "./sandbox.ts";
import { callVariables } from "./variables.ts";

/** A step is one child process of a run: its router, a hook, its routine or its check. */
export type Step = Pick<
  ChildOptions,
  "argv" | "env" | "input" | "timeoutMs" | "onOutput" | "onStderr" | "endsLeftovers"
> & {
  /** It runs in the run's sandbox, if there is one. */
  confined?: boolean;
};

export interface StepResult extends ChildResult {
  /** Its `decree ai` calls. */
  calls: AiCall[];
  /** The end of what it printed, with secrets masked. */
  output: string;
  /** The first AI session that it printed, or else its last call's. */
  session?: string;
  /** Set if an AI that it called cannot work until a person acts. */
  stop?: { kind: StopKind; problem: Problem };
}

/**
 * A step's timeout stands still once its output has been unread for this long, so a merely slow reader does not stop
 * it.
 */
const STALL_MS = 250;
const SESSION = /Session(?: ID)?:[ \t]*([\w-]{1,200})(?=[^\w-])/i;

/** The settings that a run started with. */
export function configOf({ journal, runner }: Run): Config {
  return journal.state.config ?? runner.config;
}

/** Runs a step in the run's workspace, where a later runner can find it if this one dies. */
export async function runStep(run: Run, step: Step): Promise<StepResult> {
  const { runner, journal } = run;
  const earlierCalls = journal.state.calls.length;
  const tail = keepTail(8 * KIB);
  let [session, scanned] = [undefined as string | undefined, 0];
  let stalledAt = Number.POSITIVE_INFINITY;
  const listening =
    (sink: Sink): Sink =>
    async (chunk) => {
      // The end of a wait must be told before what the resumed call prints.
      if (journal.state.wait) journal.refresh();
      if (!session && scanned < 4 * MIB)
        session = SESSION.exec(tail.text().slice(-256) + Buffer.from(chunk).toString("latin1"))?.[1];
      scanned += chunk.length;
      tail.add(chunk);
      stalledAt = performance.now() + STALL_MS;
      await sink(chunk);
      stalledAt = Number.POSITIVE_INFINITY;
    };
  const result = await run.workspace
    .exec({
      ...step,
      ...withSandbox(run, step.argv, { ...runner.env, ...step.env, ...callVariables(run) }, step.confined),
      onOutput: listening(step.onOutput),
      onStderr: step.onStderr && listening(step.onStderr),
      signal: runner.signal,
      // Neither a wait nor a reader that has stalled (a pager, Ctrl-S) is the child's time.
      isTimeoutHeld: () => isWaiting(run) || performance.now() > stalledAt,
      onStart: (child) => journal.append({ type: "child_started", child }),
    })
    .finally(journal.refresh);
  if (journal.state.wait) await waitWhileAside(journal, runner.signal);
  // From this entry on, recovery does not end what a routine or a hook has left in the background.
  journal.append({ type: "child_ended" });
  if (journal.state.calls.slice(earlierCalls).some((call) => call.outcome === "running"))
    settleCalls(runner.project, journal, true);
  restoreFiles(run);
  charge(run);
  const calls = journal.state.calls.slice(earlierCalls);
  warnOfUnpricedCalls(runner, run.id, calls);
  // At a shutdown the child gets the signal too, and may die of it before we have ended it.
  if (result.endedBy === "abort" || result.exitCode !== 0) stopIfSignalled(runner);
  const stop = stopOf(calls, result.exitCode);
  // Once an attempt is over, a hook's call that the budget refused stops nothing.
  const { current, attempts } = journal.state;
  if (stop?.kind === "budget" && (current || attempts.length === 0)) checkBudget(runner, "attempt");
  const output = maskSecrets(tail.text());
  session ??= SESSION.exec(`${output}\n`)?.[1] ?? calls.at(-1)?.sessions.at(-1);
  return { ...result, calls, output, session, stop };
}

function isWaiting({ journal }: Run): boolean {
  journal.refresh();
  const { wait, aside, isDue } = journal.state;
  if (aside && isDue) return true;
  // A call that died in its wait must not switch the timeout off for good.
  return wait !== undefined && !wait.refused && Date.parse(wait.until) + 10 * SECOND > Date.now();
}

/** Even if the step swallowed the exit code, work that the AI never did is not done, unless another call did it. */
function stopOf(calls: AiCall[], exitCode: number): StepResult["stop"] {
  if (exitCode === 0 && calls.at(-1)?.outcome === "done") return undefined;
  const { stop, reason } = calls.findLast((call) => call.stop) ?? {};
  return stop && { kind: stop.kind, problem: { cause: reason ?? stop.kind, next: stop.next } };
}

/**
 * Runs the routine or the router, either of which may call an AI CLI by itself. A usage limit says nothing about the
 * work, so after the wait the step is made and started again, with the session to resume.
 */
export async function runThroughLimits(
  run: Run,
  makeStep: () => Step | Promise<Step>,
  callsAi?: () => boolean,
): Promise<StepResult> {
  const { runner, journal } = run;
  for (let probes = 0, since: number | undefined; ; probes++) {
    const step = await makeStep();
    const { session: previous, promptSum } = run.waited ?? {};
    run.waited = undefined;
    const env = { ...step.env, DECREE_PREVIOUS_SESSION_ID: previous, DECREE_PREVIOUS_PROMPT_SUM: promptSum };
    const result = await runStep(run, { ...step, env });
    const { session, calls, endedBy } = result;
    if (session && !calls.at(-1)?.review) tryOrWarn(runner, () => writeAtomic(`${run.dir}/session_id.txt`, session));
    if (result.stop) return result;
    // If the routine killed a `decree ai` call that was waiting, the runner waits out the rest.
    let wait = calls.at(-1)?.outcome === "running" && !endedBy ? journal.state.wait : undefined;
    const notice = directNotice(run, result, callsAi);
    if (notice?.kind === "limit") {
      const { until, probeAt } = retryTimes(notice, probes, runner.clock.now());
      wait = { kind: "limit", reason: notice.text, until: isoTime(until), probeAt, session: session ?? previous };
    } else if (notice && isFault(notice.kind)) {
      return { ...result, stop: { kind: notice.kind, problem: { cause: notice.text, next: fixFor(notice.kind) } } };
    }
    if (!wait) return result;
    since ??= runner.clock.now();
    await waitForReset(run, wait, since);
  }
}

/** What a tool that the step called by itself has printed about why it cannot go on. */
function directNotice(
  run: Run,
  { calls, output, endedBy, exitCode }: StepResult,
  callsAi?: () => boolean,
): ReturnType<typeof readDirectCall> {
  const [last, failed] = [calls.at(-1), exitCode !== 0];
  // `decree ai` has judged its own calls, so only a later failure can be a direct call's.
  if (endedBy || output === "" || (last && (last.outcome !== "done" || !failed))) return undefined;
  // An AI's answer may quote anything, a limit notice included, so only what was printed after it counts.
  const answerEnd = last && lastLineOf(readTail(answerFile(run.dir, last.number ?? 0), KIB).trim());
  const text = (answerEnd ? output.split(answerEnd).at(-1) : undefined) ?? output;
  return readDirectCall(text, { failed, now: run.runner.clock.now(), callsAi });
}

/** Waits out a limit in the runner, or throws `Stopped`. `since` is when the first of these waits in a row began. */
export async function waitForReset(run: Run, wait: Wait, since: number): Promise<void> {
  const { clock, signal, project } = run.runner;
  const limits = { since, maxWaitS: configOf(run).max_wait_s, deadline: deadlineOf(run.runner) };
  const problem = await waitOut(wait, { clock, signal, project, run, cwd: run.workspace.dir, ...limits });
  stopIfSignalled(run.runner);
  if (problem) throw new Stopped({ kind: "ai", problem });
  run.waited = wait;
}

/** Makes this the run's log until it is disposed of. A log that was open for long is synced to disk. */
export function openLog(run: Run, name: string): Disposable {
  const { runner } = run;
  const [log, openedAt] = [openAttemptLog(`${run.dir}/${name}`, configOf(run).max_log_size), runner.clock.now()];
  run.log = log;
  return {
    [Symbol.dispose]() {
      run.log = undefined;
      tryOrWarn(runner, () => log.close(runner.clock.now() - openedAt > SECOND));
    },
  };
}

export function logAndShow({ id, runner, log }: Run): Sink {
  return (chunk) => {
    log?.write(chunk);
    return runner.emit({ type: "output", id, chunk });
  };
}

/** Runs the check or the setup, whose output goes only to the log, unless it fails. Then its end is shown. */
export async function runQuietly(
  run: Run,
  command: string,
  { mayFail, ...step }: Omit<Step, "argv" | "onOutput"> & { mayFail?: boolean },
): Promise<StepResult> {
  const { id, runner } = run;
  const argv = [runner.bash, "-c", command];
  const result = await runStep(run, { ...step, argv, confined: true, onOutput: (chunk) => run.log?.write(chunk) });
  const { output } = result;
  if (!succeeded(result) && output && !mayFail) await runner.emit({ type: "output", id, chunk: Buffer.from(output) });
  return result;
}

export function describeExit({ exitCode, endedBy, output }: StepResult): string {
  // husky and npm end with lines that say only that something failed.
  const text = Bun.stripANSI(output).replace(/^husky - .* \(code \d+\)$/gm, "");
  const said = cut(/^npm (?:error|ERR!) (?!code )(\S.*)/m.exec(text)?.[1] ?? lastLineOf(text.trim()), 200);
  return endedBy ? "took over an hour" : `exited with code ${exitCode}${said && ` (${said})`}`;
}
