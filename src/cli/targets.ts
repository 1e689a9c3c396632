import { didYouMean, shellWord, someOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { type Project, stemOf } from "../project/layout.ts";
import { type MigrationQueue, matchMigrations } from "../project/migrations/migrations.ts";
import { sameTask } from "../project/queue/ids.ts";
import type { UnfinishedRun } from "../runs/journal.ts";
import { migrationOf, type Origin } from "../runs/origin.ts";
import type { QueuedFile } from "../runs/queue.ts";
import { requireBoard } from "../sources/backlog/board.ts";
import { listClaims } from "../sources/backlog/claims.ts";
import { wasEditedSince } from "../sources/backlog/give-up.ts";
import { taskReader } from "../sources/backlog/tasks.ts";
import { readWorker } from "../sources/backlog/worker.ts";

/** What a word given to `retry` or `skip` stands for. */
export type Target = { migration: string; letters?: undefined } | { migration?: undefined; letters: QueuedFile[] };

/**
 * A whole name comes before the start of one: a dead letter's, a migration's (or its number), then a chain's, a task's
 * or a cron job's. A migration that has a file comes before a missing one.
 */
export function findTargets(words: string[], { all, missing }: MigrationQueue, letters: QueuedFile[]): Target[] {
  const byStem = Map.groupBy(letters, ({ name }) => stemOf(name));
  return words.map((word) => {
    const stem = stemOf(word.split("/").at(-1) ?? "");
    const [present, gone] = [matchMigrations(all, word), matchMigrations(missing, word)];
    const isWhole = (name: string): boolean => /^\d+$/.test(stem) || stemOf(name).toLowerCase() === stem.toLowerCase();
    const target =
      ofLetters(byStem.get(stem) ?? []) ??
      ofMigration(word, present.filter(isWhole)) ??
      ofMigration(word, gone.filter(isWhole)) ??
      ofLetters(relatedLetters(word, stem, letters)) ??
      ofMigration(word, present) ??
      ofLetters(letterStartingSo(word, stem, letters)) ??
      ofMigration(word, gone);
    if (target) return target;
    const known = [...all, ...missing, ...byStem.keys()].map(stemOf);
    // Short names are all near each other, and a wrong guess here would skip real work.
    const guess = didYouMean(stem, known, Math.min(3, Math.floor(stem.length / 3)));
    const next = guess ?? "Run `decree status` to see the migrations and dead letters.";
    throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
  });
}

function ofMigration(word: string, named: string[]): Target | undefined {
  if (named.length > 1) throw ambiguous(word, named);
  return named[0] === undefined ? undefined : { migration: named[0] };
}

function ofLetters(letters: QueuedFile[]): Target | undefined {
  return letters.length > 0 ? { letters } : undefined;
}

function relatedLetters(word: string, stem: string, letters: QueuedFile[]): QueuedFile[] {
  return letters.filter(
    ({ chain, origin }) =>
      chain === stem ||
      (origin.kind === "cron" && origin.name === stem.replace(/^cron:/, "")) ||
      (origin.kind === "task" && sameTask(origin.task, word)),
  );
}

function letterStartingSo(word: string, stem: string, letters: QueuedFile[]): QueuedFile[] {
  // A file that was dropped into the inbox is still known by the name that it came with.
  const partial = letters.filter(
    ({ name }) => stem !== "" && (name.startsWith(stem) || name.endsWith(`-${stem}-0.md`)),
  );
  if (partial.length > 1) {
    throw ambiguous(
      word,
      partial.map(({ name }) => stemOf(name)),
    );
  }
  return partial;
}

/** Those that are these migrations' own runs, or later steps of their chains. */
export function ofMigrations<T extends { origin: Origin }>(
  items: T[],
  names: Iterable<string>,
  kind?: Origin["kind"],
): T[] {
  const wanted = new Set<string | undefined>(names);
  return items.filter(({ origin }) => (kind ?? origin.kind) === origin.kind && wanted.has(migrationOf(origin)?.name));
}

/** `retry` and `skip` never disturb a run. */
export function refuseIfRunning(runs: UnfinishedRun[]): void {
  const running = runs.find(({ live }) => live);
  if (!running) return;
  const cause = `${migrationOf(running.origin)?.name ?? running.id} is running now`;
  throw new UserError({ cause, next: `Let it finish, or stop decree (pid ${running.holder.pid}) first.` });
}

function ambiguous(word: string, matches: string[]): UserError {
  return new UserError({
    cause: `'${word}' matches ${someOf(matches)}`,
    next: `Name one in full, such as ${shellWord(matches[0] ?? "")}.`,
  });
}

interface EditedTask {
  task: string;
  /** Its letter's. */
  path: string;
  finished: boolean;
}

/** The tasks edited since they were given up. Their letters no longer count, but stay until their agent next runs. */
export function listEditedTasks(project: Project, folder: string): EditedTask[] {
  const letters = listClaims(project, folder);
  const tasks = letters.length > 0 ? orProblem(() => taskReader()(requireBoard(project.root))).value : undefined;
  if (!tasks) return [];
  return letters
    .filter((letter) => wasEditedSince(letter, tasks))
    .map(({ agent, task, key, path }) => {
      const worker = orProblem(() => readWorker(project, agent, tasks.board)).value;
      return { task, path, finished: tasks.byKey.get(key)?.some((each) => worker?.hasFinished(each)) ?? false };
    });
}
