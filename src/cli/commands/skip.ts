import { otherBranch } from "../../ai/wait.ts";
import { moveInto, removeFile, sortByBytes } from "../../os/files.ts";
import { currentBranch } from "../../os/git.ts";
import { printable, shellWord, someOf } from "../../os/text.ts";
import { problemOrThrow, UserError, usageError } from "../../os/user-error.ts";
import { listMarkdown, type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import {
  addToLedger,
  type LedgerEntry,
  readLedger,
  removeConflictMarkers,
  removeFromLedger,
} from "../../project/migrations/ledger.ts";
import { listMigrations, sumOfFile } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { chainOfFile, LAND } from "../../project/queue/inbox.ts";
import {
  dropDeadLetter,
  entryOfChain,
  forgetUnlanded,
  hasOpenSteps,
  plainReceipt,
  queueLanding,
  recordsOfChain,
  unlandedWork,
} from "../../runs/chain.ts";
import { forgetRetry, isDoneByOtherChain, receiptOfSkip } from "../../runs/feedback.ts";
import type { MigrationRef } from "../../runs/origin.ts";
import type { QueuedFile } from "../../runs/queue.ts";
import { findRenames } from "../../sources/migrations/drift.ts";
import { giveFirstReceipts } from "../../sources/migrations/source.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import {
  findTargets,
  listEditedTasks,
  ofMigrations,
  type Queues,
  readQueues,
  refuseDuringUndo,
  refuseIfRunning,
  tellRun,
} from "../targets.ts";
import { printProblem } from "../terminal.ts";

export async function run({ args, has, print }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  const result = withQueueLock(project, () => skip(readQueues(project), args, has("through")));
  if (result.tasks.length > 0) result.tasks = stillPassedOver(project, result.tasks);
  if (result.cancelled.length > 0) {
    const { endCancelledRuns } = await import("./cancel.ts");
    // The skip holds either way, and the next runner would record them.
    await endCancelledRuns(project, result.cancelled).catch((error) => printProblem("warning", problemOrThrow(error)));
  }
  const accepted = new Set(result.accepted);
  const lines = [
    ...result.recorded.map((name) => recordedLine(project, name, accepted.has(name), result.renamed[name])),
    ...result.forgotten.map((name) => `Took ${name} out of the ledger. If its file comes back, it will run again.`),
    ...result.cancelled.map(
      (id) => `The work of ${id} does not land. \`decree log ${shellWord(id)} --diff\` shows it.`,
    ),
    ...(result.unfinished_files.length > 0
      ? [`What its unfinished run changed stays in the working tree: ${someOf(result.unfinished_files)}.`]
      : []),
    ...droppedLines(result.dropped),
    ...result.ended.map((name) => `That ends the chain of ${name}, which is now processed.`),
    ...result.tasks.map(
      (id) => `Its agent passes over ${id} until you edit the task or run \`decree retry ${shellWord(id)}\`.`,
    ),
  ];
  print(result, printable(lines.join("\n")));
}

/** Returns the tasks that their agents still pass over, and warns of those that were edited since. */
function stillPassedOver(project: Project, tasks: string[]): string[] {
  const edited = listEditedTasks(project, project.skipped).filter(({ task }) => tasks.includes(task));
  for (const { task } of edited.filter(({ finished }) => !finished)) {
    const cause = `${task} has been edited since it was given up, so its agent no longer passes over it`;
    printProblem("warning", { cause, next: "To keep the agent from it, reassign or archive it." });
  }
  return tasks.filter((id) => !edited.some(({ task }) => task === id));
}

function recordedLine(project: Project, name: string, accepted: boolean, oldName: string | undefined): string {
  const asSkipped = accepted && readReceipt(project, name)?.outcome === "skipped" ? ", and counts as skipped" : "";
  if (accepted) return `Accepted ${name} as it is now; it stays processed${asSkipped}.`;
  if (!oldName && readReceipt(project, name)?.outcome === "done")
    return `Recorded ${name} as done, as its earlier run left it, without running it again.`;
  return `Recorded ${name} as processed${oldName ? ` in place of ${oldName}` : ""}, without running it.`;
}

function droppedLines(names: string[]): string[] {
  if (names.length > 10) return [`Dropped ${names.length} dead letters: ${someOf(names, 3)}.`];
  return names.map((name) => `Dropped the dead letter ${name}.`);
}

/** Nothing changes unless every word is understood. */
function skip(queues: Queues, words: string[], through: boolean) {
  const { project, ledger, unfinished } = queues;
  const targets = findTargets(queues, words);
  const { named, chosen, forgotten } = chooseMigrations(queues, targets.named, through);
  refuseIfRunning(ofMigrations(unfinished, chosen));
  if (named.size > 0) refuseDuringUndo(queues);
  const dropped = [...new Set([...targets.chosen, ...filesToDrop(queues, named, chosen)])];
  // A migration that a follow-up holds up has done its own work. It loses that step, and is recorded as its chain ends.
  const recorded = chosen.filter((name) => ledger.has(name) || ofMigrations(dropped, [name], "follow-up").length === 0);
  refuseOtherBranch(queues, dropped);

  // Read before the update, which changes `ledger` in place.
  const accepted = recorded.filter(ledger.has);
  const renames = updateLedger(queues, recorded, forgotten);
  const passedOver = recorded.filter((name) => !accepted.includes(name));
  const cancelled = endChains(queues, passedOver);
  const ended = dropped.flatMap((deadLetter) => drop(project, deadLetter) ?? []);
  return {
    /** Migrations that are now recorded as processed, as they are. */
    recorded,
    /** Those of them that were processed already, and whose present text now counts. */
    accepted,
    /** Those that took the place of a missing one, each with its old name. */
    renamed: Object.fromEntries(renames),
    /** Processed migrations whose files are gone, and that the ledger no longer lists. */
    forgotten,
    /** Tasks that their agents now pass over. */
    tasks: [...new Set(dropped.flatMap(({ origin }) => (origin.kind === "task" ? origin.task : [])))],
    /** Dead letters that are gone. Their runs keep a copy of the message. */
    dropped: dropped
      .filter(({ path, origin }) => origin.kind !== "task" || !path.startsWith(project.skipped))
      .map(({ name }) => stemOf(name)),
    /** Migrations that are now processed because nothing else was left of their chains. */
    ended,
    /** Runs of the skipped migrations that had begun in a worktree. */
    cancelled,
    /** What their unfinished runs in the checkout have changed. A person may have built on that, so it stays. */
    unfinished_files: ofMigrations(unfinished, passedOver).flatMap(({ snapshots }) => snapshots?.changes?.files ?? []),
  };
}

/** Sorts the named migrations into those to skip and those, with no file, to take out of the ledger. */
function chooseMigrations({ project, ledger, migrations }: Queues, names: Set<string>, through: boolean) {
  const named = new Set(names);
  // A renamed file would run again if its old name were merely forgotten.
  for (const [name, oldName] of findRenames(project, ledger, migrations, migrations.pending)) {
    if (named.delete(oldName)) named.add(name);
  }
  const forgotten = migrations.missing.filter((name) => named.has(name));
  const earlier = through ? namesBefore(named, [...migrations.all, ...forgotten]) : undefined;
  const chosen = migrations.all.filter((name) => named.has(name) || (earlier?.has(name) && !ledger.has(name)));
  return { named, chosen, forgotten };
}

/** Lists the migrations' dead letters, with any that were queued again and would run despite the ledger. */
function filesToDrop(queues: Queues, named: Set<string>, chosen: string[]): QueuedFile[] {
  const { deadLetters, waiting, unfinished } = queues;
  // A cut-off run is left alone: it does not go on once its migration is in the ledger.
  const queuedAgain = waiting.filter(({ id }) => !unfinished.some((run) => run.id === id));
  return [...ofMigrations(deadLetters, [...named, ...chosen]), ...ofMigrations(queuedAgain, chosen, "migration")];
}

/**
 * A skipped migration's work must not land. In the checkout it is there already, so the steps that it queued go on.
 * Returns the runs that it cancels.
 */
function endChains({ project, waiting, unfinished }: Queues, names: string[]): string[] {
  const hasWorktree = ({ chain = "" }): boolean =>
    !!unlandedWork(project, chain) || unfinished.some((run) => run.chain === chain && run.worktree);
  const steps = ofMigrations(waiting, names, "follow-up").filter(hasWorktree);
  // A landing that has begun is carried through.
  const begun = ofMigrations(unfinished, names).filter((run) => hasWorktree(run) && !run.worktree?.landing);
  // A run that has passed can no longer be cancelled, so it is also told that nothing is left to do.
  for (const { id } of begun) tellRun(project, id, { type: "cancelled" }, { type: "finished" });
  for (const { path } of steps) removeFile(path);
  for (const { chain = "" } of [...steps, ...begun]) forgetUnlanded(project, chain);
  return begun.map(({ id }) => id);
}

/** Throws if a follow-up's chain began on another branch: dropping it may write a ledger line, which belongs there. */
function refuseOtherBranch({ project, ledger }: Queues, dropped: QueuedFile[]): void {
  for (const { origin, branch, chain } of dropped) {
    if (origin.kind !== "follow-up" || !origin.migration || ledger.has(origin.migration.name)) continue;
    const elsewhere = otherBranch(project.root, branch, undefined, `since ${chain} began`);
    if (elsewhere) throw new UserError(elsewhere);
  }
}

/** Writes the ledger and the receipts. Returns the renamed migrations, whose new names replace their old ones. */
function updateLedger({ project, ledger, migrations }: Queues, recorded: string[], forgotten: string[]) {
  const unrecorded = recorded.filter((name) => !ledger.has(name));
  const renames = findRenames(project, ledger, migrations, unrecorded);
  removeConflictMarkers(project);
  if (recorded.length > 0) giveFirstReceipts(project);
  const entries = recorded.map((name) => entryOf(project, name, renames.get(name) ?? name));
  addToLedger(project, entries);
  for (const name of recorded) forgetRetry(project, name);
  removeFromLedger(project, [...renames.values(), ...forgotten]);
  return renames;
}

/** Makes a migration's ledger entry. One that has been processed, perhaps as `oldName`, keeps its receipt. */
function entryOf(project: Project, name: string, oldName: string): LedgerEntry {
  const ledger = readLedger(project);
  const hash = sumOfFile(project, name);
  const earlier = readReceipt(project, oldName);
  if (earlier) return { name, receipt: { ...earlier, hash } };
  const hasOldSum = ledger.has(oldName) && ledger.sums.has(oldName);
  return {
    name,
    receipt: hasOldSum ? plainReceipt(project, name, "done", hash) : receiptOfSkip(project, name, hash),
  };
}

/** Drops a dead letter. Returns the migration whose chain ends with it, if one does. */
function drop(project: Project, deadLetter: QueuedFile): string | undefined {
  const { name, path, origin, chain = "", seq = 0 } = deadLetter;
  // A task's dead letter is all that keeps its agent from picking it again, so it is only put out of sight.
  if (origin.kind === "task") return void (path.startsWith(project.skipped) || moveInto(path, project.skipped, name));
  const migration = origin.kind === "follow-up" ? origin.migration : undefined;
  const isCancelled = path.startsWith(project.skipped);
  const hasSibling =
    isCancelled && listMarkdown(project.skipped).some((each) => each !== name && chainOfFile(each) === chain);
  const endsChain = origin.kind === "follow-up" && !hasSibling && !hasOpenSteps(project, chain, origin, path);
  const unlanded = endsChain && unlandedWork(project, chain);
  // Half of a migration that has been deleted, or done elsewhere, must not land.
  const isMoot = migration && (isDeleted(project, migration) || isDoneByOtherChain(project, migration.name, chain));
  const mustLand = unlanded && !isCancelled && !isMoot && !deadLetter.message.fields.has(LAND);
  const isLast =
    migration && endsChain && !mustLand && !(isMoot && unlanded) && !readLedger(project).has(migration.name);
  // The next step or the ledger line comes first: with neither it nor the dead letter, the migration would start again.
  if (mustLand) queueLanding(project, chain, seq, origin, deadLetter.branch ?? currentBranch(project.root));
  if (isLast) {
    const { name, sum } = migration;
    const skipped = { name, receipt: receiptOfSkip(project, name, sum) };
    addToLedger(project, [unlanded ? skipped : entryOfChain(project, migration, recordsOfChain(project, chain, seq))]);
  }
  dropDeadLetter(project, deadLetter);
  if (unlanded && !mustLand) forgetUnlanded(project, chain);
  return isLast ? migration.name : undefined;
}

/** One that has only been renamed is still wanted. */
function isDeleted(project: Project, { name, sum }: MigrationRef): boolean {
  const { pending } = listMigrations(project, readLedger(project));
  return !sumOfFile(project, name) && pending.every((each) => sumOfFile(project, each) !== sum);
}

/** The migrations that run before the last of those named. */
function namesBefore(named: Set<string>, names: string[]): Set<string> {
  if (named.size === 0) {
    throw usageError("--through needs a migration, not a dead letter", "Name the migration, or leave the flag out.");
  }
  const last = sortByBytes(names).findLastIndex((name) => named.has(name));
  return new Set(names.slice(0, last));
}
