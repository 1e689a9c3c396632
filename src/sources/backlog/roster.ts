// The workers that are at work now. Each keeps a file locked, in which it notes what it is doing for `status`.
import { writeFileSync } from "node:fs";
import { listNames, readJson } from "../../os/files.ts";
import { isLocked, lockIfFree } from "../../os/lock.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import type { RunEvent, WaitKind } from "../../runner/events.ts";

export interface WorkerState {
  agent: string;
  /** Counted from 1 for each agent, across processes. */
  worker: number;
  pid?: number;
  /** The id of its run. */
  run?: string;
  waiting?: { kind: WaitKind; reason: string; until?: string };
}

/** A worker's place on the roster, until it is disposed of. */
export interface Place extends Disposable {
  number: number;
  note(event: RunEvent): void;
}

const rosterOf = (project: Project): string => `${project.state}/agents`;

export function listWorkers(project: Project): WorkerState[] {
  const workers = listNames(rosterOf(project)).flatMap((name) => {
    const path = `${rosterOf(project)}/${name}`;
    const [, agent, number = "1"] = /^([^,]+)(?:,(\d+))?\.lock$/.exec(name) ?? [];
    return agent && isLocked(path) ? [{ agent, worker: Number(number), ...readJson<Partial<WorkerState>>(path) }] : [];
  });
  return workers.sort((a, b) => a.agent.localeCompare(b.agent) || a.worker - b.worker);
}

export function isAgentRunning(project: Project, name: string): boolean {
  return listWorkers(project).some(({ agent }) => agent.toLowerCase() === name.toLowerCase());
}

/** Takes the agent's lowest free number. An agent that works `alone` is refused any but the first. */
export function joinRoster(project: Project, agent: string, alone: boolean): Place {
  for (let number = 1; number === 1 || !alone; number++) {
    // No agent's name has a comma.
    const path = `${rosterOf(project)}/${agent.toLowerCase()}${number > 1 ? `,${number}` : ""}.lock`;
    const lock = lockIfFree(path);
    if (!lock) continue;
    let state: WorkerState = { agent, worker: number, pid: process.pid };
    // In place, since the lock belongs to the file. A reader that finds half of it shows an idle worker.
    const save = (change: Partial<WorkerState>): void => {
      state = { ...state, ...change };
      orProblem(() => writeFileSync(path, JSON.stringify(state)));
    };
    save({});
    const note = (event: RunEvent): void => {
      if (event.type === "run_started") save({ run: event.id, waiting: undefined });
      if (event.type === "run_finished") save({ run: undefined, waiting: undefined });
      if (event.type === "wait_ended") save({ waiting: undefined });
      if (event.type === "wait_started")
        save({ waiting: { kind: event.kind, reason: event.reason, until: event.until } });
    };
    return { number, note, [Symbol.dispose]: lock[Symbol.dispose] };
  }
  const next = "Stop that one first. To work several tasks at once, in worktrees, use --jobs.";
  throw new UserError({ cause: `agent ${agent} is already running here`, next });
}
