import { appendFileSync, fstatSync, readFileSync, renameSync, rmSync } from "node:fs";
import { ifExists, listNames, namesIfReadable, readBytes, statIfReadable, withFile, writeAtomic } from "../os/files.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { listMarkdown, type Project, stemOf } from "../project/layout.ts";
import { fieldText, parseMessage, readMessageText } from "../project/messages/message.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { listMigrations } from "../project/migrations/migrations.ts";
import { chainOf, chainOfFile, PARENT } from "../project/queue/inbox.ts";
import { HISTORY, isRun, listRunIds, messageFile, runFolder, sortRunIds } from "./folders.ts";
import { listJournalIds } from "./journal.ts";
import { ENDINGS, overviewReader, type RunOverview } from "./overview.ts";
import { listDeadLetters } from "./queue.ts";

interface PrunePlan {
  /** Finished before the cut-off, with nothing that refers to them. */
  expired: string[];
  /** As old, but unfinished or still needed. */
  kept: string[];
}

/** A folder gets this hidden name before it is emptied, so that a kill never leaves half a run. */
const DOOMED = ".pruned-";

export function planPrune(project: Project, cutOff: number): PrunePlan {
  const overviewOf = overviewReader(project);
  const runs = sortRunIds(listRunIds(project))
    .filter((id) => isRun(project, id))
    .map(overviewOf)
    .map((run) => ({ id: run.message_id, state: run.state, endedAt: endOf(project, run) }));
  // Asked last, so that work which began meanwhile counts too.
  const inUse = chainsInUse(project, new Set(runs.map(({ id }) => chainOf(id))));
  const plan: PrunePlan = { expired: [], kept: [] };
  for (const { id, state, endedAt } of runs) {
    if (endedAt <= cutOff) plan[ENDINGS.includes(state) && !inUse.has(chainOf(id)) ? "expired" : "kept"].push(id);
  }
  return plan;
}

/** Takes no lock. A folder that cannot be deleted becomes a problem, and stops no other. */
export function deleteRuns(project: Project, ids: string[]): { deleted: string[]; problems: Problem[] } {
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

/** A run with no record is as old as its newest file. */
function endOf(project: Project, { message_id, end }: RunOverview): number {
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

/**
 * The chains that running, pending, dead or set-aside work belongs to, descends from, or names anywhere in its text.
 */
function chainsInUse(project: Project, known: Set<string>): Set<string | undefined> {
  const inUse = new Set<string | undefined>();
  const noteFile = (path: string): void => {
    const text = orProblem(() => readMessageText(path, path)).value ?? "";
    for (const chain of chainsNamedIn(text, known)) inUse.add(chain);
    const message = orProblem(() => parseMessage(text, path)).value;
    if (!message) return;
    inUse.add(fieldText(message, "chain"));
    for (const key of ["id", PARENT]) inUse.add(chainOf(fieldText(message, key) ?? ""));
  };
  const noteRunning = (): void => {
    for (const id of listJournalIds(project)) {
      inUse.add(chainOf(id));
      noteFile(messageFile(runFolder(project, id)));
    }
  };

  // Work moves on while we look, so the journals and the inbox are looked at both before and after the rest.
  noteRunning();
  const { outbox, inbox, dead, skipped, refused, cron } = project;
  for (const folder of [outbox, inbox, dead, skipped, refused, cron, inbox]) {
    for (const name of listMarkdown(folder)) {
      inUse.add(chainOfFile(name) ?? stemOf(name));
      noteFile(`${folder}/${name}`);
    }
  }
  for (const name of listMigrations(project, readLedger(project)).pending) noteFile(`${project.migrations}/${name}`);
  noteRunning();
  for (const { chain } of listDeadLetters(project)) inUse.add(chain);
  return inUse;
}

/** A chain's name may hold any character, so each place where it could end is tried. */
function chainsNamedIn(text: string, known: Set<string>): string[] {
  return [...text.matchAll(/D\d{4,9}-\d{4}-/g)].flatMap(({ index }) => {
    const rest = text.slice(index, index + 200);
    return [...rest.matchAll(/\W|$/g)].map((end) => rest.slice(0, end.index)).filter((chain) => known.has(chain));
  });
}
