import { relative } from "node:path";
import { shellWord } from "../../os/text.ts";
import { describeOnOneLine } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { readUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import type { Assignee } from "./assignee.ts";
import { type Board, plainName } from "./board.ts";
import { type Claim, type GivenUp, listClaims, listGivenUp, listSharers, wasEditedSince } from "./claims.ts";
import { dependenciesOf } from "./dependencies.ts";
import { isAgentRunning } from "./roster.ts";
import type { Task, Tasks } from "./tasks.ts";

/** An unfinished run, whose task may have left the board, or a task to begin. */
export type Candidate = { id: string; title: string; run?: UnfinishedRun } & (
  | { claim: Claim; task?: Task }
  | { claim?: undefined; task: Task }
);

export interface TaskSelection {
  /** In run order. */
  ready: Candidate[];
  skipped: { id: string; reason: string }[];
  /** How many of its tasks are open, ready or not. */
  left: number;
  givenUp: GivenUp[];
  /** The claims that any agent's worker has in hand. */
  running: Claim[];
}

/**
 * What an agent would work on now, and why not the rest of its tasks. Changes nothing. A caller that asks for many
 * agents can have them share one `readClaims`.
 */
export function select(project: Project, assignee: Assignee, tasks: Tasks, readClaims = listClaims): TaskSelection {
  const { name } = assignee.agent;
  // Read the dead letters before the inbox, so that one that `retry` is moving is seen in one of the two.
  const givenUp = listGivenUp(project, name, readClaims);
  const sharers = listSharers(project, tasks.board);
  const letters = [...givenUp, ...sharers.flatMap((other) => listGivenUp(other, name, readClaims))];
  const claimsIn = (home: Project) =>
    readClaims(home, home.inbox).map((claim) => ({ ...claim, home, run: readUnfinished(home, claim.id ?? "") }));
  const claims = [project, ...sharers].flatMap(claimsIn);
  const claimOf = new Map(claims.map((claim) => [claim.key, claim]));
  const letterOf = new Map(letters.filter((each) => !wasEditedSince(each, tasks)).map((each) => [each.key, each]));
  const { isOpen, waitsFor, whyNotReady } = dependenciesOf(tasks, claimOf);

  const whyNot = (task: Task): string | undefined => {
    const namesakes = tasks.byKey.get(task.key) ?? [];
    if (namesakes.length > 1) {
      return `more than one file has this id: ${namesakes.map(({ path }) => relative(tasks.board.root, path)).join(", ")}`;
    }
    if (assignee.hasFinished(task)) return `its status, ${task.status}, has reached done_status`;
    const claim = claimOf.get(task.key);
    if (claim)
      return claim.home === project ? claimedBy(project, claim) : `claimed by ${claim.agent} in ${claim.home.root}`;
    const letter = letterOf.get(task.key);
    if (letter) return `${letter.skipped ? "skipped" : "given up"}; edit the task, or run \`decree retry ${task.id}\``;
    return whyNotReady(task);
  };

  const unfinished = claims.filter((claim) => claim.agent === name && claim.home === project);
  const ready = unfinished.flatMap((claim): Candidate[] => {
    const task = tasks.byKey.get(claim.key)?.[0];
    return claim.run?.live ? [] : [{ id: claim.task, title: task?.title ?? "", claim, task, run: claim.run }];
  });
  const begun = new Set(unfinished.map(({ key }) => key));
  const own = [...tasks.byKey.values()]
    .flat()
    .filter((task) => assignee.mayTake(task) && isOpen(task) && !begun.has(task.key));
  const open = own.filter((task) => !assignee.hasFinished(task));
  const skipped: TaskSelection["skipped"] = [];
  for (const task of new Set([...inRunOrder(tasks.board, open, waitsFor), ...own])) {
    const reason = whyNot(task);
    if (reason) skipped.push({ id: task.id, reason });
    else ready.push({ id: task.id, title: task.title, task });
  }
  for (const { id, problem } of tasks.unreadable) {
    skipped.push({ id, reason: `cannot be read: ${describeOnOneLine(problem)}` });
  }
  const running = claims.filter(({ run }) => run?.live);
  return { ready, skipped, left: open.length + unfinished.length, givenUp, running };
}

function claimedBy(project: Project, { agent }: Claim): string {
  if (isAgentRunning(project, agent)) return `claimed by ${agent}`;
  return `claimed by ${agent}, whose run is unfinished; \`decree agent ${shellWord(agent)} --once\` finishes it`;
}

/**
 * In Progress first, then by priority, ordinal and id. A task that another of them waits for, directly or not, takes
 * that one's rank if it is higher.
 */
function inRunOrder(board: Board, own: Task[], waitsFor: (task: Task) => Task[]): Task[] {
  const byOwnRank = sortByRank(board, own);
  const ranks = new Map<Task, number>();
  for (const [rank, task] of byOwnRank.entries()) {
    const reached = [task];
    for (const next of reached) {
      if (ranks.has(next)) continue;
      ranks.set(next, rank);
      for (const blocker of waitsFor(next)) reached.push(blocker);
    }
  }
  return byOwnRank.sort((a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0));
}

function sortByRank(board: Board, tasks: Task[]): Task[] {
  const active = plainName(board.activeStatus);
  const priorities = new Map(board.priorities.map((name, index) => [plainName(name), index]));
  const ranked = tasks.map((task) => ({
    task,
    waiting: Number(plainName(task.status) !== active),
    priority: priorities.get(plainName(task.priority)) ?? board.priorities.length,
    ordinal: task.ordinal ?? Number.MAX_VALUE,
    id: task.key.replace(/\d+/g, (digits) => digits.padStart(16, "0")),
  }));
  ranked.sort(
    (a, b) => a.waiting - b.waiting || a.priority - b.priority || a.ordinal - b.ordinal || (a.id < b.id ? -1 : 1),
  );
  return ranked.map(({ task }) => task);
}
