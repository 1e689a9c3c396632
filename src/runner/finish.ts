import { copyFileSync, existsSync } from "node:fs";
import { otherBranch } from "../ai/wait.ts";
import { listNames, moveInto, removeFile, statOf, syncPath } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { cut, shellWord } from "../os/text.ts";
import { HOUR, isoTime, SECOND } from "../os/time.ts";
import { describeOnOneLine, orProblem, type Problem } from "../os/user-error.ts";
import { TEXT_LIMIT } from "../os/user-text.ts";
import { stemOf, withQueueLock } from "../project/layout.ts";
import { addToLedger, readLedger } from "../project/migrations/ledger.ts";
import { receiptFile } from "../project/migrations/receipts.ts";
import { ALERT } from "../project/queue/inbox.ts";
import { sumAiUsage } from "../runs/calls.ts";
import {
  dropDeadLetter,
  entryOfChain,
  hasOpenSteps,
  noteUnlanded,
  queueLanding,
  recordsOfChain,
  unlandedWork,
} from "../runs/chain.ts";
import { forgetFeedback } from "../runs/feedback.ts";
import { messageFile, noteRunStarted } from "../runs/folders.ts";
import { retireJournal } from "../runs/journal.ts";
import { migrationOf } from "../runs/origin.ts";
import { headerOf } from "../runs/overview.ts";
import { listQueued, type QueuedFile, readQueued } from "../runs/queue.ts";
import { type RunRecord, saveRunRecord, type UnlandedWork } from "../runs/record.ts";
import { hasPassed, hasUncheckedWork, type RunState } from "../runs/state.ts";
import { markFlagged } from "../runs/unseen-flags.ts";
import { forgetRun } from "../workspace/checkout.ts";
import { spend } from "./budget.ts";
import { heldByFollowUp, type Stop } from "./events.ts";
import { planFollowUps, queueFollowUps, setOutboxAside } from "./follow-ups.ts";
import { runHook } from "./hooks.ts";
import type { Run } from "./job.ts";
import { guardLedger, lostWork } from "./ledger-guard.ts";
import { inboxFile, putInInbox } from "./run.ts";
import { configOf, openLog } from "./step.ts";
import { attemptVariables } from "./variables.ts";

/**
 * Syncing costs as much as a short run does, so only a run that would hurt to repeat is made to survive a power cut.
 */
const isWorthSyncing = ({ duration_s }: RunRecord): boolean => duration_s >= 1;

/** The run's record, as far as its journal tells. `refusal` is why it could not be attempted. */
export function recordOf({ id, runner, message, journal: { state } }: Run, refusal?: Problem): RunRecord {
  const { origin, attempts, failure, startedAt, flags, worktree, plan } = state;
  const [done, now] = [hasPassed(state), runner.clock.now()];
  const exhausted = !done && !refusal && failure?.stage !== "beforeEach";
  const { routine = "", trigger = "inbox", ...subject } = headerOf(message, origin);
  return {
    message_id: id,
    routine,
    trigger,
    ...subject,
    outcome: done ? "done" : "dead",
    reason: refusal ? describeOnOneLine(refusal) : failure?.reason,
    blocked: failure?.stage === "blocked" || undefined,
    max_attempts: exhausted ? plan?.maxAttempts : undefined,
    attempts: attempts.length,
    exit_code: attempts.at(-1)?.exit_code ?? 1,
    start: isoTime(startedAt),
    end: isoTime(now),
    duration_s: Math.max(0, Math.floor((now - startedAt) / SECOND)),
    attempt_log: attempts,
    ai: sumAiUsage(state.calls),
    changes: (worktree ?? state.snapshots)?.changes,
    workspace: worktree && "worktree",
    commit: worktree?.landed?.commit,
    unlanded: done ? workToHandOn(state) : undefined,
    flags: flags.length > 0 ? flags.map(({ kind, text }) => ({ kind, text: maskSecrets(text) })) : undefined,
  };
}

function workToHandOn(state: RunState): UnlandedWork | undefined {
  const { id, worktree, plan } = state;
  if (!worktree || worktree.landed) return undefined;
  const { top, base, saved: head = base } = worktree;
  const unchecked = hasUncheckedWork(state) || undefined;
  const checkStep = plan?.inheritsCheck ?? { id, timeoutS: plan?.timeoutS, checkRetries: plan?.checkRetries };
  return { top, base, head, check: plan?.check ?? "", checkStep, unchecked, sandbox: plan?.sandbox };
}

/** The commit point: once `run.json` is in place, the run is over. */
export function saveRecord(run: Run, refusal?: Problem): RunRecord {
  const { dir, runner } = run;
  flagOtherBranch(run);
  const { state } = run.journal;
  const done = hasPassed(state);
  const record = { ...recordOf(run, refusal), ...(done && planFollowUps(run)) };
  if (done) run.worktree?.release();
  // The inbox file is about to become the dead letter. A broken one stays byte for byte as it came.
  if (run.job.file?.broken) orProblem(() => keepCopy(inboxFile(run), dir));
  else if (!done) putInInbox(run);
  if (isWorthSyncing(record)) syncBeforeRecord(run, record);
  // A run counts towards the budget only when it ends, so that one which is resumed counts once.
  spend(runner, state.holder, { runs: 1 }, () => saveRunRecord(dir, record, isWorthSyncing(record)));
  return record;
}

/** A migration's line goes to the branch where it began, which may lack what it committed on another. */
function flagOtherBranch({ runner, journal, worktree }: Run): void {
  const { origin, branch, flags } = journal.state;
  const moved =
    !worktree && migrationOf(origin) && otherBranch(runner.project.root, branch, undefined, "during the run");
  if (!moved || flags.some(({ kind }) => kind === "branch_switched")) return;
  const text = `Its commits may not be on ${branch}: ${moved.cause}.`;
  journal.append({ type: "flag", flag: { kind: "branch_switched", text } });
}

/** All that follows the commit point. After a crash it is done again, so each step may safely happen twice. */
export async function finish(run: Run, record: RunRecord): Promise<{ followUps: QueuedFile[]; stop?: Stop }> {
  const { runner, journal } = run;
  const { project } = runner;
  const done = record.outcome === "done";
  if (done) await run.job.work?.afterSuccess?.(record);
  const { followUps, gone, recorded } = withQueueLock(project, () => {
    if (done && run.worktree) noteUnlanded(project, run.chain, record);
    const followUps = done ? queueFollowUps(run, record, isWorthSyncing(record)) : [];
    if (!done) setOutboxAside(run);
    leaveInbox(run, done);
    const gone = guardLedger(run);
    // A step that was to land the work may have been refused, or deleted by hand.
    if (record.unlanded && !hasOpenSteps(project, run.chain, run.job.origin)) {
      const name = queueLanding(project, run.chain, run.seq, run.job.origin, journal.state.branch);
      followUps.push(...[readQueued(project, project.inbox, name) ?? []].flat());
    }
    return { followUps, gone, recorded: done && followUps.length === 0 ? recordMigration(run, record) : undefined };
  });
  if (isWorthSyncing(record)) {
    const receipt = recorded?.migration ? [receiptFile(project, recorded.migration), project.receipts] : [];
    for (const path of [...receipt, project.ledger, project.dir, project.dead, project.inbox, project.outbox])
      syncPath(path);
  }
  if (done && run.job.origin.kind === "migration") forgetFeedback(project, run.job.origin.name);
  if (record.flags) markFlagged(project, run.id);
  // `report` reads the history from its end, and many short runs may have started since a long one did.
  if (record.duration_s > HOUR / SECOND) orProblem(() => noteRunStarted(project, run.id));
  runner.emit({ type: "run_finished", record });
  if (recorded?.migration) runner.emit({ type: "migration_recorded", migration: recorded.migration });
  const isLast = followUps.length === 0 && !run.job.waiting?.length;
  if (isLast && run.job.origin.kind === "follow-up" && unlandedWork(project, run.chain)) {
    runner.warnOnce({
      cause: `the work of the chain ${run.chain} lands only once its dead step is retried or skipped`,
    });
  }
  if (recorded?.onOtherBranch) {
    // The journal stays, and whoever next works on the run's own branch finishes it.
    journal.append({ type: "stopped" });
    return { followUps };
  }
  await run.job.work?.afterRun?.(record);
  if (!done) await onDeadLetter(run, record);
  forget(run);
  return { followUps, stop: lostWork(runner, gone) ?? stopAfterDeath(run, record) };
}

export function forget({ id, runner, journal }: Run): void {
  if (journal.state.snapshots || journal.state.calls.length > 0) forgetRun(runner.project, id);
  retireJournal(runner.project, journal);
}

/** A migration has one dead letter at most, and none once it has succeeded. */
function leaveInbox(run: Run, done: boolean): void {
  const { project } = run.runner;
  const { origin } = run.job;
  const queued = existsSync(inboxFile(run));
  if (origin.kind === "migration" && (done || queued)) {
    for (const letter of listQueued(project, project.dead, (name) => name.includes(cut(stemOf(origin.name), 30)))) {
      if (letter.origin.kind === "migration" && letter.origin.name === origin.name) dropDeadLetter(project, letter);
    }
  }
  if (queued && done) removeFile(inboxFile(run));
  else if (queued) moveInto(inboxFile(run), project.dead, `${run.id}.md`);
}

/** Writes the ledger line, if this run is the last of a migration's chain. */
function recordMigration(run: Run, record: RunRecord): { migration?: string; onOtherBranch?: true } | undefined {
  const { project } = run.runner;
  const { origin, branch, worktree } = run.journal.state;
  const migration = migrationOf(origin);
  if (worktree) return worktree.landed && { migration: worktree.landing?.entry?.name };
  const isAlone = origin.kind === "migration" && !record.follow_ups && !record.refused;
  if (!migration || (!isAlone && hasOpenSteps(project, run.chain, origin))) return undefined;
  if (otherBranch(project.root, branch)) return { onOtherBranch: true };
  const ledger = readLedger(project);
  if (ledger.has(migration.name)) return undefined;
  const records = isAlone ? [record] : recordsOfChain(project, run.chain, run.seq);
  addToLedger(project, [entryOfChain(project, migration, records, isAlone ? run.message.body : undefined)], ledger);
  return { migration: migration.name };
}

/** Fires the hook if the message used up its attempts. A crash may skip it, but never repeats it. */
async function onDeadLetter(run: Run, { attempt_log, max_attempts, exit_code }: RunRecord): Promise<void> {
  const last = attempt_log.at(-1);
  if (!configOf(run).hooks.onDeadLetter.trim() || !max_attempts || !last || run.message.fields.has(ALERT)) return;
  run.journal.append({ type: "finished" });
  using _ = openLog(run, last.log);
  const failure = await runHook(run, "onDeadLetter", () => ({
    ...attemptVariables(run, last.attempt, last.attempt),
    DECREE_ROUTINE_EXIT_CODE: String(exit_code),
  }));
  if (failure) run.runner.emit({ type: "warning", problem: { cause: failure.reason } });
}

/** A death in a migration's chain holds up the queue. */
function stopAfterDeath({ id, job: { origin } }: Run, { outcome, blocked }: RunRecord): Stop | undefined {
  const name = outcome === "dead" ? migrationOf(origin)?.name : undefined;
  if (!name) return undefined;
  if (origin.kind === "follow-up") return heldByFollowUp(id, name);
  const cause = `migration ${name} ${blocked ? "is blocked and" : "failed and is"} still pending, so no later one was started`;
  const fix = blocked
    ? `Answer with \`decree retry ${shellWord(name)} -m TEXT\``
    : `Read \`decree log ${shellWord(id)}\`, fix the cause and run \`decree process\` again`;
  const next = `${fix}; or pass over it with \`decree skip ${shellWord(name)}\`.`;
  return { kind: "failed", problem: { cause, next } };
}

/** Reading a pipe would never end, and a huge file would fill the disk. */
function keepCopy(path: string, runDir: string): void {
  const stat = statOf(path);
  if (stat?.isFile() && stat.size <= TEXT_LIMIT) copyFileSync(path, messageFile(runDir));
}

function syncBeforeRecord(run: Run, record: RunRecord): void {
  const { project } = run.runner;
  run.journal.sync();
  const own = listNames(run.dir).filter((name) => name.endsWith(".log") || name === "message.md");
  const followUps = (record.follow_ups ?? []).map((name) => `${run.workspace.outbox}/${name}`);
  const folders = [run.workspace.outbox, project.inbox, project.runs, project.dir];
  for (const path of [...own.map((name) => `${run.dir}/${name}`), ...followUps, inboxFile(run), ...folders])
    syncPath(path);
}
