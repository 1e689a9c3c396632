import { basename } from "node:path";
import type { TaskView } from "../../gates/gate.ts";
import { describeCause, orProblem } from "../../os/user-error.ts";
import { listAgents } from "../../project/messages/agents.ts";
import { bareHandle } from "./assignee.ts";
import { indexOfName } from "./board.ts";
import { dependenciesOf } from "./dependencies.ts";
import { type AgentContext, lookUp } from "./edit.ts";
import { idInName, isDone, keyOf, parseTask, readTaskText, type Tasks } from "./tasks.ts";

/** An agent's task as the gates see it. `context` gives the board where the AI works. */
export function taskView(context: () => AgentContext, id: string): TaskView {
  const { assignee, runner } = context();
  const { doneStatus } = assignee;
  return {
    id,
    doneStatus,
    isOwnFile: (path) => /\/(tasks|completed)\/[^/]+$/.test(path) && keyOf(idInName(basename(path))) === keyOf(id),
    taskIn(path, text) {
      const task = orProblem(() => parseTask(text.replace(/^\uFEFF/, ""), path)).value;
      if (!task || /\/archive\/tasks\//.test(path)) return undefined;
      const closed = isDone(context().readTasks().board, { ...task, completed: path.includes("/completed/") });
      return { id: keyOf(task.id).toUpperCase(), closed };
    },
    async lookUp() {
      const { tasks, task } = await lookUp(context(), keyOf(id));
      if (!task) return whyMissing(tasks, id);
      const [finished, handedOn] = [assignee.hasFinished(task), assignee.hasHandedOn(task)];
      const agents = listAgents(runner.project).map((name) => name.toLowerCase());
      const isAgent = (handle: string): boolean => agents.includes(bareHandle(handle));
      return {
        text: readTaskText(tasks.board, task.path),
        status: task.status,
        finished,
        handedOn,
        tooFar: task.completed ? !assignee.closesTasks : finished && indexOfName([doneStatus], task.status) < 0,
        strangers: handedOn ? task.assignees.filter((handle) => !isAgent(handle)) : [],
        openSubtasks: finished ? dependenciesOf(tasks, new Set()).openSubtasksOf(task) : [],
      };
    },
  };
}

function whyMissing({ unreadable }: Tasks, id: string): string {
  const problem = unreadable.find((file) => keyOf(file.id) === keyOf(id))?.problem;
  if (problem) return `${id} can no longer be read: ${describeCause(problem)}`;
  return `${id} has left the board without being finished: it was archived, demoted or deleted`;
}
