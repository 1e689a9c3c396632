import { appendFileSync } from "node:fs";
import { KIB, listNames, namesIfReadable, readTail, sortByBytes, statIfReadable } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { isStray, type Project } from "../project/layout.ts";
import { type Message, messageIfReadable } from "../project/messages/message.ts";
import { type RunRecord, readRunRecord } from "./record.ts";

export function runFolder(project: Project, id: string): string {
  return `${project.runs}/${id}`;
}

/** What the git hooks leave in a run's folder. */
export const DIFF = "changes.diff";

export function messageFile(runDir: string): string {
  return `${runDir}/message.md`;
}

export function isRun(project: Project, id: string): boolean {
  return statIfReadable(runFolder(project, id))?.isDirectory() ?? false;
}

export function attemptLogName(number: number): string {
  return number === 1 ? "routine.log" : `routine-${number}.log`;
}

/** The number in an attempt log's name, or undefined for any other file. */
export function attemptLogNumber(name: string): number | undefined {
  const match = /^routine(?:-(\d+))?\.log$/.exec(name);
  return match ? Number(match[1] ?? 1) : undefined;
}

/** A run's attempt logs in numeric order, then the logs that its routine left. */
export function listLogs(dir: string): string[] {
  const names = namesIfReadable(dir).filter((name) => name.endsWith(".log") && !isStray(name));
  const rank = (name: string): number => attemptLogNumber(name) ?? Number.MAX_SAFE_INTEGER;
  return sortByBytes(names).sort((a, b) => rank(a) - rank(b));
}

/** Every run's id, in no order. */
export function listRunIds(project: Project): string[] {
  return listNames(project.runs).filter((name) => !isStray(name));
}

/** Oldest first, as far as ids tell: by minute, then by chain, then by seq as a number. */
export function sortRunIds(ids: string[]): string[] {
  const keyed = ids.map((id) => ({ id, key: id.replace(/-(\d+)$/, (_, seq: string) => `\0${seq.padStart(9, "0")}`) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ id }) => id);
}

/** Ids do not order the runs of one minute, so each start is noted in this file, one id a line. */
export const HISTORY = "history";

export function noteRunStarted(project: Project, id: string): void {
  appendFileSync(`${project.state}/${HISTORY}`, `${id}\n`);
}

/** Run ids, newest first, at a cost that grows only with how many are taken. Some may have been pruned. */
export function* latestRunIds(project: Project): Generator<string> {
  const seen = new Set([""]);
  const isNew = (id: string): boolean => seen.size < seen.add(id).size;
  for (let bytes = 8 * KIB, isWhole = false; !isWhole; bytes *= 16) {
    const tail = readTail(`${project.state}/${HISTORY}`, bytes);
    isWhole = Buffer.byteLength(tail) < bytes;
    // A power cut can leave NULs in place of the last lines.
    const noted = tail.split(/[\0\n]/).slice(isWhole ? 0 : 1);
    yield* noted.reverse().values().filter(isNew);
  }
  yield* sortRunIds(listRunIds(project).filter(isNew)).reverse();
}

/** The ids of the latest runs, oldest first. */
export function recentRunIds(project: Project, most: number): string[] {
  const present = latestRunIds(project).filter((id) => isRun(project, id));
  return [...present.take(most)].reverse();
}

export function readRunMessage(project: Project, id: string): Message | undefined {
  return messageIfReadable(project, messageFile(runFolder(project, id)));
}

export function recordIfReadable(project: Project, id: string): RunRecord | undefined {
  return orProblem(() => readRunRecord(runFolder(project, id))).value;
}
