// What a task waits for: its dependencies and its subtasks.
import { listNames } from "../../os/files.ts";
import { someOf } from "../../os/text.ts";
import { taskIdOfFile } from "../../project/queue/inbox.ts";
import { isDone, keyOf, type Task, type Tasks } from "./tasks.ts";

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
  /** Whether no work on the board would ever make it ready. */
  const isStuck = (task: Task): boolean =>
    task.dependencies.some((id) => !tasks.byKey.has(keyOf(id))) || cycleBehind(task) !== undefined;
  const openSubtasksOf = (task: Task): string[] =>
    named(subtasksOf(task))
      .filter(isOpen)
      .map(({ id }) => id);
  return { isOpen, waitsFor, whyNotReady, isStuck, openSubtasksOf };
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
