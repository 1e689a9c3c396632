import { didYouMean, shellWord, someOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { type Project, stemOf } from "../project/layout.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { listMigrations, matchMigrations } from "../project/migrations/migrations.ts";
import { sameTask } from "../project/queue/inbox.ts";
import { listUnfinished, type UnfinishedRun } from "../runs/journal.ts";
import { migrationOf, type Origin } from "../runs/origin.ts";
import { listDeadLetters, listQueued, type QueuedFile } from "../runs/queue.ts";
import { readAssignee } from "../sources/backlog/assignee.ts";
import { requireBoard } from "../sources/backlog/board.ts";
import { listClaims, wasEditedSince } from "../sources/backlog/claims.ts";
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

/**
 * Resolves the words to `named` migrations and `chosen` dead letters, or throws. A whole name wins over the start of
 * one: a dead letter's, a migration's (or its number), then a chain's, a task's or a cron job's. A migration that has a
 * file wins over a missing one.
 */
export function findTargets(queues: Queues, words: string[]): { named: Set<string>; chosen: QueuedFile[] } {
  const { all, missing } = queues.migrations;
  const deadLetters = [...queues.deadLetters, ...listQueued(queues.project, queues.project.skipped)];
  const byStem = Map.groupBy(deadLetters, ({ name }) => stemOf(name));
  const found = words.flatMap<string | QueuedFile>((word) => {
    const stem = stemOf(word.split("/").at(-1) ?? "");
    const [present, gone] = [matchMigrations(all, word), matchMigrations(missing, word)];
    const isWhole = (name: string): boolean => /^\d+$/.test(stem) || stemOf(name).toLowerCase() === stem.toLowerCase();
    const target =
      byStem.get(stem) ??
      onlyMatch(word, present.filter(isWhole)) ??
      onlyMatch(word, gone.filter(isWhole)) ??
      findByOrigin(word, stem, deadLetters) ??
      onlyMatch(word, present) ??
      findByPartOfName(word, stem, deadLetters) ??
      onlyMatch(word, gone);
    if (target) return target;
    const known = [...all, ...missing, ...byStem.keys()].map(stemOf);
    // Short names are all near each other, and a wrong guess here would skip real work.
    const guess = didYouMean(stem, known, Math.min(3, Math.floor(stem.length / 3)));
    const next = guess ?? "Run `decree status` to see the migrations and dead letters.";
    throw new UserError({ cause: `no migration or dead letter matches '${word}'`, next });
  });
  const named = new Set(found.filter((target) => typeof target === "string"));
  return { named, chosen: found.filter((target) => typeof target !== "string") };
}

/** Returns the one name that a word matches, if any. Several matches are an error. */
function onlyMatch(word: string, names: string[]): string | undefined {
  if (names.length <= 1) return names[0];
  const next = `Name one in full, such as ${shellWord(names[0] ?? "")}.`;
  throw new UserError({ cause: `'${word}' matches ${someOf(names)}`, next });
}

function findByOrigin(word: string, stem: string, deadLetters: QueuedFile[]): QueuedFile[] | undefined {
  const found = deadLetters.filter(
    ({ chain, origin }) =>
      chain === stem ||
      (origin.kind === "cron" && origin.name === stem.replace(/^cron:/, "")) ||
      (origin.kind === "task" && sameTask(origin.task, word)),
  );
  return found.length > 0 ? found : undefined;
}

function findByPartOfName(word: string, stem: string, deadLetters: QueuedFile[]): QueuedFile[] | undefined {
  if (stem === "") return undefined;
  // A file that was dropped into the inbox is still known by the name that it came with.
  const found = deadLetters.filter(({ name }) => name.startsWith(stem) || name.endsWith(`-${stem}-0.md`));
  const names = found.map(({ name }) => stemOf(name));
  return onlyMatch(word, names) === undefined ? undefined : found;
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

/** Lists the tasks edited since they were given up. Each one's dead letter, at `path`, no longer counts. */
export function listEditedTasks(project: Project, folder: string) {
  const claims = listClaims(project, folder);
  const tasks = claims.length > 0 ? orProblem(() => taskReader()(requireBoard(project.root))).value : undefined;
  if (!tasks) return [];
  return claims
    .filter((claim) => wasEditedSince(claim, tasks))
    .map(({ agent, task, key, path }) => {
      const assignee = orProblem(() => readAssignee(project, agent, tasks.board)).value;
      return { task, path, finished: tasks.byKey.get(key)?.some((each) => assignee?.hasFinished(each)) ?? false };
    });
}
