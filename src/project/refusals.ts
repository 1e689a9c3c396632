import { SECOND } from "../os/clock.ts";
import { statIfReadable } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import type { DeadLetter } from "./inbox.ts";
import type { Project } from "./layout.ts";
import { readRunRecord } from "./run-record.ts";
import { runFolder } from "./runs.ts";

interface Refusal {
  /** The run that wrote the follow-up. */
  parent: string;
  reason: string;
}

/**
 * Finds out why follow-ups are in `outbox/dead/`. Only the parent's record says so, and the file does not name its
 * parent, so `newestFirst` is read until every letter is accounted for.
 */
export function findRefusals(project: Project, letters: DeadLetter[], newestFirst: string[]): Map<DeadLetter, Refusal> {
  const found = new Map<DeadLetter, Refusal>();
  const dated = letters
    .map((letter) => ({ letter, movedAt: statIfReadable(letter.path)?.ctimeMs ?? 0 }))
    .sort((a, b) => b.movedAt - a.movedAt);
  const unexplained = Map.groupBy(dated, ({ letter }) => withoutCopyNumber(letter.name));
  for (const parent of newestFirst) {
    if (found.size === letters.length) break;
    const { refused, end = "" } = orProblem(() => readRunRecord(runFolder(project, parent))).value ?? {};
    for (const entry of Array.isArray(refused) ? refused : []) {
      const namesakes = unexplained.get(withoutCopyNumber(String(entry?.file))) ?? [];
      // A later run's file of the same name may have been dropped since.
      const match = (namesakes[0]?.movedAt ?? 0) + SECOND >= Date.parse(end) ? namesakes.shift() : undefined;
      if (match) found.set(match.letter, { parent, reason: entry.reason });
    }
  }
  return found;
}

const withoutCopyNumber = (name: string): string => name.replace(/(\.\d+)*\.md$/i, "");
