import { readJson } from "../os/files.ts";
import { writeAtomic } from "../os/writes.ts";
import type { AiUsage } from "./ai-calls.ts";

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

/** `decree-progress.json`: what an unfinished run needs in order to go on. The prefix keeps clear of a routine's files. */
export interface Progress {
  start: string;
  /** How many attempt logs an earlier run under this id left. */
  earlier_logs: number;
  /** How many AI calls it left. */
  earlier_calls: number;
  /** The attempts that have failed so far. */
  attempt_log: AttemptRecord[];
  /** The routine that routing chose. */
  routine?: string;
  migration_sum?: string;
}

export function newProgress(start: string, migrationSum: string | undefined): Progress {
  return { start, earlier_logs: 0, earlier_calls: 0, attempt_log: [], migration_sum: migrationSum };
}

export const progressFile = (runDir: string): string => `${runDir}/decree-progress.json`;

export function readProgress(runDir: string): Progress | undefined {
  return readJson<Progress>(progressFile(runDir));
}

export function saveProgress(runDir: string, progress: Progress): void {
  writeAtomic(progressFile(runDir), JSON.stringify(progress));
}

export function attemptLogName(number: number): string {
  return number === 1 ? "routine.log" : `routine-${number}.log`;
}

/** The number in an attempt log's name, or undefined for any other file. */
export function attemptLogNumber(name: string): number | undefined {
  const match = /^routine(?:-(\d+))?\.log$/.exec(name);
  return match ? Number(match[1] ?? 1) : undefined;
}
