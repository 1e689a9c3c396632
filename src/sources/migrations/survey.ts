import { existsSync } from "node:fs";
import { otherBranch } from "../../ai/wait.ts";
import { askGit } from "../../os/git.ts";
import { shellWord, someOf } from "../../os/text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { hasReceipt, readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations, type Migration, readMigration, readMigrations } from "../../project/migrations/migrations.ts";
import { receiptName } from "../../project/migrations/receipts.ts";
import { chainOfFile, isSentFile } from "../../project/queue/inbox.ts";
import { heldByFollowUp, type Stop } from "../../runner/events.ts";
import { isDoneByOtherChain } from "../../runs/feedback.ts";
import { listRunIds } from "../../runs/folders.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { runsOfMigration } from "../../runs/lookup.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listDeadLetters, listQueued, type QueuedFile } from "../../runs/queue.ts";
import { findEdited, findLate, findMisordered, findRenames, findWithoutReceipt } from "./drift.ts";
import { needsOf, unmetNeed } from "./needs.ts";

export type Survey = ReturnType<typeof surveyMigrations>;

/** How the migrations stand. Of those that are pending, the first `most` are read. */
export function surveyMigrations(project: Project, most: number = Number.POSITIVE_INFINITY) {
  const ledger = readLedger(project);
  const queue = listMigrations(project, ledger);
  const results = readMigrations(project, queue.pending.slice(0, most));
  const read = results.flatMap(({ value }) => value ?? []);
  const renames = findRenames(project, ledger, queue, queue.pending.slice(0, most));
  const edited = findEdited(project, ledger, queue);
  const broken = results.flatMap(({ problem }) => problem ?? []);
  const stopOf = (migration: Migration, unrun: string[] = []): Problem | undefined =>
    stopBefore(project, migration, renames.get(migration.name), unrun)?.problem;
  return { project, ledger, queue, read, broken, renames, edited, stopOf };
}

/** Why each `wanted` migration would not run, in a `process` that passes over what cannot and in which none fails. */
export function stopsOutOfOrder({ read, stopOf }: Survey, wanted: (name: string) => boolean) {
  const unrun: string[] = [];
  const stops = new Map<string, Problem | undefined>();
  for (const migration of read) {
    const { name } = migration;
    if (wanted(name)) stops.set(name, stopOf(migration, unrun));
    if (!wanted(name) || stops.get(name)) unrun.push(name);
  }
  return stops;
}

/** What a person should know about the migrations before they run. None of it stops them. */
export function warningsOf(survey: Survey): Problem[] {
  const { project, ledger, queue, read, renames, edited } = survey;
  const problems = [...ledger.warnings, ...read.flatMap((migration) => needsOf(project, migration).warning ?? [])];
  // A likely rename has a message of its own, and the advice here would make it run twice.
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
  const late = findOvertaken(survey);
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
  // A ledger that was emptied or lost would run everything again.
  const unlisted = queue.pending.filter((name) => hasReceipt(ledger, name));
  if (unlisted.length > 0) {
    const cause = `processed before, but no longer in .decree/processed.md, and so pending: ${someOf(unlisted)}`;
    problems.push({ cause, next: "If that is not meant, restore the ledger or use `decree skip NAME`." });
  }
  return problems;
}

/** The pending migrations that have never run, and that a later one has gone before without saying that it may. */
function findOvertaken({ project, ledger, queue, renames }: Survey): string[] {
  const late = findLate(queue).filter((name) => !renames.has(name));
  // One that lists its needs has said that it may go first.
  const mayGoFirst = (name: string): boolean =>
    !ledger.has(name) || orProblem(() => readMigration(project, name)).value?.message.fields.has("needs") === true;
  if (late.length === 0 || queue.all.slice(queue.all.indexOf(late[0] ?? "")).every(mayGoFirst)) return [];
  const ids = listRunIds(project);
  return late.filter((name) => runsOfMigration(project, name, ids).length === 0);
}

/**
 * Why this migration cannot start, if it cannot. `oldName` is the missing one that it may really be, and `unrun` has
 * the pending ones that it would overtake.
 */
export function stopBefore(
  project: Project,
  migration: Migration,
  oldName: string | undefined,
  unrun: string[],
): Stop | undefined {
  const { name, draft, message } = migration;
  const { file, fields } = message;
  if (oldName !== undefined) {
    const word = shellWord(name);
    const cause = `this looks like a rename of ${oldName}, which is already processed`;
    const next = `If it is, run \`decree skip ${word}\`. To run it all the same, run \`decree retry ${word}\`.`;
    return { kind: "pending", problem: { file, cause, next } };
  }
  const next = "When it is ready, remove the `draft: true` line and run `decree process`.";
  const problem = draft
    ? { file, line: fields.get("draft")?.line, cause: "this migration is a draft", next }
    : unmetNeed(project, migration, unrun);
  return problem && { kind: "pending", problem };
}

/** A stash that was made during a retry takes the migration's line out again when it is popped. */
export function stopAtConflict({ project, ledger, queue }: Survey): Stop | undefined {
  const unlisted = queue.pending.filter((name) => hasReceipt(ledger, name));
  const unmerged = unlisted.length > 0 && askGit(project.root, "ls-files", "-z", "--unmerged", ".decree/receipts");
  const name = unmerged && unlisted.find((each) => unmerged.includes(`/${receiptName(each)}\0`));
  if (!name) return undefined;
  const cause = `${name} has been processed, and git has taken it out of the ledger with a conflict`;
  const next = `Run \`decree skip ${shellWord(name)}\` to keep it as done, and then \`git add .decree\`.`;
  return { kind: "pending", problem: { cause, next } };
}

/** A chain that cannot go on until a person acts. */
export interface Hold {
  /** A step of it is a dead letter, or was refused, or the chain belongs on another git branch. */
  kind: "dead" | "refused" | "branch";
  chain?: string;
  migration?: string;
  stop: Stop;
}

export function listHolds(project: Project, letters: QueuedFile[] = listDeadLetters(project)): Hold[] {
  const begun = [
    ...listQueued(project, project.inbox, (name) => !isSentFile(name) && chainOfFile(name) !== undefined),
    ...listUnfinished(project).filter(({ live }) => !live),
  ];
  const byBranch = begun.flatMap(({ origin, branch, chain, id }): Hold[] => {
    const migration = migrationOf(origin)?.name;
    // This branch may lack the migration, and then `retry` knows only the chain.
    const word = migration && existsSync(`${project.migrations}/${migration}`) ? migration : (chain ?? id);
    const problem = origin.kind === "task" ? undefined : otherBranch(project.root, branch, word);
    return problem ? [{ kind: "branch", chain, migration, stop: { kind: "pending", problem } }] : [];
  });
  const oneForEachChain = new Map(byBranch.map((hold) => [hold.chain, hold]));
  return [...letters.flatMap((letter) => holdOfLetter(project, letter) ?? []), ...oneForEachChain.values()];
}

export function holdOfLetter(project: Project, { name, chain, origin, refusal, branch }: QueuedFile): Hold | undefined {
  const migration = origin.kind === "follow-up" ? origin.migration?.name : undefined;
  // A refused step has no steps behind it, so it holds only its migration.
  if (!migration || (refusal && readLedger(project).has(migration))) return undefined;
  const isForeign = otherBranch(project.root, branch) && !existsSync(`${project.migrations}/${migration}`);
  if (isForeign || isDoneByOtherChain(project, migration, chain)) return undefined;
  return {
    kind: refusal ? "refused" : "dead",
    chain,
    migration,
    stop: heldByFollowUp(stemOf(name), migration, refusal?.parent),
  };
}
