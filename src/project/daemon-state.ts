import { readJson } from "../os/files.ts";
import { claimLock, isLocked, keepLock, type Lock } from "../os/lock.ts";
import { isoTime } from "../os/time-text.ts";
import { UserError } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { type Project, stateFile } from "./layout.ts";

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

export interface DaemonClaim {
  /** Takes the claim again if its file has been deleted, as `git clean -fdx` does. */
  renew(): void;
  setResting(resting: DaemonState["resting"]): void;
}

/** Makes this process the project's one daemon until it exits, or throws. */
export function claimDaemon(project: Project, now: number): DaemonClaim {
  const state: DaemonState = { pid: process.pid, since: isoTime(now) };
  const save = (): void => writeAtomic(stateFile(project, "daemon.json"), JSON.stringify(state));
  const lock = keepLock(() => takeLock(project));
  save();
  return {
    renew() {
      if (lock.renew()) save();
    },
    setResting(resting) {
      state.resting = resting;
      save();
    },
  };
}

function takeLock(project: Project): Lock {
  const lock = claimLock(stateFile(project, "daemon.lock"));
  if (lock) return lock;
  const other = readDaemonState(project);
  throw new UserError({
    cause: `a daemon is already running in this project${other ? ` (pid ${other.pid}, since ${other.since})` : ""}`,
    next: "Stop it first, or see what it is doing with `decree status`.",
  });
}
