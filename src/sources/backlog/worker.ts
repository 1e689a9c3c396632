import { shellWord } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { type Agent, agentsFolder, readAgent } from "../../project/messages/agents.ts";
import { fieldError } from "../../project/messages/message.ts";
import { type Board, indexOfName, plainName } from "./board.ts";
import type { Task } from "./tasks.ts";

/** An agent on a board: which tasks are its own, and when it has finished with one. */
export interface Worker {
  agent: Agent;
  /** The assignee that it works for, as it is written on a task. */
  handle: string;
  doneStatus: string;
  owns(task: Task): boolean;
  /** The task is nobody's, and of one of its `types` or `skills`. */
  wants(task: Task): boolean;
  hasFinished(task: Task): boolean;
  /** The task is someone else's. */
  hasHandedOn(task: Task): boolean;
}

export function readWorker(project: Project, name: string, board: Board, handle = `@${name}`): Worker {
  const agent = readAgent(project, name);
  const { statuses } = board;
  const doneAt = agent.doneStatus === undefined ? statuses.length - 1 : indexOfName(statuses, agent.doneStatus);
  if (doneAt < 0 && agent.file) {
    const cause = `done_status "${agent.doneStatus}" is not a status of the board`;
    throw fieldError(agent.file, "done_status", cause, `Choose one of: ${statuses.join(", ")}.`);
  }
  const finished = new Set(statuses.slice(doneAt).map(plainName));
  const [types, skills] = [new Set(agent.types.map(plainName)), new Set(agent.skills.map(plainName))];
  const self = bareHandle(handle);
  const owns = (task: Task): boolean => task.assignees.some((assignee) => bareHandle(assignee) === self);
  return {
    agent,
    handle,
    doneStatus: statuses[doneAt] ?? "",
    owns,
    wants: ({ assignees, type, labels }) =>
      assignees.length === 0 && (types.has(plainName(type)) || labels.some((label) => skills.has(plainName(label)))),
    hasFinished: (task) => task.completed || finished.has(plainName(task.status)),
    hasHandedOn: (task) => task.assignees.length > 0 && !owns(task),
  };
}

const bareHandle = (handle: string): string => handle.trim().replace(/^@/, "").toLowerCase();

export function missingFile(project: Project, name: string): Problem {
  return {
    cause: `there is no ${agentsFolder(project)}/${name}.md, so the built-in prompt is used`,
    next: `To write one, run \`decree agent ${shellWord(name)} --init\`.`,
  };
}
