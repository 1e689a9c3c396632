import { isLocked, type Lock, lockIfFree } from "../../os/lock.ts";
import { UserError } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { listQueued, type QueuedFile } from "../../runs/queue.ts";
import { keyOf } from "./tasks.ts";

/**
 * An agent claims a task by putting the message of its run into the inbox. That outlasts a crash, and it ends with the
 * run: a success removes the file, and giving up moves it to `inbox/dead/`.
 */
export interface Claim extends QueuedFile {
  agent: string;
  task: string;
  key: string;
}

/** The agents' messages in the inbox, or among the dead letters, oldest first. */
export function listClaims(project: Project, folder: string): Claim[] {
  return listQueued(project, folder, (name) => /^D\d{4,}-\d{4}-/.test(name)).flatMap((file) => {
    const { origin } = file;
    return origin.kind === "task" ? { ...file, agent: origin.agent, task: origin.task, key: keyOf(origin.task) } : [];
  });
}

const lockFile = (project: Project, name: string): string => `${project.state}/agents/${name.toLowerCase()}.lock`;

export const isAgentRunning = (project: Project, name: string): boolean => isLocked(lockFile(project, name));

/** Refuses a second process for one agent. */
export function lockAgent(project: Project, name: string): Lock {
  const lock = lockIfFree(lockFile(project, name));
  if (lock) return lock;
  throw new UserError({ cause: `agent ${name} is already running here`, next: "Stop that one first." });
}
