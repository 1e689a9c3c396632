// Which migrations may run out of order: `needs`, `process NAME…` and `--keep-going`.
import { existsSync } from "node:fs";
import { parseJson } from "../../os/files.ts";
import { didYouMean, shellWord, someOf } from "../../os/text.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import {
  listMigrationFolder,
  type Migration,
  matchMigrations,
  readMigration,
} from "../../project/migrations/migrations.ts";
import { type Flag, readReceipt } from "../../project/migrations/receipts.ts";
import { changedFiles, recordsOfChain } from "../../runs/chain.ts";
import { DIFF, runFolder } from "../../runs/folders.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { migrationOf, type Origin } from "../../runs/origin.ts";
import { listDeadLetters } from "../../runs/queue.ts";

/** What one `process` is asked to run. With neither, it is every migration in order, until one cannot run. */
export interface Selection {
  only?: Set<string>;
  keepGoing?: boolean;
}

/** The migrations that these words name, one each. */
export function findNamed(project: Project, words: string[]): Set<string> {
  const all = listMigrationFolder(project.migrations).markdown;
  const nameOf = (word: string): string => {
    const [name, ...others] = matchMigrations(all, word);
    if (name && others.length === 0) return name;
    const cause = name ? `'${word}' matches ${someOf([name, ...others])}` : `no migration matches '${word}'`;
    const guess = name ? `Name one in full, such as ${shellWord(name)}.` : didYouMean(word, all.map(stemOf), 2);
    throw new UserError({ cause, next: guess ?? "Run `decree status` to see the migrations." });
  };
  return new Set(words.map(nameOf));
}

/** The migrations in its `needs`. Without `names` it needs all before it, as it does if decree cannot use the value. */
export function needsOf(project: Project, { name, message }: Migration): { names?: string[]; warning?: Problem } {
  const { value, line } = message.fields.get("needs") ?? {};
  if (!value?.trim()) return {};
  const unusable = (why: string): { warning: Problem } => {
    const cause = `needs ${why}, so this migration waits for all before it`;
    const next = "Name earlier migrations by number or by file, as in `needs: [03, 05]`.";
    return { warning: { file: message.file, line, cause, next } };
  };
  const [all, ledger] = [listMigrationFolder(project.migrations).markdown, readLedger(project)];
  const listed = value.startsWith("[") ? parseJson<unknown[]>(value) : undefined;
  // A file's name may hold a comma or a space.
  const split = (text: string, between: RegExp): string[] =>
    matchMigrations(all, text.trim()).length > 0 ? [text] : text.split(between).filter(Boolean);
  const words = listed?.map(String) ?? split(value, /,/).flatMap((part) => split(part, /\s+/));
  const names: string[] = [];
  for (const word of words.map((each) => each.trim())) {
    const present = matchMigrations(all, word);
    // A processed migration's file may have been removed.
    const found = present.length > 0 ? present : matchMigrations([...ledger.names], word);
    if (found.length === 0) return unusable(`names "${word.slice(0, 100)}", which is no migration`);
    const earlier = found.filter((each) => ledger.has(each) || all.indexOf(each) < all.indexOf(name));
    if (earlier.length === 0) return unusable(`names ${found[0]}, which does not come before it`);
    names.push(...earlier);
  }
  return { names: [...new Set(names)] };
}

/** Why the migration must wait, if it must. `unrun` has the pending ones before it that will not have run by then. */
export function unmetNeed(project: Project, migration: Migration, unrun: string[]): Problem | undefined {
  const { names } = needsOf(project, migration);
  const { file, fields } = migration.message;
  const line = fields.get("needs")?.line;
  const undone = names?.find((name) => readReceipt(project, name)?.outcome === "undone");
  if (undone) {
    const next = `Run that again with \`decree retry ${shellWord(undone)}\`, or take it out of \`needs\`.`;
    return { file, line, cause: `this migration needs ${undone}, which was undone`, next };
  }
  const lacking = names?.filter((name) => unrun.includes(name)) ?? unrun;
  if (lacking.length === 0) return undefined;
  const needed = names ? someOf(lacking) : `all before it, and so ${someOf(lacking)}`;
  const cause = `this migration needs ${needed}, which ${lacking.length > 1 ? "have" : "has"} not run`;
  const next = names ? "Run that first." : "Run that first, or list all that it depends on, as in `needs: [01]`.";
  return { file, line, cause, next };
}

/** The finished migrations that list this one in their `needs`. */
export function doneThatNeed(project: Project, name: string): string[] {
  const needsIt = (each: string): boolean =>
    orProblem(() => needsOf(project, readMigration(project, each))).value?.names?.includes(name) ?? false;
  const all = listMigrationFolder(project.migrations).markdown;
  return all
    .slice(all.indexOf(name) + 1)
    .filter((each) => readReceipt(project, each)?.outcome === "done" && needsIt(each));
}

/** The flag for a run in the checkout, if the migrations that it overtakes have left their work there. */
export function flagOfLeftovers(project: Project, overtaken: string[]): Flag | undefined {
  const isOvertaken = ({ origin }: { origin: Origin }): boolean => overtaken.includes(migrationOf(origin)?.name ?? "");
  const unfinished = listUnfinished(project).filter(isOvertaken);
  const chains = new Set([...listDeadLetters(project).filter(isOvertaken), ...unfinished].map(({ chain }) => chain));
  const records = [...chains].flatMap((chain) => (chain ? recordsOfChain(project, chain, 0) : []));
  const files = records.flatMap((record) => {
    // A run that has a diff had snapshots, and then its record lists only what no rollback took out.
    const hadSnapshots = existsSync(`${runFolder(project, record.message_id)}/${DIFF}`);
    return record.workspace ? [] : hadSnapshots ? (record.changes?.files ?? []) : changedFiles(project, record);
  });
  const left = [...new Set([...files, ...unfinished.flatMap(({ snapshots }) => snapshots?.changes?.files ?? [])])];
  const text = `It ran on top of the unfinished work that an earlier migration left in ${someOf(left)}.`;
  return left.length > 0 ? { kind: "unfinished_work", text } : undefined;
}
