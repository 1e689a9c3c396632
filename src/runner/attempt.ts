import type { Env, Sink } from "../os/child.ts";
import { HOUR, SECOND } from "../os/clock.ts";
import { cut, lastLineOf, someOf } from "../os/text.ts";
import { formatDuration, isoTime, localTime } from "../os/time-text.ts";
import { problemOf } from "../os/user-error.ts";
import type { AiCall } from "../project/ai-calls.ts";
import { type AttemptRecord, attemptLogName } from "../project/run-record.ts";
import { runWithCalls, stopOf } from "./ai-calls.ts";
import { runAiStep, type Start } from "./ai-step.ts";
import { type AttemptLog, openAttemptLog } from "./attempt-log.ts";
import { spend } from "./budget.ts";
import { Stopped } from "./events.ts";
import { attemptVariables, failureVariables, runMessageHook } from "./hooks.ts";
import type { Failure, Plan, Run } from "./job.ts";
import { clearOutbox, listOutbox } from "./outbox.ts";
import { restoreFolders } from "./restore.ts";
import { type Runner, tryOrWarn } from "./runner.ts";

/** What the steps of one attempt share. */
interface Attempt {
  runner: Runner;
  run: Run;
  plan: Plan;
  env: Env;
  log: AttemptLog;
  onOutput: Sink;
}

/** beforeEach, the routine, the check, afterEach. Throws `Stopped`, with nothing counted, if it is cut off. */
export async function runAttempt(
  runner: Runner,
  run: Run,
  plan: Plan,
): Promise<{ record: AttemptRecord; failure?: Failure }> {
  const { id, dir, progress } = run;
  const { clock, emit } = runner;
  const number = progress.attempt_log.length + 1;
  const startedAt = clock.now();
  const started = { number, log: attemptLogName(progress.earlier_logs + number), start: isoTime(startedAt) };
  // The journal hears of it when the first child starts: until then, a crash has cut nothing off.
  if (runner.doing.run) runner.doing.run.attempt = started;
  emit({ type: "attempt_started", id, routine: plan.work.name, attempt: number, max_attempts: plan.maxAttempts });
  const previous = progress.attempt_log.at(-1);
  const env = {
    ...run.env,
    ...attemptVariables(number, plan.maxAttempts),
    DECREE_CHECK: plan.check || undefined,
    ...(previous && failureVariables(dir, previous)),
  };
  const log = openAttemptLog(`${dir}/${started.log}`, runner.config.max_log_size);
  const onOutput: Sink = (chunk) => {
    log.write(chunk);
    return emit({ type: "output", id, chunk });
  };
  try {
    const failure = await runSteps({ runner, run, plan, env, log, onOutput }, number === plan.maxAttempts);
    const outcome = { exit_code: failure?.exitCode ?? 0, reason: failure?.reason };
    return {
      failure,
      record: { attempt: number, log: started.log, ...outcome, start: started.start, end: isoTime(clock.now()) },
    };
  } finally {
    tryOrWarn(runner, () => log.close(clock.now() - startedAt > SECOND));
    spend(runner, { ms: Math.max(0, clock.now() - startedAt) });
  }
}

async function runSteps(attempt: Attempt, isFinal: boolean): Promise<Failure | undefined> {
  const { runner, run, plan, env, log } = attempt;
  clearOutbox(runner, run);
  const refusal = await runMessageHook(runner, run, "beforeEach", env, log);
  if (runner.config.hooks.beforeEach) restoreFolders(runner, run);
  if (refusal?.stop) throw new Stopped({ kind: "ai", problem: refusal.stop.problem });
  if (refusal) return { stage: "beforeEach", ...refusal };
  const startedAt = runner.clock.now();
  log.line(`start ${localTime(startedAt)}`);
  let failure: Failure | undefined;
  try {
    failure = (await runWork(attempt)) ?? (await runCheck(attempt)) ?? (await askForObjection(attempt));
    if (failure && failure.reason !== exitReason(failure.exitCode)) log.line(failure.reason);
  } finally {
    const now = runner.clock.now();
    tryOrWarn(runner, () => log.line(`duration ${formatDuration(now - startedAt)} end ${localTime(now)}`));
  }
  await runAfterEach(attempt, failure, isFinal);
  if (failure) await plan.work.afterFailure?.(run, failure);
  return failure;
}

async function runWork({ runner, run, plan, env, log, onOutput }: Attempt): Promise<Failure | undefined> {
  // Only the routine starts again after a wait, so only what it sent is sent again.
  const sentByHook = runner.config.hooks.beforeEach.trim() ? listOutbox(runner) : [];
  let starts = 0;
  const result = await runAiStep(runner, run, async () => {
    if (starts++ > 0) {
      clearOutbox(runner, run, sentByHook);
      log.line(`resumed ${localTime(runner.clock.now())}`);
    }
    const command = await plan.work.command(run);
    return { ...command, env: { ...env, ...command.env }, timeoutMs: plan.timeoutMs, onOutput };
  });
  restoreFolders(runner, run);
  if (result.stop) throw new Stopped({ kind: "ai", problem: result.stop.problem });
  if (result.endedBy) {
    return { stage: "routine", exitCode: 1, reason: `timed out after ${formatDuration(plan.timeoutMs ?? 0)}` };
  }
  if (result.exitCode === 0) return undefined;
  return { stage: "routine", exitCode: result.exitCode, reason: statedReason(result) ?? exitReason(result.exitCode) };
}

async function runCheck({ runner, run, plan, env, log, onOutput }: Attempt): Promise<Failure | undefined> {
  if (!plan.check) return undefined;
  runner.emit({ type: "check_started", id: run.id, command: plan.check });
  log.line(`check: ${plan.check}`);
  const timeoutMs = plan.timeoutMs ?? HOUR;
  const argv = [runner.bash, "-c", plan.check];
  const options = { argv, env: { ...env, CI: "true" }, timeoutMs, onOutput };
  const { exitCode, endedBy, calls } = await runWithCalls(runner, run, options);
  restoreFolders(runner, run);
  // A check whose AI could not judge has said nothing about the work.
  const stop = stopOf({ calls, exitCode });
  if (stop) throw new Stopped({ kind: "ai", problem: stop.problem });
  if (endedBy) return { stage: "check", exitCode: 1, reason: `the check timed out after ${formatDuration(timeoutMs)}` };
  if (exitCode === 0) return undefined;
  const reason = `the check failed with exit code ${exitCode}: ${cut(plan.check.replaceAll("\n", " "), 200)}`;
  return { stage: "check", exitCode, reason: reason + denials(run.calls) };
}

async function askForObjection({ run, plan }: Attempt): Promise<Failure | undefined> {
  const reason = await plan.work.objection?.(run);
  return reason === undefined ? undefined : { stage: "objection", exitCode: 1, reason: reason + denials(run.calls) };
}

/** The attempt's outcome is known by now, so a signal or a full disk during this hook does not undo it. */
async function runAfterEach(
  { runner, run, env, log }: Attempt,
  failure: Failure | undefined,
  isFinal: boolean,
): Promise<void> {
  if (!runner.config.hooks.afterEach.trim()) return;
  const outcome = {
    DECREE_ROUTINE_EXIT_CODE: String(failure?.exitCode ?? 0),
    DECREE_FINAL_ATTEMPT: isFinal ? "true" : undefined,
  };
  try {
    log.flush();
    const failed = await runMessageHook(runner, run, "afterEach", { ...env, ...outcome }, log);
    if (failed) runner.emit({ type: "warning", problem: { cause: failed.reason } });
  } catch (error) {
    const problem = problemOf(error);
    if (problem) runner.warnOnce(problem);
    else if (!(error instanceof Stopped)) throw error;
  }
  restoreFolders(runner, run);
}

const exitReason = (code: number): string => `the routine exited with code ${code}`;

/** Why its last AI call failed, or else the routine's own last line, if that begins `error:`. */
function statedReason({ calls, output }: Start): string | undefined {
  const last = calls.at(-1);
  const own = /^error: +(\S.*)/i.exec(lastLineOf(Bun.stripANSI(output)))?.[1];
  const reason = last?.outcome === "failed" ? last.reason : own && cut(own, 300);
  const denied = denials(calls, reason);
  return reason === undefined && denied === "" ? undefined : (reason ?? "the routine failed") + denied;
}

/** A denied action is the likeliest cause of a failure, and the one with the simplest fix. */
function denials(calls: AiCall[], alreadySaid = ""): string {
  const denied = [...new Set(calls.flatMap((call) => call.denied ?? []))].filter((each) => !alreadySaid.includes(each));
  return denied.length === 0 ? "" : `; the AI was denied: ${someOf(denied, 3)}`;
}
