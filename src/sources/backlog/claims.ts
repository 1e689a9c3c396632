import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { listNames } from "../../os/files.ts";
import { claimLock, isLocked, type KeptLock, keepLock, withFolderLock } from "../../os/lock.ts";
import { UserError } from "../../os/user-error.ts";
import { agentOf, taskOf } from "../../project/inbox.ts";
import { type Project, stateFile } from "../../project/layout.ts";
import { type Message, messageIfReadable } from "../../project/message.ts";
import { keyOf } from "./tasks.ts";

/**
 * An agent claims a task by putting the message of its run into the inbox. That outlasts a crash, and it ends with the
 * run: a success removes the file, and giving up moves it to `inbox/dead/`.
 */
export interface Claim {
  agent: string;
  task: string;
  key: string;
  /** The file's name in its folder. */
  name: string;
  path: string;
  message: Message;
}

/** The agents' messages in the inbox, or among the dead letters, oldest first. */
export function listClaims(project: Project, folder: string): Claim[] {
  const names = listNames(folder).filter((name) => /^D\d{4,}-\d{4}-.*\.md$/s.test(name));
  return names.sort().flatMap((name) => {
    const path = `${folder}/${name}`;
    const message = messageIfReadable(project, path);
    const [agent, task] = message ? [agentOf(message), taskOf(message)] : [];
    return message && agent && task ? { agent, task, key: keyOf(task), name, path, message } : [];
  });
}

/** While `choose` runs, no other agent claims anything, not even one that runs beside the working tree's lock. */
export function withClaimsLock<T>(project: Project, choose: () => T): T {
  const folder = dirname(stateFile(project, lockName("")));
  mkdirSync(folder, { recursive: true });
  return withFolderLock(folder, choose);
}

export function isAgentRunning(project: Project, name: string): boolean {
  return isLocked(`${project.state}/${lockName(name)}`);
}

/** Refuses a second process for one agent. Call `renew` now and then: a run may delete decree's folders. */
export function holdAgentLock(project: Project, name: string): KeptLock {
  return keepLock(() => {
    const lock = claimLock(stateFile(project, lockName(name)));
    if (lock) return lock;
    throw new UserError({ cause: `agent ${name} is already running here`, next: "Stop that one first." });
  });
}

const lockName = (name: string): string => `agents/${name.toLowerCase()}.lock`;
