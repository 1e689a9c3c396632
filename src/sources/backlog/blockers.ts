import { someOf } from "../../os/text.ts";
import { plainName } from "./board.ts";
import { keyOf, type Task, type Tasks } from "./tasks.ts";

export interface Dependencies {
  isDone(task: Task): boolean;
  /** The tasks that this one still waits for. */
  waitsFor(task: Task): Task[];
  /** Undefined if every dependency is met. */
  whyBlocked(task: Task): string | undefined;
}

/** `unconfirmed` has the keys of tasks that may say Done, but whose run has not passed. */
export function dependenciesOf(tasks: Tasks, unconfirmed: { has(key: string): boolean }): Dependencies {
  const terminal = plainName(tasks.board.statuses.at(-1) ?? "");
  const unreadable = new Set(tasks.unreadable.map(({ id }) => keyOf(id)));
  const isDone = (task: Task): boolean => task.completed || plainName(task.status) === terminal;
  const waitsFor = ({ dependencies }: Task): Task[] =>
    dependencies.flatMap((id) => tasks.byKey.get(keyOf(id)) ?? []).filter((task) => !isDone(task));
  const cycleBehind = cycleFinder(waitsFor);

  const obstacle = (id: string): string[] => {
    const key = keyOf(id);
    const [task, twin] = tasks.byKey.get(key) ?? [];
    if (!task) {
      return [
        `${id || "an empty entry"} (${unreadable.has(key) ? "its file cannot be read" : "dangling: no such task"})`,
      ];
    }
    if (twin) return [`${task.id} (more than one file has that id)`];
    if (!isDone(task)) return [`${task.id} (${[task.status || "no status", ...task.assignees].join(", ")})`];
    return unconfirmed.has(key) ? [`${task.id} (still being checked)`] : [];
  };

  return {
    isDone,
    waitsFor,
    whyBlocked(task) {
      const obstacles = task.dependencies.flatMap(obstacle);
      if (obstacles.length === 0) return undefined;
      const cycle = cycleBehind(task);
      return `blocked by ${someOf(obstacles)}${cycle ? `; a dependency cycle never ends: ${cycle}` : ""}`;
    },
  };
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
