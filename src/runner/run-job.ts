import { existsSync } from "node:fs";
import { otherBranch } from "../ai/wait.ts";
import { currentBranch } from "../os/git.ts";
import { count } from "../os/text.ts";
import { isoTime, SECOND, sleepUntil } from "../os/time.ts";
import { orProblem, type Problem, problemOrThrow } from "../os/user-error.ts";
import { migrationOf } from "../runs/origin.ts";
import type { QueuedFile } from "../runs/queue.ts";
import { hasPassed, isCancelled, needsAttempt, startsAfresh } from "../runs/state.ts";
import { noteLeftOver } from "../workspace/left-over.ts";
import { keepsTree, standAsideInWaits } from "./aside.ts";
import { afterEach, beforeEach, endAttempt, startAttempt } from "./attempt.ts";
import { charge, checkBudget, deadlineOf } from "./budget.ts";
import { catchUpRetriedStep } from "./catch-up.ts";
import { cancelledStop, endCancelled, heedCancel, stopIfCancelled } from "./control.ts";
import { enterWorktree } from "./enter-worktree.ts";
import { needsPerson, Stopped } from "./events.ts";
import { finish, saveRecord } from "./finish.ts";
import { keepMisplacedMessages, setOutboxAside } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { workAndLand } from "./land.ts";
import { guardLedger } from "./ledger-guard.ts";
import { planRun } from "./plan.ts";
import { takeCheckout } from "./recover.ts";
import { inboxFile, putInInbox, restoreFiles } from "./run.ts";
import { stopIfSignalled } from "./runner.ts";
import { openLog, waitForReset } from "./step.ts";
import { prepareWorktree } from "./worktree-setup.ts";

/**
 * One run, from its id to its record. A new run and a resumed one start alike: the journal says how far it got.
 * Resolves to the steps of its chain that come next. If it throws before the record, the message is still pending.
 */
export async function runJob(run: Run): Promise<QueuedFile[]> {
  using journal = run.journal;
  using _ = standAsideInWaits(run);
  let refusal: Problem | undefined;
  try {
    refusal = await makeAttempts(run);
  } catch (error) {
    if (isCancelled(journal.state)) return await cancel(run);
    // A signal, a budget, a stopped AI or a full disk says nothing about the work, so no attempt is counted.
    await suspend(run, error);
    throw error;
  }
  const { followUps, stop } = await finish(run, saveRecord(run, refusal));
  if (stop) throw new Stopped(stop);
  return [...followUps, ...(run.job.waiting ?? [])];
}

/** Tries until the work has passed or no attempt is left. Resolves to the reason if the message cannot run at all. */
async function makeAttempts(run: Run): Promise<Problem | undefined> {
  const { journal } = run;
  using cancelling = heedCancel(run);
  await begin(run);
  const { value: work, problem } = await planRun(run);
  await enterWorkspace(run, work);
  while (work && needsAttempt(journal.state)) {
    using _ = startAttempt(run);
    await prepareWorkspace(run, work);
    // A usage limit is waited out inside these, so it costs no attempt.
    const failure = (await beforeEach(run)) ?? (await workAndLand(run, work));
    stopIfCancelled(run);
    // Work that has passed can no longer be cancelled.
    if (!failure) cancelling[Symbol.dispose]();
    await endAttempt(run, failure);
    await afterEach(run, work);
    keepMisplacedMessages(run);
    if (needsAttempt(journal.state)) await waitToRetry(run, work);
  }
  if (!hasPassed(journal.state)) await rollBack(run);
  noteLeftOver(run.runner.project, journal.state);
  // The run's end is recorded under the checkout's lock, which a run in a worktree has let go of.
  await takeCheckout(run.runner);
  stopIfCancelled(run);
  return problem;
}

/** Gives the run a worktree if its plan asks for one, and else the checkout. */
async function enterWorkspace(run: Run, work: Work | undefined): Promise<void> {
  const { job, journal } = run;
  if (work && needsAttempt(journal.state)) await enterWorktree(run, work);
  if (run.worktree) return;
  await takeCheckout(run.runner);
  if (job.checkoutFlag) journal.append({ type: "flag", flag: job.checkoutFlag });
}

/** An attempt builds on the failed work before it, unless it is the last, which starts afresh. */
async function prepareWorkspace(run: Run, work: Work): Promise<void> {
  const { state } = run.journal;
  if (startsAfresh(state)) await run.workspace.reset(`decree-failed: ${run.id} attempt ${state.attempts.length}`);
  await catchUpRetriedStep(run);
  await prepareWorktree(run, work);
}

/** A cancelled migration ends its `process`. Other runners go on with their next job. */
async function cancel(run: Run): Promise<[]> {
  await endCancelled(run);
  if (migrationOf(run.job.origin)) throw cancelledStop(run);
  return [];
}

/** Announces the run, and waits out what is left of a wait that a restart cut short. */
async function begin(run: Run): Promise<void> {
  const { id, runner, journal, job } = run;
  const { origin, branch, wait } = journal.state;
  const migration = origin.kind === "migration" ? origin.name : undefined;
  if (migration && job.place) runner.emit({ type: "migration_started", migration, ...job.place });
  const trigger = run.message.fields.get("trigger")?.value ?? "inbox";
  runner.emit({ type: "run_started", id, trigger, migration, task: origin.kind === "task" ? origin.task : undefined });
  const moved = !run.worktree && otherBranch(runner.project.root, branch, id);
  if (moved) throw new Stopped({ kind: "ai", problem: moved });
  if (wait && wait.kind !== "checkout") await waitForReset(run, wait, runner.clock.now());
}

async function waitToRetry(run: Run, work: Work): Promise<void> {
  const { runner, journal } = run;
  const { attempts, failure, plan } = journal.state;
  setOutboxAside(run);
  const delayS = work.retryDelayS?.(attempts.length) ?? plan?.retryDelayS ?? 0;
  if (delayS > 0) {
    const until = Math.min(runner.clock.now() + delayS * SECOND, deadlineOf(runner) ?? Number.POSITIVE_INFINITY);
    journal.append({
      type: "wait_started",
      wait: { kind: "retry", reason: failure?.reason ?? "", until: isoTime(until) },
    });
    await sleepUntil(runner.clock, until, runner.signal);
    stopIfSignalled(runner);
    journal.append({ type: "wait_ended" });
  }
  stopIfSignalled(runner);
  checkBudget(runner, "attempt");
  const moved =
    !run.worktree &&
    migrationOf(journal.state.origin) &&
    otherBranch(runner.project.root, journal.state.branch, run.id);
  if (moved) throw new Stopped({ kind: "pending", problem: moved });
}

/** Takes the work of a run that has died out of the workspace. */
async function rollBack(run: Run): Promise<void> {
  const { attempts, gitHooks } = run.journal.state;
  const last = attempts.at(-1);
  if (last) stopIfSignalled(run.runner);
  if (!last || run.worktree || !gitHooks.includes("rollback")) return;
  using _ = openLog(run, last.log);
  await run.workspace.reset(`decree-exhausted: ${run.id}`);
}

/** Leaves a run that was cut off in the inbox, to go on from its last counted attempt. */
async function suspend(run: Run, error: unknown): Promise<void> {
  const { runner, journal, workspace } = run;
  await workspace.stopWork().catch(problemOrThrow);
  // If its message is edited meanwhile, it never goes on.
  orProblem(() => noteLeftOver(runner.project, journal.state));
  // While this run stands aside, the checkout's outbox and ledger may be another run's.
  const { aside } = journal.state;
  const stop =
    error instanceof Stopped && (needsPerson(error) || error.stop.kind === "budget") ? error.stop : undefined;
  const leavesTree = needsPerson(error) && !(await keepsTree(run));
  // If the disk refuses this too, the journal stays as a crash would leave it.
  orProblem(() => {
    const { origin, wait, current, snapshots } = journal.state;
    if (!run.job.file?.broken) restoreFiles(run);
    if (!existsSync(inboxFile(run))) putInInbox(run);
    if (!aside && !hasPassed(journal.state)) setOutboxAside(run);
    if (!aside) guardLedger(run);
    if (current && !wait && !run.worktree && !migrationOf(origin))
      journal.append({ type: "bound", branch: currentBranch(runner.project.root) });
    const files = snapshots?.changes?.files.length;
    const text = `The unfinished work of ${run.id} (${count(files ?? 0, "file")}) stays in the working tree until the run goes on.`;
    if (files) runner.emit({ type: "note", text });
    journal.append({ type: "stopped", problem: stop?.problem });
    if (leavesTree) journal.append({ type: "aside", aside: true });
    charge(run);
  });
}
