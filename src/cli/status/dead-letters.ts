import { statIfReadable } from "../../os/files.ts";
import { isoTime } from "../../os/time-text.ts";
import { orProblem } from "../../os/user-error.ts";
import { type DeadLetter, letterField, letterTask, ORIGIN } from "../../project/inbox.ts";
import { type Project, shown, stemOf } from "../../project/layout.ts";
import { findRefusals } from "../../project/refusals.ts";
import { readRunRecord } from "../../project/run-record.ts";
import { recentRunIds, runFolder } from "../../project/runs.ts";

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

/** How far back the parent of a refused follow-up is looked for. */
const RUNS_SEARCHED = 1000;

/** Those that hold the queue come first, then the newest. Only the first `explained` are given their reasons. */
export function reportDeadLetters(project: Project, letters: DeadLetter[], explained: number): DeadLetterReport[] {
  const ranked = letters
    .map((letter) => ({ letter, origin: letterField(letter, ORIGIN), at: diedAt(letter) }))
    .sort((a, b) => Number(!a.origin) - Number(!b.origin) || b.at - a.at);
  const refused = letters.filter((letter) => letter.refused);
  const searched = refused.length > 0 ? recentRunIds(project, RUNS_SEARCHED).reverse() : [];
  const refusals = findRefusals(project, refused, searched);
  return ranked.map(({ letter, origin, at }, index) => {
    const refusal = refusals.get(letter);
    const run = letter.refused ? refusal?.parent : (letterField(letter, "id") ?? stemOf(letter.name));
    const ownReason = (): string | undefined => readRunRecord(runFolder(project, run ?? ""))?.reason;
    return {
      name: letter.name,
      file: shown(project, letter.path),
      refused: letter.refused,
      run,
      reason: letter.refused || index >= explained ? refusal?.reason : orProblem(ownReason).value,
      since: isoTime(at),
      migration: letterField(letter, "migration") ?? origin,
      task: letterTask(letter),
      cron: /^cron:(.+)/s.exec(letterField(letter, "trigger") ?? "")?.[1],
      holds_queue: origin !== undefined,
    };
  });
}

function diedAt({ path }: DeadLetter): number {
  return statIfReadable(path)?.mtimeMs ?? Date.now();
}
