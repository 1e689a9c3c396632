import { shellWord, someOf } from "../../os/text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { hasReceipt, type Ledger } from "../../project/migrations/ledger.ts";
import { type Migration, type MigrationQueue, readMigration } from "../../project/migrations/migrations.ts";
import type { Stop } from "../../runner/events.ts";
import { findEdited, findLate, findMisordered, findRenames, findWithoutReceipt } from "./drift.ts";

/** Each named migration, or why it cannot be read. */
export function readEach(project: Project, names: string[]): { read: Migration[]; broken: Problem[] } {
  const results = names.map((name) => orProblem(() => readMigration(project, name)));
  return { read: results.flatMap(({ value }) => value ?? []), broken: results.flatMap(({ problem }) => problem ?? []) };
}

/** What a person should know about the migrations before they run. None of it stops them. `read` has the pending ones. */
export function reviewMigrations(
  project: Project,
  ledger: Ledger,
  queue: MigrationQueue,
  read: Migration[],
  edited: string[] = findEdited(project, ledger, queue),
): Problem[] {
  const problems: Problem[] = [];
  // A likely rename has a message of its own, and the advice here would make it run twice.
  const renames = findRenames(
    project,
    ledger,
    queue,
    read.map(({ name }) => name),
  );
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
    // One that was both renamed and rewritten cannot be told from a new one.
    const renamed = " If a pending one is its new name, skip that too, or it runs again.";
    const next = restore + (queue.pending.length > renames.size ? renamed : "");
    problems.push({ cause: `processed, but missing from .decree/migrations/: ${someOf(missing)}`, next });
  }
  const unvouched = findWithoutReceipt(ledger, queue);
  if (unvouched.length > 0) {
    const name = shellWord(unvouched[0] ?? "");
    problems.push({
      cause: `the ledger has no receipt for ${someOf(unvouched)}, so that work may be missing`,
      next: `Accept that with \`decree skip ${name}\`, or run it with \`decree retry ${name}\`.`,
    });
  }
  const late = findLate(queue).filter((name) => !renames.has(name));
  if (late.length > 0) {
    problems.push({ cause: `late, so it runs after migrations that sort behind it: ${someOf(late)}` });
  }
  const empty = read.filter(({ draft, message }) => !draft && message.body.trim() === "").map(({ name }) => name);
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

/** A ledger that was emptied or lost would run everything again. */
export function reviewUnlisted(ledger: Ledger, queue: MigrationQueue): Problem[] {
  const unlisted = queue.pending.filter((name) => hasReceipt(ledger, name));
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
