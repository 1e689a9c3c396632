import { shellWord } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { agentsFolder, readAgent } from "../../project/messages/agents.ts";
import { fieldError } from "../../project/messages/message.ts";
import { type Board, indexOfName, plainName } from "./board.ts";
import type { Task } from "./tasks.ts";

/** An agent on a board: which tasks are its own, and when it has finished with one. */
export type Assignee = ReturnType<typeof readAssignee>;

export function readAssignee(project: Project, name: string, board: Board, handle = `@${name}`) {
  const agent = readAgent(project, name);
  const { statuses } = board;
  const doneAt = indexOfName(statuses, agent.doneStatus ?? board.doneStatus);
  if (doneAt < 0 && agent.file) {
    const cause = `done_status "${agent.doneStatus}" is not a status of the board`;
    throw fieldError(agent.file, "done_status", cause, `Choose one of: ${statuses.join(", ")}.`);
  }
  const closesTasks = statuses[doneAt] === board.doneStatus;
  const finished = new Set([...(closesTasks ? [] : statuses.slice(doneAt).map(plainName)), ...board.closed]);
  const isListed = (names: string[], name: string): boolean => indexOfName(names, name) >= 0;
  const self = bareHandle(handle);
  const owns = (task: Task): boolean => task.assignees.some((each) => bareHandle(each) === self);
  const wants = ({ type, labels }: Task): boolean =>
    isListed(agent.types, type) || labels.some((label) => isListed(agent.labels, label));
  return {
    agent,
    /** The assignee that it works for, as it is written on a task. */
    handle,
    doneStatus: statuses[doneAt] ?? "",
    /** Its part ends at the board's own Done, and not before. */
    closesTasks,
    owns,
    /** The task is its own, or is nobody's and has one of its `types` or `labels`. */
    mayTake: (task: Task) => (task.assignees.length > 0 ? owns(task) : wants(task)),
    hasFinished: (task: Task) => task.completed || finished.has(plainName(task.status)),
    /** The task is someone else's. */
    hasHandedOn: (task: Task) => task.assignees.length > 0 && !owns(task),
  };
}

export const bareHandle = (handle: string): string => handle.trim().replace(/^@/, "").toLowerCase();

export function missingFile(project: Project, name: string): Problem {
  return {
    cause: `there is no ${agentsFolder(project)}/${name}.md, so the built-in prompt is used`,
    next: `To write one, run \`decree agent ${shellWord(name)} --init\`.`,
  };
}
