import { relative } from "node:path";
import { listNames } from "../../os/files.ts";
import { shellWord, someOf } from "../../os/text.ts";
import { describeOnOneLine } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { taskIdOfFile } from "../../project/queue/inbox.ts";
import { readUnfinished, type UnfinishedRun } from "../../runs/journal.ts";
import type { Assignee } from "./assignee.ts";
import { type Board, plainName } from "./board.ts";
import { type Claim, type GivenUp, listClaims, listGivenUp, listSharers, wasEditedSince } from "./claims.ts";
import { isAgentRunning } from "./roster.ts";
import { keyOf, type Task, type Tasks } from "./tasks.ts";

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

/** What an agent would work on now, and why not the rest of its tasks. Changes nothing. */
export function select(project: Project, assignee: Assignee, tasks: Tasks): TaskSelection {
  const { name } = assignee.agent;
  // Read the dead letters before the inbox, so that one that `retry` is moving is seen in one of the two.
  const givenUp = listGivenUp(project, name);
  const sharers = listSharers(project, tasks.board);
  const letters = [...givenUp, ...sharers.flatMap((other) => listGivenUp(other, name))];
  const claimsIn = (home: Project) =>
    listClaims(home, home.inbox).map((claim) => ({ ...claim, home, run: readUnfinished(home, claim.id ?? "") }));
  const claims = [project, ...sharers].flatMap(claimsIn);
  const claimOf = new Map(claims.map((claim) => [claim.key, claim]));
  const abandoned = new Map(letters.filter((each) => !wasEditedSince(each, tasks)).map((each) => [each.key, each]));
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
    const letter = abandoned.get(task.key);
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
    .filter((task) => (assignee.owns(task) || assignee.wants(task)) && isOpen(task) && !begun.has(task.key));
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

export const isDone = ({ closed }: Board, task: Task): boolean => task.completed || closed.has(plainName(task.status));

/** `unconfirmed` has the keys of tasks that may say Done, but whose run has not passed. */
export function dependenciesOf(tasks: Tasks, unconfirmed: { has(key: string): boolean }) {
  const unreadable = new Set(tasks.unreadable.map(({ id }) => keyOf(id)));
  const isOpen = (task: Task): boolean => !isDone(tasks.board, task);
  const named = (ids: string[]): Task[] => ids.flatMap((id) => tasks.byKey.get(keyOf(id)) ?? []);
  const subtasks = Map.groupBy(
    [...tasks.byKey.values()].flat().filter(({ parent }) => parent),
    ({ parent }) => keyOf(parent),
  );
  const dependsOn = (start: Task, wanted: Task): boolean => {
    const reached = new Set([start]);
    for (const task of reached) for (const next of named(task.dependencies)) reached.add(next);
    return reached.has(wanted);
  };
  /** A parent waits for its subtasks, except for those that were told to wait for it. */
  const subtasksOf = (parent: Task): string[] =>
    (subtasks.get(parent.key) ?? []).filter((task) => !dependsOn(task, parent)).map(({ id }) => id);
  /** The tasks that this one still waits for. */
  const waitsFor = (task: Task): Task[] => named([...task.dependencies, ...subtasksOf(task)]).filter(isOpen);
  const cycleBehind = cycleFinder(waitsFor);

  const whyAbsent = (key: string): string => {
    if (unreadable.has(key)) return "its file cannot be read";
    const isDraft = listNames(`${tasks.board.dir}/drafts`).some((name) => keyOf(taskIdOfFile(name)) === key);
    return isDraft ? "a draft, until it is promoted" : "dangling: no such task";
  };

  const obstacle = (id: string): string[] => {
    const key = keyOf(id);
    const [task, twin] = tasks.byKey.get(key) ?? [];
    if (!task) return [`${id || "an empty entry"} (${whyAbsent(key)})`];
    if (twin) return [`${task.id} (more than one file has that id)`];
    if (isOpen(task)) return [`${task.id} (${[task.status || "no status", ...task.assignees].join(", ")})`];
    return unconfirmed.has(key) ? [`${task.id} (still being checked)`] : [];
  };

  /** Undefined if every dependency is met. */
  const whyNotReady = (task: Task): string | undefined => {
    const ofSubtasks = subtasksOf(task).flatMap(obstacle);
    const obstacles = [...task.dependencies.flatMap(obstacle), ...ofSubtasks.map((each) => `its subtask ${each}`)];
    if (obstacles.length === 0) return undefined;
    const cycle = cycleBehind(task);
    return `blocked by ${someOf(obstacles)}${cycle ? `; a dependency cycle never ends: ${cycle}` : ""}`;
  };
  return { isOpen, waitsFor, whyNotReady };
}

/** Describes a cycle that a task is in or waits for. Each task is visited once, and without recursion. */
function cycleFinder(waitsFor: (task: Task) => Task[]): (task: Task) => string | undefined {
  const verdicts = new Map<Task, string | undefined>();
  return (start) => {
    const trail: { task: Task; rest: Task[] }[] = [];
    const depths = new Map<Task, number>();
    let found: string | undefined;
    for (let next: Task | undefined = start; !found; next = trail.at(-1)?.rest.pop()) {
      if (!next) {
        const explored = trail.pop();
        if (!explored) break;
        verdicts.set(explored.task, undefined);
      } else if (verdicts.has(next)) {
        found = verdicts.get(next);
      } else if (depths.has(next)) {
        const ids = trail.slice(depths.get(next)).map(({ task }) => task.id);
        found = [...(ids.length > 6 ? [...ids.slice(0, 5), "..."] : ids), next.id].join(" -> ");
      } else {
        depths.set(next, trail.length);
        trail.push({ task: next, rest: waitsFor(next) });
      }
    }
    for (const { task } of trail) verdicts.set(task, found);
    return found;
  };
}
