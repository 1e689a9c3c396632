import { otherBranch } from "../../ai/wait.ts";
import { sortByBytes } from "../../os/files.ts";
import { printable, shellWord, someOf } from "../../os/text.ts";
import { EXIT, UserError, usageError } from "../../os/user-error.ts";
import { moveInto } from "../../os/writes.ts";
import { type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import {
  addToLedger,
  type Ledger,
  type LedgerEntry,
  readLedger,
  removeConflictMarkers,
  removeFromLedger,
} from "../../project/migrations/ledger.ts";
import { listMigrations, sumOfFile } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { dropDeadLetter, entryOfChain, hasOpenSteps, plainReceipt, recordsOfChain } from "../../runs/chain.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { listDeadLetters, listQueued, type QueuedFile } from "../../runs/queue.ts";
import { findRenames } from "../../sources/migrations/drift.ts";
import { giveFirstReceipts } from "../../sources/migrations/source.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { findTargets, listEditedTasks, ofMigrations, refuseIfRunning } from "../targets.ts";
import { printJson, printProblem } from "../terminal.ts";

export function run({ args, json, has }: Invocation): number {
  const project = projectToWorkIn();
  const result = skip(project, args, has("through"));
  if (result.tasks.length > 0) result.tasks = stillPassedOver(project, result.tasks);
  const accepted = new Set(result.accepted);
  const lines = [
    ...result.recorded.map((name) => recordedLine(name, accepted.has(name), result.renamed[name])),
    ...result.forgotten.map((name) => `Took ${name} out of the ledger. If its file comes back, it will run again.`),
    ...droppedLines(result.dropped),
    ...result.ended.map((name) => `That ends the chain of ${name}, which is now processed.`),
    ...result.tasks.map(
      (id) => `Its agent passes over ${id} until you edit the task or run \`decree retry ${shellWord(id)}\`.`,
    ),
  ];
  if (json) printJson(result);
  else if (lines.length > 0) console.log(printable(lines.join("\n")));
  return EXIT.ok;
}

/** Warns of the others. */
function stillPassedOver(project: Project, tasks: string[]): string[] {
  const edited = listEditedTasks(project, project.skipped).filter(({ task }) => tasks.includes(task));
  for (const { task } of edited.filter(({ finished }) => !finished)) {
    const cause = `${task} has been edited since it was given up, so its agent no longer passes over it`;
    printProblem("warning", { cause, next: "To keep the agent from it, reassign or archive it." });
  }
  return tasks.filter((id) => !edited.some(({ task }) => task === id));
}

function recordedLine(name: string, accepted: boolean, oldName: string | undefined): string {
  if (accepted) return `Accepted ${name} as it is now; it stays processed.`;
  return `Recorded ${name} as processed${oldName ? ` in place of ${oldName}` : ""}, without running it.`;
}

function droppedLines(names: string[]): string[] {
  if (names.length > 10) return [`Dropped ${names.length} dead letters: ${someOf(names, 3)}.`];
  return names.map((name) => `Dropped the dead letter ${name}.`);
}

interface Skipped {
  /** Migrations that are now recorded as processed, as they are. */
  recorded: string[];
  /** Those of them that were processed already, and whose present text now counts. */
  accepted: string[];
  /** Those that took the place of a missing one, each with its old name. */
  renamed: Record<string, string>;
  /** Processed migrations whose files are gone, and that the ledger no longer lists. */
  forgotten: string[];
  /** Tasks that their agents now pass over. */
  tasks: string[];
  /** Dead letters that are gone. Their runs keep a copy of the message. */
  dropped: string[];
  /** Migrations that are now processed because nothing else was left of their chains. */
  ended: string[];
}

/** Nothing changes unless every word is understood. */
export function skip(project: Project, words: string[], through: boolean): Skipped {
  return withQueueLock(project, () => {
    const ledger = readLedger(project);
    const queue = listMigrations(project, ledger);
    const letters = listDeadLetters(project);
    const targets = findTargets(words, queue, [...letters, ...listQueued(project, project.skipped)]);
    const named = new Set(targets.flatMap((target) => target.migration ?? []));
    // A renamed file would run again if its old name were merely forgotten.
    for (const [name, oldName] of findRenames(project, ledger, queue, queue.pending)) {
      if (named.delete(oldName)) named.add(name);
    }
    const forgotten = queue.missing.filter((name) => named.has(name));
    const earlier = through ? namesBefore(named, [...queue.all, ...forgotten]) : undefined;
    const recorded = queue.all.filter((name) => named.has(name) || (earlier?.has(name) && !ledger.has(name)));
    const unfinished = listUnfinished(project);
    refuseIfRunning(ofMigrations(unfinished, recorded));
    // A dead letter that was queued again would run even once its migration is in the ledger. A cut-off run would not.
    const queuedAgain = ofMigrations(
      listQueued(project, project.inbox, (name) => /^D\d/.test(name)),
      recorded,
      "migration",
    );
    const dropped = new Set([
      ...targets.flatMap((target) => target.letters ?? []),
      ...ofMigrations(letters, [...named, ...recorded]),
      ...queuedAgain.filter(({ id }) => !unfinished.some((run) => run.id === id)),
    ]);
    const steps = [...dropped].filter(
      ({ origin }) => origin.kind === "follow-up" && origin.migration && !ledger.has(origin.migration.name),
    );
    // Dropping a chain's last step writes a ledger line, which belongs on the chain's own branch.
    const elsewhere = steps
      .map(({ branch, chain }) => otherBranch(project.root, branch, undefined, `since ${chain} began`))
      .find(Boolean);
    if (elsewhere) throw new UserError(elsewhere);

    const accepted = recorded.filter(ledger.has);
    const renames = findRenames(
      project,
      ledger,
      queue,
      recorded.filter((name) => !ledger.has(name)),
    );
    removeConflictMarkers(project);
    if (recorded.length > 0) giveFirstReceipts(project);
    addToLedger(
      project,
      recorded.map((name) => entryOf(project, readLedger(project), name, renames.get(name) ?? name)),
    );
    // After a rename, the new name takes the old one's place.
    removeFromLedger(project, [...renames.values(), ...forgotten]);
    const tasks = [...dropped].flatMap(({ origin }) => (origin.kind === "task" ? origin.task : []));
    const ended = [...dropped].flatMap((letter) => drop(project, letter) ?? []);
    const names = [...dropped].filter(({ path }) => !path.startsWith(project.skipped)).map(({ name }) => stemOf(name));
    return {
      recorded,
      accepted,
      renamed: Object.fromEntries(renames),
      forgotten,
      tasks: [...new Set(tasks)],
      dropped: names,
      ended,
    };
  });
}

/** A migration that is processed under `oldName` keeps its receipt, with the hash of its present text. */
function entryOf(project: Project, ledger: Ledger, name: string, oldName: string): LedgerEntry {
  const hash = sumOfFile(project, name);
  const earlier = ledger.has(oldName) ? readReceipt(project, oldName) : undefined;
  const outcome = ledger.has(oldName) && ledger.sums.has(oldName) ? "done" : "skipped";
  return { name, receipt: earlier ? { ...earlier, hash } : plainReceipt(project, name, outcome, hash) };
}

/** Returns the migration whose chain has ended with this letter, if one has. */
function drop(project: Project, letter: QueuedFile): string | undefined {
  const { name, path, origin, chain = "", seq = 0 } = letter;
  // A task's dead letter is all that keeps its agent from picking it again, so it is only put out of sight.
  if (origin.kind === "task") return void (path.startsWith(project.skipped) || moveInto(path, project.skipped, name));
  const migration = origin.kind === "follow-up" ? origin.migration : undefined;
  const isLast = migration && !readLedger(project).has(migration.name) && !hasOpenSteps(project, chain, path);
  // The line first: with neither it nor the letter, the migration would run again from its start.
  if (isLast) addToLedger(project, [entryOfChain(project, migration, recordsOfChain(project, chain, seq))]);
  dropDeadLetter(project, letter);
  return isLast ? migration.name : undefined;
}

/** The migrations that run before the last of those named. */
function namesBefore(named: Set<string>, names: string[]): Set<string> {
  if (named.size === 0) {
    throw usageError("--through needs a migration, not a dead letter", "Name the migration, or leave the flag out.");
  }
  const last = sortByBytes(names).findLastIndex((name) => named.has(name));
  return new Set(names.slice(0, last));
}
