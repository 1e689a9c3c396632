import { resolve } from "node:path";
import { split } from "shlex";
import { shellWord } from "../../os/text.ts";
import { type Problem, UserError } from "../../os/user-error.ts";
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
  const onward = statuses[doneAt] === board.doneStatus ? [] : statuses.slice(doneAt);
  const finished = new Set([...onward.map(plainName), ...board.closed]);
  const [types, skills] = [new Set(agent.types.map(plainName)), new Set(agent.skills.map(plainName))];
  const self = bareHandle(handle);
  const owns = (task: Task): boolean => task.assignees.some((each) => bareHandle(each) === self);
  return {
    agent,
    /** The assignee that it works for, as it is written on a task. */
    handle,
    doneStatus: statuses[doneAt] ?? "",
    owns,
    /** The task is nobody's, and of one of its `types` or `skills`. */
    wants: ({ assignees, type, labels }: Task) =>
      assignees.length === 0 && (types.has(plainName(type)) || labels.some((label) => skills.has(plainName(label)))),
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

/** What letsdo reads from the environment. */
export type Settings = ReturnType<typeof readSettings>;

export function readSettings() {
  requireOnly("LETSDO_PROVIDER", "backlog", "Unset it: agents work Backlog.md boards.");
  requireOnly("LETSDO_BACKEND", "pi", "Unset it, and name another AI CLI with `tool:` in the agent's file.");
  const piCommand = textIn("LETSDO_PI_COMMAND");
  const maxRetries = numberIn("LETSDO_MAX_RETRIES");
  return {
    // pi is started in the project's root, but a relative path was typed for the current folder.
    piCommand: piCommand?.includes("/") ? resolve(piCommand) : piCommand,
    piFlags: wordsIn("LETSDO_PI_FLAGS") ?? wordsIn("AGENT_PI_FLAGS") ?? [],
    // letsdo starts this one in the project's root, so a relative path stays as it is.
    backlog: wordsIn("LETSDO_BACKLOG_COMMAND") ?? ["backlog"],
    handle: textIn("AGENT_ASSIGNEE_HANDLE"),
    waitS: numberIn("LETSDO_WAIT_SECONDS") ?? numberIn("AGENT_WAIT_SECONDS") ?? 10,
    maxRetries: maxRetries && Number.isInteger(maxRetries) ? maxRetries : undefined,
    retryBaseS: numberIn("LETSDO_RETRY_BASE"),
    retryCapS: numberIn("LETSDO_RETRY_CAP") ?? 300,
    metricsFile: textIn("LETSDO_METRICS_FILE"),
    timeComment: textIn("LETSDO_TASK_TIME_COMMENT") === "1",
    debug: textIn("LETSDO_DEBUG") === "1",
  };
}

const textIn = (name: string): string | undefined => process.env[name]?.trim() || undefined;

/** As in letsdo, a value that is not a number means the default. */
function numberIn(name: string): number | undefined {
  const text = textIn(name) ?? "";
  return /^\d*\.?\d+$/.test(text) ? Number(text) : undefined;
}

function wordsIn(name: string): string[] | undefined {
  const text = textIn(name);
  try {
    return text === undefined ? undefined : split(text);
  } catch {
    throw new UserError({ cause: `${name} has a quote that is never closed`, next: "Correct it, or unset it." });
  }
}

function requireOnly(name: string, only: string, next: string): void {
  const value = textIn(name) ?? only;
  if (value !== only) throw new UserError({ cause: `${name} must be ${only}, not "${value}"`, next });
}
