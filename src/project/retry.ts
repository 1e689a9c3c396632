import { existsSync } from "node:fs";
import { UserError } from "../os/user-error.ts";
import { moveInto } from "../os/writes.ts";
import { findRenames } from "./drift.ts";
import { type DeadLetter, listDeadLetters, ORIGIN } from "./inbox.ts";
import { listRunners } from "./journal.ts";
import { type Project, stemOf } from "./layout.ts";
import { readLedger, removeFromLedger, withLedgerLock } from "./ledger.ts";
import { listUnfinishedRuns, refuseIfRunning } from "./migration-runs.ts";
import { listMigrations } from "./migrations.ts";
import { readPause, savePause } from "./pause.ts";
import { runFolder } from "./runs.ts";
import { listSkippedTasks } from "./skipped-tasks.ts";
import { findTargets, lettersBy, type Target } from "./targets.ts";

export interface Retried {
  /** Dead letters that are back in the inbox. */
  queued: string[];
  /** Migrations that the next `process` will run. */
  pending: string[];
  /** Runs whose saved wait is over. */
  woken: string[];
}

/**
 * With no words, every dead letter is queued, but no skipped task. The letters whose paths are `obsolete` are left out.
 * Nothing changes unless every word is understood.
 */
export function retry(project: Project, words: string[], now: string, obsolete: Set<string>): Retried {
  return withLedgerLock(project, () => {
    const ledger = readLedger(project);
    const queue = listMigrations(project, ledger);
    const letters = listDeadLetters(project).filter(({ path }) => !obsolete.has(path));
    const woken = words.filter((word) => isWaiting(project, word));
    const others = words.filter((word) => !woken.includes(word));
    const targets: Target[] =
      words.length === 0 ? [{ letters }] : findTargets(others, queue, [...letters, ...listSkippedTasks(project)]);
    const toQueue = new Set<DeadLetter>(targets.flatMap((target) => target.letters ?? []));
    const pending = new Set<string>();
    const [byOrigin, byMigration] = [lettersBy(ORIGIN, letters), lettersBy("migration", letters)];
    for (const migration of new Set(targets.flatMap((target) => target.migration ?? []))) {
      // A migration whose chain died is taken up at that step, not from the start.
      const steps = byOrigin.get(migration) ?? [];
      const own = ledger.names.has(migration) ? [] : (byMigration.get(migration) ?? []);
      for (const letter of [...steps, ...own]) toQueue.add(letter);
      if (steps.length > 0) continue;
      if (queue.missing.includes(migration)) throw fileIsGone(migration);
      pending.add(migration);
    }
    // A migration that has begun again keeps its letter until it succeeds. Queued as well, it could run twice.
    const unfinished = listUnfinishedRuns(project);
    for (const { migration } of unfinished.filter((run) => !ledger.names.has(run.migration))) {
      for (const letter of byMigration.get(migration) ?? []) if (toQueue.delete(letter)) pending.add(migration);
    }
    if (words.length > 0) refuseIfRunning(unfinished, [...pending]);

    const processed = [...pending].filter((name) => ledger.names.has(name));
    const unprocessed = [...pending].filter((name) => !ledger.names.has(name));
    const reopened = [...processed, ...findRenames(project, ledger, queue, unprocessed).values()];
    if (reopened.length > 0) removeFromLedger(project, reopened);
    for (const id of woken) endWait(runFolder(project, id), now);
    const queued = [...toQueue].map((letter) => stemOf(moveInto(letter.path, project.inbox, letter.name)));
    return { queued, pending: [...pending], woken };
  });
}

function fileIsGone(migration: string): UserError {
  const next = "Restore the file. If it was renamed, retry it by its new name.";
  return new UserError({ cause: `${migration} cannot run again: its file is gone`, next });
}

function isWaiting(project: Project, id: string): boolean {
  if (id.includes("/") || !existsSync(`${project.inbox}/${id}.md`) || !readPause(runFolder(project, id))) return false;
  const holder = listRunners(project).find(({ live, run }) => live && run?.id === id);
  if (holder) {
    throw new UserError({
      cause: `${id} is waiting in a decree that is running now`,
      next: `Stop that one (pid ${holder.pid}) first.`,
    });
  }
  return true;
}

/** The session is kept, so that the AI still resumes it. */
function endWait(runDir: string, now: string): void {
  const pause = readPause(runDir);
  if (pause) savePause(runDir, { ...pause, until: now, branch: undefined });
}
