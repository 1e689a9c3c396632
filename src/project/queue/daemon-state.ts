import { lstatSync } from "node:fs";
import { readJson, writeAtomic } from "../../os/files.ts";
import { isLocked, lockIfFree } from "../../os/lock.ts";
import { isoTime } from "../../os/time.ts";
import { UserError } from "../../os/user-error.ts";
import { makeStateFolder, type Project } from "../layout.ts";

export interface DaemonState {
  pid: number;
  /** When it started, in ISO 8601. */
  since: string;
  /** Why it starts nothing for now: a spent budget, an AI tool that cannot work, or a person's hold. */
  resting?: { reason: string; until?: string };
}

/** The running daemon, or undefined if there is none. Its lock decides, so a killed one never seems alive. */
export function readDaemonState(project: Project): DaemonState | undefined {
  if (!isLocked(`${project.state}/daemon.lock`)) return undefined;
  return readJson<DaemonState>(`${project.state}/daemon.json`);
}

/**
 * Makes this process the project's one daemon until it exits, or throws. The returned function records why it is idle.
 */
export function becomeDaemon(project: Project, now: number): (resting: DaemonState["resting"]) => void {
  makeStateFolder(project);
  // Outside git, a daemon with another HOME has other state, and would fire each cron job a second time.
  const ownsCron = lstatSync(project.cron, { throwIfNoEntry: false })?.isDirectory();
  if (!lockIfFree(`${project.state}/daemon.lock`) || (ownsCron && !lockIfFree(project.cron))) {
    const other = readDaemonState(project);
    throw new UserError({
      cause: `a daemon is already running in this project${other ? ` (pid ${other.pid}, since ${other.since})` : ""}`,
      next: "Stop it first, or see what it is doing with `decree status`.",
    });
  }
  const save = (resting?: DaemonState["resting"]): void =>
    writeAtomic(`${project.state}/daemon.json`, JSON.stringify({ pid: process.pid, since: isoTime(now), resting }));
  save();
  return save;
}
