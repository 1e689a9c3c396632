import { statIfReadable } from "../../os/files.ts";
import { isoTime } from "../../os/time-text.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, shown, stemOf } from "../../project/layout.ts";
import { runFolder } from "../../runs/folders.ts";
import { migrationOf } from "../../runs/origin.ts";
import type { QueuedFile } from "../../runs/queue.ts";
import { readRunRecord } from "../../runs/record.ts";
import { holdOfLetter } from "../../sources/migrations/holds.ts";

export interface DeadLetterReport {
  name: string;
  file: string;
  /** True for a follow-up in `outbox/dead/`, which never ran. */
  refused: boolean;
  /** The run whose log tells more: its own, or a refused follow-up's parent. */
  run?: string;
  reason?: string;
  since: string;
  /** The migration that it is, or that began its chain. */
  migration?: string;
  /** The Backlog.md task that an agent gave up. */
  task?: string;
  /** The cron job that queued it. */
  cron?: string;
  /** Whether later migrations wait until it is retried or skipped. */
  holds_queue: boolean;
}

/** Those that hold the queue come first, then the newest. */
export function reportDeadLetters(project: Project, letters: QueuedFile[]): DeadLetterReport[] {
  const reports = letters.map((letter) => {
    const { name, path, id = stemOf(name), origin, refusal } = letter;
    const at = statIfReadable(path)?.mtimeMs ?? Date.now();
    const report = {
      ...{ name, file: shown(project, path), refused: refusal !== undefined, run: refusal ? refusal.parent : id },
      reason: refusal ? refusal.reason : orProblem(() => readRunRecord(runFolder(project, id))?.reason).value,
      since: isoTime(at),
      migration: migrationOf(origin)?.name,
      task: origin.kind === "task" ? origin.task : undefined,
      cron: origin.kind === "cron" ? origin.name : undefined,
      holds_queue: holdOfLetter(project, letter) !== undefined,
    };
    return { at, report };
  });
  reports.sort((a, b) => Number(b.report.holds_queue) - Number(a.report.holds_queue) || b.at - a.at);
  return reports.map(({ report }) => report);
}
