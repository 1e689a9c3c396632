// Which AI tools are out, and until when. It is kept in the project's private state, so all runs and runners share it.
import { rmSync } from "node:fs";
import { listNames, readJson, removeFile, writeAtomic } from "../os/files.ts";
import { isAlive } from "../os/process-tree.ts";
import { HOUR } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { FaultKind } from "../runs/calls.ts";

/** Times are in epoch milliseconds. */
export interface Downtime {
  /** The `key` of the requests that it holds for. */
  key: string;
  tool: string;
  model?: string;
  kind: "limit" | "outage" | FaultKind;
  /** The tool's own words. */
  reason: string;
  /** When it should be back, and when it is tried again, which may be sooner. */
  until: number;
  probeAt: number;
  /** How many tries in a row have ended like this. */
  tries: number;
  seenAt: number;
  /** The runner that met it. Only a limit holds beyond that runner: a restart may follow a fix of the rest. */
  pid: number;
}

export interface Downtimes {
  /** Also one whose time has passed, until the tool has worked again. */
  get(key: string): Downtime | undefined;
  set(downtime: Downtime): void;
  clear(key: string): void;
}

const folderOf = (project: Project): string => `${project.state}/downtime`;

/** Without a project, or where nothing can be written, they last for this call only. */
export function openDowntimes(project: Project | undefined, now: () => number): Downtimes {
  const unshared = new Map<string, Downtime>();
  const fileOf = (key: string): string => (project ? `${folderOf(project)}/${key}.json` : "");
  return {
    get(key) {
      const found = unshared.get(key) ?? (project && readDowntime(fileOf(key)));
      const isStale = found && (now() > found.until + HOUR || (found.kind !== "limit" && !isAlive(found.pid)));
      return isStale ? { ...found, probeAt: 0, tries: 0 } : found;
    },
    set(downtime) {
      const isShared = project && !orProblem(() => writeAtomic(fileOf(downtime.key), JSON.stringify(downtime))).problem;
      if (!isShared) unshared.set(downtime.key, downtime);
    },
    clear(key) {
      if (!unshared.delete(key)) orProblem(() => removeFile(fileOf(key)));
    },
  };
}

const readDowntime = (path: string): Downtime | undefined => orProblem(() => readJson<Downtime>(path)).value;

/** The tools that are out now, the first to be back first. A fault stands until its tool has worked again. */
export function toolsOut(project: Project, now: number): Downtime[] {
  const names = listNames(folderOf(project)).filter((name) => name.endsWith(".json"));
  const all = names.flatMap((name) => readDowntime(`${folderOf(project)}/${name}`) ?? []);
  const isOut = ({ kind, until }: Downtime): boolean => until > now || (kind !== "limit" && kind !== "outage");
  return all.filter(isOut).sort((a, b) => a.until - b.until);
}

/** Has every tool tried again at its next call. */
export function forgetDowntimes(project: Project): void {
  rmSync(folderOf(project), { recursive: true, force: true });
}
