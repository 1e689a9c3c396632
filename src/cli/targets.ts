import { didYouMean, shellWord, someOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { type Project, stemOf } from "../project/layout.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { listMigrations, matchMigrations } from "../project/migrations/migrations.ts";
import { chainNameOf, sameTask } from "../project/queue/inbox.ts";
import type { Happening } from "../runs/entries.ts";
import { joinJournal, journalFile, listUnfinished, type UnfinishedRun } from "../runs/journal.ts";
import { migrationOf, type Origin } from "../runs/origin.ts";
import { listDeadLetters, listQueued, type QueuedFile } from "../runs/queue.ts";
import { readAssignee } from "../sources/backlog/assignee.ts";
import { requireBoard } from "../sources/backlog/board.ts";
import { hasLeftSince, listClaims, wasEditedSince } from "../sources/backlog/claims.ts";
import { taskReader } from "../sources/backlog/tasks.ts";

export type Queues = ReturnType<typeof readQueues>;

/** Reads all that `retry` and `skip` act on. The caller holds the queue lock. */
export function readQueues(project: Project) {
  const ledger = readLedger(project);
  return {
    project,
    ledger,
    migrations: listMigrations(project, ledger),
    deadLetters: listDeadLetters(project),
    unfinished: listUnfinished(project),
    /** The inbox's files that are named by a run's or a chain's id, such as follow-ups and retried dead letters. */
    waiting: listQueued(project, project.inbox, (name) => /^D\d/.test(name)),
  };
}

/** Resolves the words to `named` migrations and `chosen` dead letters, or throws. */
export function findTargets(queues: Queues, words: string[]): { named: Set<string>; chosen: QueuedFile[] } {
  const { all, missing } = queues.migrations;
  const deadLetters = [...queues.deadLetters, ...listQueued(queues.project, queues.project.skipped)];
  const find = targetFinder(deadLetters, all, missing);
  const found = words.flatMap<string | QueuedFile>((word) => {
    const target = find(word);
    if (target) return target;
    const [stem, known] = [stemIn(word), [...all, ...missing, ...deadLetters.map(({ name }) => name)].map(stemOf)];
    // Short names are all near each other, and a wrong guess here would skip real work.
    const guess = didYouMean(stem, known, Math.min(3, Math.floor(stem.length / 3)));
    const next = guess ?? "Run `decree status` to see the migrations and dead letters.";
    throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
  });
  const named = new Set(found.filter((target) => typeof target === "string"));
  return { named, chosen: found.filter((target) => typeof target !== "string") };
}

/** A message's file, as far as a word can name it. */
export type NamedFile = Pick<QueuedFile, "name" | "chain" | "origin">;

/**
 * Gives the function that finds the migration or the files that a word stands for. A whole name wins over the start of
 * one: a file's, a migration's (or its number), then a chain's, a task's or a cron job's. A migration that has a file
 * wins over a `missing` one.
 */
export function targetFinder<T extends NamedFile>(
  files: T[],
  migrations: readonly string[],
  missing: string[] = [],
): (word: string) => string | T[] | undefined {
  const byStem = Map.groupBy(files, ({ name }) => stemOf(name));
  return (word) => {
    const stem = stemIn(word);
    const [present, gone] = [matchMigrations(migrations, word), matchMigrations(missing, word)];
    const isWhole = (name: string): boolean => /^\d+$/.test(stem) || stemOf(name).toLowerCase() === stem.toLowerCase();
    return (
      byStem.get(stem) ??
      onlyMatch(word, present.filter(isWhole)) ??
      onlyMatch(word, gone.filter(isWhole)) ??
      findByOrigin(word, files) ??
      onlyMatch(word, present) ??
      findByPartOfName(word, files) ??
      onlyMatch(word, gone)
    );
  };
}

/** A word may be a file's path, as a shell completes it. */
const stemIn = (word: string): string => stemOf(word.split("/").at(-1) ?? "");

/** Returns the one name that a word matches, if any. Several matches are an error. */
export function onlyMatch(word: string, names: string[]): string | undefined {
  if (names.length <= 1) return names[0];
  const next = `Name one in full, such as ${shellWord(names[0] ?? "")}.`;
  throw new UserError({ cause: `'${word}' matches ${someOf(names)}`, next });
}

export const chainsOf = (files: NamedFile[]): string[] => [
  ...new Set(files.map(({ name, chain }) => chain ?? stemOf(name))),
];

function findByOrigin<T extends NamedFile>(word: string, files: T[]): T[] | undefined {
  const stem = stemIn(word);
  const found = files.filter(
    ({ chain, origin }) =>
      chain === stem ||
      (origin.kind === "cron" && stemOf(origin.name) === stem.replace(/^cron:/, "")) ||
      (origin.kind === "task" && sameTask(origin.task, word)),
  );
  return found.length > 0 ? found : undefined;
}

function findByPartOfName<T extends NamedFile>(word: string, files: T[]): T[] | undefined {
  const stem = stemIn(word);
  if (stem === "") return undefined;
  // A message is known by the same short name before it has an id and after.
  const found = files.filter(
    ({ name }) => name.startsWith(stem) || name.endsWith(`-${stem}-0.md`) || chainNameOf(name) === stem,
  );
  return onlyMatch(word, chainsOf(found)) === undefined ? undefined : found;
}

/** Keeps the items that are these migrations' own runs or their follow-ups; with `kind`, only one of the two. */
export function ofMigrations<T extends { origin: Origin }>(
  items: T[],
  names: Iterable<string>,
  kind?: Origin["kind"],
): T[] {
  const wanted = new Set<string | undefined>(names);
  return items.filter(({ origin }) => (kind ?? origin.kind) === origin.kind && wanted.has(migrationOf(origin)?.name));
}

/** Throws if one of the runs is live, since `retry` and `skip` never disturb a run. */
export function refuseIfRunning(runs: UnfinishedRun[]): void {
  const running = runs.find(({ live }) => live);
  if (!running) return;
  const cause = `${migrationOf(running.origin)?.name ?? running.id} is running now`;
  throw new UserError({ cause, next: `Let it finish, or stop decree (pid ${running.holder.pid}) first.` });
}

/** Throws if an undo may yet land. It would write its receipt over whatever had happened to its migration meanwhile. */
export function refuseDuringUndo({ unfinished }: Queues): void {
  const undo = unfinished.find(
    ({ holder, live, worktree }) => holder.command === "undo" && (live || worktree?.landing),
  );
  if (!undo) return;
  const next = undo.live ? "Let it finish first." : "Let `decree process` finish it first.";
  throw new UserError({ cause: `the ledger cannot be changed while the run ${undo.id} is unfinished`, next });
}

/** Adds to the journal of a run that this process does not hold. */
export function tellRun(project: Project, id: string, ...happenings: Happening[]): void {
  using journal = joinJournal(journalFile(project, id));
  journal?.append(...happenings);
}

/** Lists the tasks edited or archived since they were given up. Each one's dead letter, at `path`, no longer counts. */
export function listEditedTasks(project: Project, folder: string) {
  const claims = listClaims(project, folder);
  const tasks = claims.length > 0 ? orProblem(() => taskReader()(requireBoard(project.root))).value : undefined;
  if (!tasks) return [];
  return claims
    .filter((claim) => wasEditedSince(claim, tasks) || hasLeftSince(claim, tasks))
    .map(({ agent, task, key, path }) => {
      const assignee = orProblem(() => readAssignee(project, agent, tasks.board)).value;
      return { task, path, finished: tasks.byKey.get(key)?.some((each) => assignee?.hasFinished(each)) ?? true };
    });
}
