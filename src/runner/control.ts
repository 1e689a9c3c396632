// The runner's side of `pause`, `stop` and `cancel`.

import { existsSync } from "node:fs";
import { moveInto, removeFile } from "../os/files.ts";
import { SECOND } from "../os/time.ts";
import { watchFolders } from "../os/watch.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { controlFolder, findRunners, isAskedToStop, isPaused, registerRunner } from "../project/queue/control.ts";
import { chainOfFile } from "../project/queue/inbox.ts";
import { dropDeadLetter, forgetUnlanded } from "../runs/chain.ts";
import { migrationOf, type Origin } from "../runs/origin.ts";
import { listDeadLetters, listQueued } from "../runs/queue.ts";
import { type RunRecord, saveRunRecord } from "../runs/record.ts";
import { isCancelled } from "../runs/state.ts";
import { noteLeftOver } from "../workspace/left-over.ts";
import { charge } from "./budget.ts";
import { Stopped } from "./events.ts";
import { forget, recordOf } from "./finish.ts";
import { setOutboxAside } from "./follow-ups.ts";
import type { Run } from "./job.ts";
import { guardLedger } from "./ledger-guard.ts";
import { inboxFile, putInInbox, restoreFiles } from "./run.ts";
import { type Runner, tryOrWarn, withOwn } from "./runner.ts";
import { openLog } from "./step.ts";

/** Heeds the commands of other terminals until the result is disposed of. */
export function followControl(runner: Runner): Disposable {
  const { project } = runner;
  const [registration, over] = [registerRunner(project, runner.command), new AbortController()];
  const watch = watchFolders([controlFolder(project)]);
  const follow = async (): Promise<void> => {
    for (; !over.signal.aborted; await watch.wait(2 * SECOND, over.signal)) {
      if (isAskedToStop(project)) runner.quit.abort();
      for (const look of runner.cancelWatchers) tryOrWarn(runner, look);
    }
  };
  void follow();
  return {
    [Symbol.dispose]() {
      over.abort();
      watch.close();
      tryOrWarn(runner, registration[Symbol.dispose]);
    },
  };
}

/** Asked with the queue's lock held, so that no run starts once `pause` or `stop` has returned. */
export function mayStartRun({ project, quit }: Runner): boolean {
  if (isAskedToStop(project)) quit.abort();
  return !quit.signal.aborted && !isPaused(project);
}

export function stopIfCancelled(run: Run): void {
  if (isCancelled(run.journal.state)) throw cancelledStop(run);
}

export function cancelledStop({ id, job }: Run): Stopped {
  const name = migrationOf(job.origin)?.name;
  const problem = { cause: `${name ?? id} was cancelled, and is still pending` };
  return new Stopped({ kind: "cancelled", problem: { ...problem, next: "Run `decree process` to start it afresh." } });
}

/**
 * Gives the run signals of its own, which `cancel` aborts. Once the result is disposed of, it has its runner's again.
 */
export function heedCancel(run: Run): Disposable {
  const { runner, journal } = run;
  const own = { signal: new AbortController(), idleSignal: new AbortController() };
  const names = ["signal", "idleSignal"] as const;
  const passOn = (): void => {
    for (const name of names) if (runner[name].aborted) own[name].abort(runner[name].reason);
  };
  const look = (): void => {
    journal.refresh();
    if (isCancelled(journal.state)) for (const name of names) own[name].abort(cancelledStop(run));
  };
  const signals: Partial<Runner> = { signal: own.signal.signal, idleSignal: own.idleSignal.signal };
  run.runner = withOwn(runner, signals);
  for (const name of names) runner[name].addEventListener("abort", passOn);
  runner.cancelWatchers.add(look);
  passOn();
  if (journal.state.cancelled) look();
  return {
    [Symbol.dispose]() {
      for (const name of names) delete signals[name];
      runner.cancelWatchers.delete(look);
      for (const name of names) runner[name].removeEventListener("abort", passOn);
    },
  };
}

/** Takes a cancelled run's work out, records it and ends its chain. After a crash it is done again. */
export async function endCancelled(run: Run): Promise<void> {
  const { id, dir, runner, journal, workspace, worktree } = run;
  const { origin, aside, gitHooks, current, attempts } = journal.state;
  restoreFiles(run);
  await workspace.stopWork(worktree && "cancelled");
  {
    const log = current?.log ?? attempts.at(-1)?.log;
    using _ = log ? openLog(run, log) : undefined;
    run.log?.line("cancelled");
    if (!worktree && gitHooks.includes("rollback") && journal.state.snapshots?.changes)
      await workspace.reset(`decree-failed: ${id} cancelled`);
  }
  noteLeftOver(runner.project, journal.state);
  // Unless this run has the checkout, the outbox and the ledger there may be another run's.
  if (worktree || (runner.lock.held && !aside)) setOutboxAside(run);
  if (runner.lock.held && !aside) guardLedger(run);
  journal.append({ type: "stopped" });
  charge(run);
  const ending = { outcome: "cancelled", reason: "it was cancelled", max_attempts: undefined } as const;
  const record: RunRecord = { ...recordOf(run), ...ending };
  withQueueLock(runner.project, () => {
    saveRunRecord(dir, record, true);
    if (!existsSync(inboxFile(run))) putInInbox(run);
    dropChain(runner.project, origin, [journal.state.holder.inboxName], run.chain);
    forget(run);
  });
  runner.emit({ type: "run_finished", record });
  await run.job.work?.afterRun?.(record);
}

/** Takes these files, and the rest of their chain, out of the inbox. The caller holds the queue's lock. */
export function dropChain(project: Project, origin: Origin, names: string[], chain?: string): void {
  const isOfIt = (name: string): boolean => names.includes(name) || (!!chain && chainOfFile(name) === chain);
  // Otherwise `process` would find the migration pending, and start it again at once.
  const migration = migrationOf(origin);
  if (migration && !readLedger(project).has(migration.name)) findRunners(project, { stop: true, only: "process" });
  for (const { path, name } of listQueued(project, project.inbox, isOfIt)) {
    if (migration) removeFile(path);
    else moveInto(path, project.skipped, name);
  }
  // A migration starts afresh. Any other chain goes on from its earlier steps' work, if it is retried.
  if (!chain || !migration) return;
  // A retry of a dead step would end the chain, and record the migration without the work of the others.
  for (const letter of listDeadLetters(project)) if (letter.chain === chain) dropDeadLetter(project, letter);
  forgetUnlanded(project, chain);
}
