import { appendFileSync, existsSync, rmSync } from "node:fs";
import { otherBranch } from "../ai/wait.ts";
import { settleCalls } from "../gates/call-guard.ts";
import { ifExists, listNames, removeFile, statOf } from "../os/files.ts";
import { endProcessTree } from "../os/process-tree.ts";
import { someOf } from "../os/text.ts";
import { localDate } from "../os/time.ts";
import { CONFIG_FILE } from "../project/config/load.ts";
import { withQueueLock } from "../project/layout.ts";
import { parseMessage, withFields } from "../project/messages/message.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import { messageFile } from "../runs/folders.ts";
import { journalFile, listJournalIds, readUnfinished, takeJournal, tidyJournals } from "../runs/journal.ts";
import { readRunRecord } from "../runs/record.ts";
import { CRASH, hasPassed, isCancelled, type RunState } from "../runs/state.ts";
import { noteLeftOver } from "../workspace/left-over.ts";
import { charge } from "./budget.ts";
import { lockCheckout } from "./checkout-lock.ts";
import { endCancelled } from "./control.ts";
import { Stopped, withGit } from "./events.ts";
import { finish, forget, saveRecord } from "./finish.ts";
import { setOutboxAside } from "./follow-ups.ts";
import { endOrphanedSessionHook } from "./hooks.ts";
import type { Run } from "./job.ts";
import { guardLedger, lostWork } from "./ledger-guard.ts";
import { attachRun, inboxFile, putInInbox, restoreFiles } from "./run.ts";
import type { Runner } from "./runner.ts";

const ENDED_ORPHANS = "Ended the processes that a killed decree left running";

/** Returns with the checkout's lock held, and with whatever its last holder left put in order. */
export async function takeCheckout(runner: Runner): Promise<void> {
  if (runner.lock.held) return;
  await lockCheckout(runner);
  await recover(runner);
}

/** Puts in order every run that no live runner has. Each step may safely happen twice. */
async function recover(runner: Runner): Promise<void> {
  const { project, parallel, command } = runner;
  if (await endOrphanedSessionHook(runner)) runner.emit({ type: "note", text: `${ENDED_ORPHANS}.` });
  const gone = new Set<string>();
  // A parallel agent recovers only its own runs, and no other runner recovers those.
  const isOurs = ({ holder }: RunState): boolean => (parallel || holder.parallel ? holder.command === command : true);
  for (const id of listJournalIds(project)) for (const name of await recoverRun(runner, id, isOurs)) gone.add(name);
  withQueueLock(project, () => tidyJournals(project));
  const stop = lostWork(runner, [...gone]);
  if (stop) throw new Stopped(stop);
}

/** Resolves to the migrations whose ledger lines and work have gone. */
export async function recoverRun(runner: Runner, id: string, isOurs: (run: RunState) => boolean): Promise<string[]> {
  const { project } = runner;
  using journal = withQueueLock(project, () => {
    const run = readUnfinished(project, id);
    if (!run) removeFile(journalFile(project, id));
    return run && !run.live && isOurs(run) ? takeJournal(project, id, runner.clock.now) : undefined;
  });
  if (!journal) return [];
  const { origin, holder, routine, taken: crashed } = journal.state;
  const stored = parseMessage(holder.message, `.decree/inbox/${holder.inboxName}`);
  const message = routine ? withFields(stored, { routine }) : stored;
  const run = attachRun(runner, { message, origin, name: id }, journal, message);
  if (crashed) await endCrash(run);
  const gone = runner.lock.held ? guardLedger(run, crashed) : [];
  await conclude(run, crashed);
  return gone;
}

/** Does what the killed runner would have done had it been told to stop. */
async function endCrash(run: Run): Promise<void> {
  const { id, dir, runner, journal } = run;
  if (journal.state.child && (await endProcessTree(journal.state.child))) {
    runner.emit({ type: "note", text: `${ENDED_ORPHANS} for ${id}.` });
  }
  journal.refresh();
  settleCalls(runner.project, journal, true);
  // The config that this runner has read may have been the killed AI's.
  if (journal.state.current?.undone?.includes(CONFIG_FILE)) runner.config = loadSyncedConfig(runner.project).config;
  const { current, attempts, wait } = journal.state;
  const lastOutputAt = current && statOf(`${dir}/${current.log}`)?.mtimeMs;
  if (hasBegun(journal.state)) {
    restoreFiles(run);
    if (!readRunRecord(dir) && !hasPassed(journal.state) && !isUndo(journal.state)) {
      if (!existsSync(inboxFile(run)) && !journal.state.finished) putInInbox(run);
      setOutboxAside(run);
    }
    await withGit("finish a landing that was cut off", run.workspace.recover);
    if (journal.state.worktree?.landed) journal.append({ type: "attempt_ended" });
  }
  const at = lastOutputAt ?? runner.clock.now();
  journal.append({ type: "stopped", crashed: true, at });
  // A killed daemon or agent still owes today's budget for the attempt that it was in.
  if (localDate(at) === localDate(runner.clock.now())) charge(run);
  const wasCounted = journal.state.attempts.length > attempts.length;
  if (!current || wait || !wasCounted || hasPassed(journal.state) || isUndo(journal.state)) return;
  ifExists(() => appendFileSync(`${dir}/${current.log}`, `\n[decree] ${CRASH.reason}\n`));
  runner.emit({
    type: "note",
    text: `Attempt ${current.number} of ${id} was cut off by a crash, and counts as failed.`,
  });
}

/** Finishes a run whose outcome is known, and forgets one whose message has been taken out of the inbox. */
async function conclude(run: Run, crashed: boolean): Promise<void> {
  const { id, dir, runner, journal } = run;
  const { state } = journal;
  const record = readRunRecord(dir);
  if (state.finished && (record || hasPassed(state))) return forget(run);
  if (isCancelled(state) && record?.outcome !== "dead") return endCancelled(run);
  if (record && !crashed && otherBranch(runner.project.root, state.branch)) return;
  if (record || hasPassed(state)) return void (await finish(run, record ?? saveRecord(run)));
  // If the run's folder has gone too, `git clean` has taken the message, and nobody has withdrawn it.
  if (state.worktree?.saved && !isUndo(state) && !existsSync(messageFile(dir))) {
    restoreFiles(run);
    putInInbox(run);
  }
  if (existsSync(inboxFile(run))) return;
  if (isUndo(state)) runner.emit({ type: "note", text: `${id} was cut off before it landed, so nothing was undone.` });
  const files = state.snapshots?.changes?.files;
  noteLeftOver(runner.project, state);
  if (files) runner.warnOnce({ cause: `${id} will not go on, and its unfinished work stays in ${someOf(files)}` });
  // A run that had not begun leaves no folder, and its message gets a new id.
  if (isUndo(state) || (!hasBegun(state) && listNames(dir).length <= 1)) discard(run);
  else forget(run);
}

export const isUndo = ({ holder }: RunState): boolean => holder.command === "undo";

/** Leaves no trace of a run. */
export function discard(run: Run): void {
  rmSync(run.dir, { recursive: true, force: true });
  forget(run);
}

function hasBegun({ attempts, current, child, calls, wait, resumes, snapshots, worktree }: RunState): boolean {
  return attempts.length + calls.length > 0 || Boolean(current || child || wait || resumes || snapshots || worktree);
}
