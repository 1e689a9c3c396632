import { shellWord, someOf } from "../os/text.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { findEdited, findLate, findMisordered, findRenames } from "../project/drift.ts";
import { splitFrontMatter } from "../project/front-matter.ts";
import { letterField, listDeadLetters, ORIGIN } from "../project/inbox.ts";
import { type Project, stemOf } from "../project/layout.ts";
import type { Ledger } from "../project/ledger.ts";
import { type Migration, type MigrationQueue, readMigration, readMigrationText } from "../project/migrations.ts";
import { blockedByFollowUp } from "../runner/blocked.ts";
import type { Stop, Stopped } from "../runner/events.ts";

/** Empty migrations are looked for among this many pending ones, so that a long queue costs no more. */
const MOST_READ = 200;

/** What a person should know about the migrations before they run. None of it stops them. */
export function reviewMigrations(
  project: Project,
  ledger: Ledger,
  queue: MigrationQueue,
  edited: string[] = findEdited(project, ledger, queue),
): Problem[] {
  const problems: Problem[] = [];
  // A likely rename has a message of its own, and the advice here would make it run twice.
  const renames = findRenames(project, ledger, queue, queue.pending);
  const oldNames = new Set(renames.values());
  const missing = queue.missing.filter((name) => !oldNames.has(name));
  if (edited.length > 0) {
    const name = shellWord(edited[0] ?? "");
    problems.push({
      cause: `edited since it was processed, and not run again: ${someOf(edited)}`,
      next: `Accept the edit with \`decree skip ${name}\`, or run the new text with \`decree retry ${name}\`.`,
    });
  }
  if (missing.length > 0) {
    const restore = `Restore the file, or accept that it is gone with \`decree skip ${shellWord(missing[0] ?? "")}\`.`;
    // One that was both renamed and edited cannot be told from a new one.
    const renamed = " If a pending one is its new name, skip that too, or it runs again.";
    const next = restore + (queue.pending.length > renames.size ? renamed : "");
    problems.push({ cause: `processed, but missing from .decree/migrations/: ${someOf(missing)}`, next });
  }
  const late = findLate(queue).filter((name) => !renames.has(name));
  if (late.length > 0) {
    problems.push({ cause: `late, so it runs after migrations that sort behind it: ${someOf(late)}` });
  }
  const empty = queue.pending.slice(0, MOST_READ).filter((name) => isEmpty(project, name));
  if (empty.length > 0) {
    const next = "Write what to do below the front matter, or hold it back with `draft: true`.";
    problems.push({ cause: `empty, so its routine gets no instructions: ${someOf(empty)}`, next });
  }
  const [first, second] = findMisordered(queue.pending) ?? [];
  if (first) {
    const cause = `${first} runs before ${second}, because the order is alphabetical and not numeric`;
    problems.push({ cause, next: "If that is wrong, pad the numbers with zeros." });
  }
  return problems;
}

function isEmpty(project: Project, name: string): boolean {
  const text = orProblem(() => readMigrationText(project, name)).value;
  if (text === undefined) return false;
  const parts = splitFrontMatter(text);
  if (typeof parts === "string") return text.trim() === "";
  return parts.body.trim() === "" && orProblem(() => readMigration(project, name)).value?.draft === false;
}

/** A ledger that was emptied or lost would run everything again. This reads every hash, so `status` leaves it out. */
export function reviewUnlisted(ledger: Ledger, queue: MigrationQueue): Problem[] {
  const unlisted = queue.pending.filter((name) => ledger.sums.has(name));
  if (unlisted.length === 0) return [];
  const cause = `processed before, but no longer in .decree/processed.md, and so pending: ${someOf(unlisted)}`;
  return [{ cause, next: "If that is not meant, restore the ledger or use `decree skip NAME`." }];
}

/** Why the queue must stop before this migration, if it must. `oldName` is the missing one that it may really be. */
export function stopBefore({ name, draft, message }: Migration, oldName: string | undefined): Stop | undefined {
  const { file, fields } = message;
  if (oldName !== undefined) {
    const word = shellWord(name);
    const cause = `this looks like a rename of ${oldName}, which is already processed`;
    const next = `If it is, run \`decree skip ${word}\`. To run it all the same, run \`decree retry ${word}\`.`;
    return { kind: "pending", problem: { file, cause, next } };
  }
  if (!draft) return undefined;
  const next = "When it is ready, remove the `draft: true` line and run `decree process`.";
  return {
    kind: "pending",
    problem: { file, line: fields.get("draft")?.line, cause: "this migration is a draft", next },
  };
}

/** Migrations' chains that have a dead follow-up, each with the stop that it causes. */
export type Blockers = Map<string | undefined, Stopped>;

export function blockedChains(project: Project): Blockers {
  const blockers: Blockers = new Map();
  for (const letter of listDeadLetters(project)) {
    const origin = letterField(letter, ORIGIN);
    if (origin) blockers.set(letterField(letter, "chain"), blockedByFollowUp(stemOf(letter.name), origin));
  }
  return blockers;
}
