import { existsSync } from "node:fs";
import { sortByBytes } from "../os/files.ts";
import { usageError } from "../os/user-error.ts";
import { moveInto } from "../os/writes.ts";
import { findRenames, sumOfFile } from "./drift.ts";
import { dropDeadLetter } from "./drop-letter.ts";
import { type DeadLetter, letterField, letterTask, listDeadLetters, ORIGIN, readLetter } from "./inbox.ts";
import { type Project, stemOf } from "./layout.ts";
import {
  addToLedger,
  readLedger,
  removeConflictMarkers,
  removeFromLedger,
  removeSums,
  withLedgerLock,
} from "./ledger.ts";
import { listUnfinishedRuns, refuseIfRunning } from "./migration-runs.ts";
import { listMigrations } from "./migrations.ts";
import { readProgress } from "./run-record.ts";
import { runReporter } from "./run-state.ts";
import { runFolder } from "./runs.ts";
import { listSkippedTasks, skipTask } from "./skipped-tasks.ts";
import { findTargets, lettersBy } from "./targets.ts";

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
}

/** Nothing changes unless every word is understood. */
export function skip(project: Project, words: string[], through: boolean): Skipped {
  return withLedgerLock(project, () => {
    const ledger = readLedger(project);
    const queue = listMigrations(project, ledger);
    const letters = listDeadLetters(project);
    const targets = findTargets(words, queue, [...letters, ...listSkippedTasks(project)]);
    const named = new Set(targets.flatMap((target) => target.migration ?? []));
    // A renamed file would run again if its old name were merely forgotten.
    for (const [name, oldName] of findRenames(project, ledger, queue, queue.pending)) {
      if (named.delete(oldName)) named.add(name);
    }
    const forgotten = queue.missing.filter((name) => named.has(name));
    const earlier = through ? namesBefore(named, [...queue.all, ...forgotten]) : undefined;
    const recorded = queue.all.filter((name) => named.has(name) || (earlier?.has(name) && !ledger.names.has(name)));
    const unfinished = recorded.length > 0 ? listUnfinishedRuns(project) : [];
    refuseIfRunning(unfinished, recorded);

    const isRecorded = new Set(recorded);
    letters.push(
      ...unfinished
        .filter(({ migration }) => isRecorded.has(migration))
        .flatMap(({ id }) => takeBack(project, id) ?? []),
    );

    const entries = recorded.map((name) => ({ name, sum: sumOfFile(project, name) }));
    const accepted = recorded.filter((name) => ledger.names.has(name));
    const added = recorded.filter((name) => !ledger.names.has(name));
    const renames = findRenames(project, ledger, queue, added);
    removeConflictMarkers(project);
    removeSums(project, recorded);
    for (const name of recorded) ledger.sums.delete(name);
    addToLedger(project, ledger, entries);
    // After a rename, the new name takes the old one's place.
    const gone = [...renames.values(), ...forgotten];
    if (gone.length > 0) removeFromLedger(project, gone);

    const byOrigin = lettersBy(ORIGIN, letters);
    const dropped = new Set<DeadLetter>([
      ...targets.flatMap((target) => target.letters ?? byOrigin.get(target.migration) ?? []),
      ...letters.filter((letter) => isRecorded.has(letterField(letter, "migration") ?? "")),
    ]);
    const report = runReporter(project);
    const tasks = new Set<string>();
    for (const letter of dropped) {
      const task = letterTask(letter);
      if (task) {
        skipTask(project, letter);
        tasks.add(task);
      } else {
        dropDeadLetter(project, letter, report);
      }
    }
    return {
      recorded,
      accepted,
      renamed: Object.fromEntries(renames),
      forgotten,
      tasks: [...tasks],
      dropped: letters.filter((letter) => dropped.has(letter)).map(({ name }) => stemOf(name)),
    };
  });
}

/** A dead letter that was queued again would run even once its migration is in the ledger. A cut-off run would not. */
function takeBack(project: Project, id: string): DeadLetter | undefined {
  const queued = `${project.inbox}/${id}.md`;
  if (!existsSync(queued) || readProgress(runFolder(project, id))?.migration_sum) return undefined;
  return readLetter(project, project.dead, moveInto(queued, project.dead, `${id}.md`));
}

/** The migrations that run before the last of those named. */
function namesBefore(named: Set<string>, names: string[]): Set<string> {
  if (named.size === 0) {
    throw usageError("--through needs a migration, not a dead letter", "Name the migration, or leave the flag out.");
  }
  const last = sortByBytes(names).findLastIndex((name) => named.has(name));
  return new Set(names.slice(0, last));
}
