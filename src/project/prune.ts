import { appendFileSync, fstatSync, readFileSync, renameSync, rmSync } from "node:fs";
import { ifExists, listNames, namesIfReadable, readBytes, statIfReadable, withFile } from "../os/files.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { chainOf } from "./ids.ts";
import type { Project } from "./layout.ts";
import { isRun } from "./run-lookup.ts";
import { chainsInUse } from "./run-references.ts";
import { type RunReport, runReporter } from "./run-state.ts";
import { HISTORY, listRunIds, runFolder, sortRunIds } from "./runs.ts";
import { deleteSnapshots } from "./snapshots.ts";

interface PrunePlan {
  /** Finished before the cut-off, with nothing that refers to them. */
  expired: string[];
  /** As old, but unfinished or still needed. */
  kept: string[];
}

/** A folder gets this hidden name before it is emptied, so that a kill never leaves half a run. */
const DOOMED = ".pruned-";

export function planPrune(project: Project, cutOff: number): PrunePlan {
  const report = runReporter(project);
  const runs = sortRunIds(listRunIds(project))
    .filter((id) => isRun(project, id))
    .map(report)
    .map((run) => ({ id: run.message_id, state: run.state, endedAt: endOf(project, run) }));
  const newestFirst = runs.toSorted((a, b) => a.endedAt - b.endedAt).reverse();
  // Asked last, so that work which began meanwhile counts too.
  const inUse = chainsInUse(
    project,
    newestFirst.map(({ id }) => id),
  );
  const plan: PrunePlan = { expired: [], kept: [] };
  for (const { id, state, endedAt } of runs) {
    const finished = state === "done" || state === "dead";
    if (endedAt <= cutOff) plan[finished && !inUse.has(chainOf(id)) ? "expired" : "kept"].push(id);
  }
  return plan;
}

/** Takes no lock. A folder that cannot be deleted becomes a problem, and stops no other. */
export function deleteRuns(project: Project, ids: string[]): { deleted: string[]; problems: Problem[] } {
  // Snapshots first: once a folder is gone, nothing would lead to them.
  deleteSnapshots(project, ids);
  const problems: Problem[] = [];
  const succeeds = (step: () => void): boolean => {
    const { problem } = orProblem(() => ifExists(step));
    if (problem) problems.push(problem);
    return !problem;
  };
  const batch = `${project.runs}/${DOOMED}${process.pid}-${Date.now()}`;
  const deleted = ids.filter((id, index) => succeeds(() => renameSync(runFolder(project, id), `${batch}-${index}`)));
  for (const name of listNames(project.runs).filter((each) => each.startsWith(DOOMED))) {
    succeeds(() => rmSync(`${project.runs}/${name}`, { recursive: true, force: true }));
  }
  succeeds(() => trimHistory(project));
  return { deleted, problems };
}

/** The Rust decree's runs have no record, and are as old as their newest file. */
function endOf(project: Project, { message_id, end }: RunReport): number {
  const recorded = typeof end === "string" ? Date.parse(end) : Number.NaN;
  if (!Number.isNaN(recorded)) return recorded;
  const dir = runFolder(project, message_id);
  const names = namesIfReadable(dir);
  const paths = names.length > 0 ? names.map((name) => `${dir}/${name}`) : [dir];
  return paths.reduce((newest, path) => Math.max(newest, statIfReadable(path)?.mtimeMs ?? 0), 0);
}

function trimHistory(project: Project): void {
  const path = `${project.state}/${HISTORY}`;
  withFile(path, "r", (fd) => {
    const bytes = readFileSync(fd);
    const present = new Set(listRunIds(project));
    const lines = bytes.toString().split(/(?<=\n)/);
    const kept = lines.filter((line) => present.has(line.slice(0, -1)));
    if (kept.length === lines.length) return;
    writeAtomic(path, kept.join(""));
    // A runner may have added to the old file meanwhile.
    appendFileSync(path, readBytes(fd, bytes.length, fstatSync(fd).size - bytes.length));
  });
}
