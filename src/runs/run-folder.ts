import { appendFileSync } from "node:fs";
import {
  listNames,
  namesIfReadable,
  readJson,
  readTail,
  sortByBytes,
  statIfReadable,
  statOf,
  writeAtomic,
} from "../os/files.ts";
import { isStray, type Project } from "../project/layout.ts";
import { type Message, messageIfReadable } from "../project/messages/message.ts";
import type { Flag } from "../project/migrations/ledger.ts";
import type { AiUsage } from "./calls.ts";
import type { Origin } from "./origin.ts";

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

/** The ids of the latest runs, oldest first, at a cost that does not grow with history. */
export function recentRunIds(project: Project, most: number): string[] {
  // A power cut can leave NULs in place of the last lines.
  const noted = readTail(`${project.state}/${HISTORY}`, most * 1024).split(/[\0\n]/);
  const recent: string[] = [];
  const take = (oldestFirst: string[]): void => {
    for (const id of oldestFirst.reverse()) {
      if (recent.length === most) return;
      if (id !== "" && !recent.includes(id) && statOf(runFolder(project, id))?.isDirectory()) recent.unshift(id);
    }
  };
  take(noted);
  if (recent.length < most) take(sortRunIds(listRunIds(project)));
  return recent;
}

export function readRunMessage(project: Project, id: string): Message | undefined {
  return messageIfReadable(project, messageFile(runFolder(project, id)));
}

export interface AttemptRecord {
  attempt: number;
  /** Its log's name in the run folder. */
  log: string;
  exit_code: number;
  /** Why it failed; absent if it passed. */
  reason?: string;
  start: string;
  end: string;
}

/** `run.json`. Writing it is the commit point of a run. */
export interface RunRecord {
  message_id: string;
  routine: string;
  trigger: string;
  /** Absent in the records of 1.0 and of the Rust decree. */
  origin?: Origin;
  migration?: string;
  /** The migration's content hash when it ran. */
  migration_sum?: string;
  /** The Backlog.md task, for an agent's run. */
  task?: string;
  outcome: "done" | "dead";
  reason?: string;
  attempts: number;
  /** Set on a dead letter that used up all its attempts. */
  max_attempts?: number;
  exit_code: number;
  start: string;
  end: string;
  duration_s: number;
  attempt_log: AttemptRecord[];
  /** The outbox files that became follow-ups, and those that went to `outbox/dead/`. */
  follow_ups?: string[];
  refused?: { file: string; reason: string }[];
  ai?: AiUsage;
  changes?: Changes;
  flags?: Flag[];
}

/** What a run has changed in its workspace: two git trees, and the paths from the project's root that differ. */
export interface Changes {
  from: string;
  to: string;
  files: string[];
}

export const recordFile = (runDir: string): string => `${runDir}/run.json`;

export function saveRunRecord(runDir: string, record: RunRecord, sync: boolean): void {
  writeAtomic(recordFile(runDir), `${JSON.stringify(record, null, 2)}\n`, { sync });
}

/** A dead letter that is queued again keeps its folder, where its old records are numbered from 1. */
export function oldRecordFile(runDir: string, number: number): string {
  return `${runDir}/run-${number}.json`;
}

export function countOldRecords(namesInFolder: string[]): number {
  return namesInFolder.filter((name) => /^run-\d+\.json$/.test(name)).length;
}

/** Also reads the Rust decree's records, which have no outcome and may have no time zone. */
export function readRunRecord(runDir: string): RunRecord | undefined {
  const stored = readJson<RunRecord>(recordFile(runDir));
  if (typeof stored?.exit_code !== "number") return undefined;
  stored.outcome ??= stored.exit_code === 0 ? "done" : "dead";
  stored.attempt_log ??= [];
  return stored;
}
