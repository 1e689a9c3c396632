import { readJson, writeAtomic } from "../os/files.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { AiUsage } from "./calls.ts";
import type { Origin } from "./origin.ts";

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
  /** The first line of its message. */
  title?: string;
  /** The Backlog.md task, for an agent's run. */
  task?: string;
  outcome: "done" | "dead" | "cancelled";
  reason?: string;
  /** Set if its AI answered `VERDICT: BLOCKED`. */
  blocked?: true;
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
  /** Absent for the checkout. */
  workspace?: "worktree";
  /** The commit that it landed. */
  commit?: string;
  /** The work of its chain so far, if it passed and a later step is to land that. */
  unlanded?: UnlandedWork;
  flags?: Flag[];
}

/** `head` is one commit on top of `base`, made in the worktree at `top`. `check` is the latest that a step had. */
export interface UnlandedWork {
  top: string;
  base: string;
  head: string;
  check: string;
  checkStep?: CheckStep;
  /** A step has changed files since that check passed. */
  unchecked?: true;
  sandbox?: boolean | string[];
}

/** The step whose check a chain hands on. That check keeps the step's settings, and the fields of its message. */
export type CheckStep = { id: string; timeoutS?: number; checkRetries?: number };

/** What a run has changed in its workspace: two git trees, and the paths from the project's root that differ. */
export interface Changes {
  from: string;
  to: string;
  files: string[];
}

/** The kind of flag on a run that landed nothing, since a pull had brought its migration in as processed. */
export const SUPERSEDED = "superseded";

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
