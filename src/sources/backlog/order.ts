import { type Board, plainName } from "./board.ts";
import type { Task } from "./tasks.ts";

/**
 * In Progress first, then by priority, ordinal and id. A task that another of them waits for, directly or not, takes
 * that one's rank if it is higher.
 */
export function inRunOrder(board: Board, own: Task[], waitsFor: (task: Task) => Task[]): Task[] {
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
