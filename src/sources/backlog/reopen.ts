import { basename } from "node:path";
import { describeCause, orProblem } from "../../os/user-error.ts";
import { moveInto } from "../../os/writes.ts";
import type { Failure } from "../../runs/state.ts";
import { type Board, indexOfName } from "./board.ts";
import { type Desk, lookUp } from "./desk.ts";
import { editTask } from "./edit.ts";
import type { Task } from "./tasks.ts";
import type { Worker } from "./worker.ts";

/** After a failed attempt, undoes what would let the task pass for finished. `before` is the task as the AI got it. */
export async function reopen(desk: Desk, before: Task, failure: Failure): Promise<void> {
  const { runner, worker } = desk;
  const { tasks, task } = await lookUp(desk, before.key);
  if (!task || (task.completed && !bringBack(desk, tasks.board, task))) return;
  // After any other failure, a new assignee may be a person who has stepped in.
  const takeBack = !worker.owns(task) && (failure.stage === "check" || task.assignees.length === 0);
  const status = reopenedStatus(worker, tasks.board, task);
  if (!takeBack && status === undefined) return;
  const assignees = takeBack ? (worker.owns(before) ? before.assignees : [worker.handle]) : undefined;
  const problem = await editTask(desk, task.id, { status, assignees });
  runner.emit(problem ? { type: "warning", problem } : { type: "note", text: `Reopened ${task.id}.` });
}

/** Moves a task out of `completed/`. The CLI has no command for that, and edits nothing there. False if it failed. */
export function bringBack({ runner }: Desk, board: Board, { id, path }: Task): boolean {
  const { problem } = orProblem(() => moveInto(path, `${board.dir}/tasks`, basename(path)));
  if (problem) {
    const cause = `${id} is not done, but could not be taken out of completed/: ${describeCause(problem)}`;
    runner.warnOnce({ cause, next: "Move its file back to the board's tasks folder." });
  } else {
    runner.emit({ type: "note", text: `Moved ${id} back from completed/.` });
  }
  return !problem;
}

/** Undefined if the task's status is an open one already. */
export function reopenedStatus(worker: Worker, { statuses, activeStatus }: Board, task: Task): string | undefined {
  if (!worker.hasFinished({ ...task, completed: false })) return undefined;
  return statuses[Math.max(0, Math.min(indexOfName(statuses, activeStatus), statuses.indexOf(worker.doneStatus) - 1))];
}
