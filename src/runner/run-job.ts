import { SECOND, sleepUntil } from "../os/clock.ts";
import { isoTime } from "../os/time-text.ts";
import { describeOnOneLine, orProblem, type Problem, type ValueOrProblem } from "../os/user-error.ts";
import { taskOf } from "../project/inbox.ts";
import { fieldText, withFields } from "../project/message.ts";
import { clearPause, readPause, savePause } from "../project/pause.ts";
import { type RunRecord, saveProgress } from "../project/run-record.ts";
import { waitForReset } from "./ai-step.ts";
import { runAttempt } from "./attempt.ts";
import { checkBudget, deadlineOf, spend } from "./budget.ts";
import { commit, type Outcome, suspend } from "./commit.ts";
import { runDeadLetterHook } from "./hooks.ts";
import type { FollowUp, Job, Plan, Run } from "./job.ts";
import { openRun, writeMessage } from "./open-run.ts";
import { clearOutbox } from "./outbox.ts";
import { planOf, routineWork } from "./plan.ts";
import { keepRestoring } from "./restore.ts";
import { route } from "./routing.ts";
import { noteDoing, type Runner, stopIfSignalled, tryOrWarn } from "./runner.ts";
import { settle } from "./settle.ts";

export interface Finished {
  run: Run;
  record: RunRecord;
  followUps: FollowUp[];
}

/** One message, from its id to its record. If this throws, the message is still pending. */
export async function runJob(runner: Runner, job: Job): Promise<Finished> {
  checkBudget(runner, "run");
  const run = openRun(runner, job);
  announce(runner, run);
  let outcome: Outcome;
  try {
    using _ = keepRestoring(runner, run);
    outcome = await reachOutcome(runner, run);
  } catch (error) {
    // A signal, a budget, a stopped AI or a full disk says nothing about the work, so no attempt is counted.
    suspend(runner, run);
    throw error;
  }
  // The run is over once it is committed. If decree dies after that, the next start settles it.
  const { record, synced } = commit(runner, run, outcome);
  // Not at its start, or a run that is put back and taken up again would count each time.
  spend(runner, { runs: 1 });
  const followUps = settle(runner, record, run.inboxName, run.message, synced);
  runner.emit({ type: "run_finished", record });
  await job.work?.settle?.(run, record);
  await runDeadLetterHook(runner, run, record);
  return { run, record, followUps };
}

/** Waits out a pause that a restart cut short, chooses the routine, and tries it. */
async function reachOutcome(runner: Runner, run: Run): Promise<Outcome> {
  if (run.job.broken) return refused(run.job.broken);
  const pause = run.resumed ? readPause(run.dir) : undefined;
  if (pause?.kind === "retry") clearPause(run.dir);
  else if (pause) await waitForReset(runner, run, pause, runner.clock.now());
  const { value: plan, problem } = await choosePlan(runner, run);
  return plan ? tryUntilDone(runner, run, plan) : refused(problem);
}

/** A usage limit is waited out inside `runAttempt`, so it costs no attempt. Those from before a restart still count. */
async function tryUntilDone(runner: Runner, run: Run, plan: Plan): Promise<Outcome> {
  const attempts = run.progress.attempt_log;
  while (attempts.length < plan.maxAttempts) {
    stopIfSignalled(runner);
    const { record, failure } = await runAttempt(runner, run, plan);
    attempts.push(record);
    if (!failure) return { outcome: "done" };
    if (failure.stage === "beforeEach") return { outcome: "dead", reason: failure.reason };
    saveProgress(run.dir, run.progress);
    const counts = { attempt: record.attempt, max_attempts: plan.maxAttempts };
    runner.emit({ type: "attempt_failed", id: run.id, ...counts, reason: failure.reason });
    if (attempts.length < plan.maxAttempts) await waitToRetry(runner, run, plan, failure.reason);
  }
  stopIfSignalled(runner);
  return { outcome: "dead", reason: attempts.at(-1)?.reason, max_attempts: plan.maxAttempts };
}

/** Routes the message if need be, and completes `message.md` with the routine. */
async function choosePlan(runner: Runner, run: Run): Promise<ValueOrProblem<Plan>> {
  const named = fieldText(run.message, "routine") ?? (await route(runner, run));
  const { value: work, problem } = orProblem(() => run.job.work ?? routineWork(runner, named));
  run.env.DECREE_ROUTINE = work?.name ?? named;
  run.message = withFields(run.message, { routine: run.env.DECREE_ROUTINE });
  writeMessage(run);
  if (work) return { value: planOf(runner.config, work, run.message) };
  return { problem: { ...problem, file: run.message.file, line: run.job.message.fields.get("routine")?.line } };
}

async function waitToRetry(runner: Runner, run: Run, { work }: Plan, failure: string): Promise<void> {
  const { clock, emit } = runner;
  clearOutbox(runner, run);
  const delayS = work.retryDelayS?.(run.progress.attempt_log.length) ?? runner.config.retry_delay_s ?? 0;
  if (delayS > 0) {
    noteDoing(runner, {});
    const until = Math.min(clock.now() + delayS * SECOND, deadlineOf(runner) ?? Number.POSITIVE_INFINITY);
    // Only so that `status` can tell of it.
    tryOrWarn(runner, () => savePause(run.dir, { kind: "retry", reason: failure, until: isoTime(until) }));
    emit({
      type: "wait_started",
      kind: "retry",
      id: run.id,
      reason: "the delay between attempts",
      until: isoTime(until),
    });
    await sleepUntil(clock, until, runner.signal);
    clearPause(run.dir);
    emit({ type: "wait_ended", kind: "retry", id: run.id });
  }
  stopIfSignalled(runner);
  checkBudget(runner, "attempt");
}

function announce(runner: Runner, { id, trigger, message, job }: Run): void {
  const migration = fieldText(message, "migration");
  if (migration && job.migration) {
    runner.emit({ type: "migration_started", migration, index: job.migration.index, total: job.migration.total });
  }
  runner.emit({ type: "run_started", id, trigger, migration, task: taskOf(message) });
}

/** A message that cannot run dies without an attempt. */
function refused(problem: Problem): Outcome {
  return { outcome: "dead", reason: describeOnOneLine(problem) };
}
