import { distance } from "fastest-levenshtein";
import { mayBeAfter, readJson, statOf, writeAtomic } from "../../os/files.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { hasReceipt, type Ledger, recordedSums } from "../../project/migrations/ledger.ts";
import { type MigrationQueue, migrationBody, sumOfFile } from "../../project/migrations/migrations.ts";
import { listRunIds, readRunMessage } from "../../runs/folders.ts";
import { runsOfMigration } from "../../runs/lookup.ts";

/** What the last look at the files found, so that the next need only hash those touched since. */
interface LastLook {
  at: number;
  folder: number;
  /** Files that were edited or still pending then. */
  toRecheck: string[];
}

/** Below this many files, hashing them all is as quick as remembering. */
const WORTH_REMEMBERING = 100;

/** Processed migrations whose text is no longer what ran. */
export function findEdited(project: Project, ledger: Ledger, queue: MigrationQueue): string[] {
  const look = { at: Date.now(), folder: statOf(project.migrations)?.ino ?? 0 };
  const last = readJson<LastLook>(`${project.state}/last-look.json`);
  const since = last && last.folder === look.folder && last.at <= look.at ? last.at : 0;
  const toRecheck = new Set(last?.toRecheck);
  const touched = (name: string): boolean =>
    since === 0 || toRecheck.has(name) || mayBeAfter(statOf(`${project.migrations}/${name}`)?.ctimeMs, since);
  const suspects = queue.all.filter((name) => ledger.has(name) && touched(name));
  const edited = suspects.filter((name) => {
    const sums = recordedSums(project, ledger, name);
    return sums.length > 0 && !sums.includes(sumOfFile(project, name) ?? "");
  });
  if (suspects.length >= WORTH_REMEMBERING) {
    const found: LastLook = { ...look, toRecheck: [...edited, ...queue.pending] };
    // A read-only project is merely slower.
    orProblem(() => writeAtomic(`${project.state}/last-look.json`, JSON.stringify(found)));
  }
  return edited;
}

/** Whether the ledger is as the Rust decree kept it. `process` then gives each name a receipt. */
export function predatesReceipts(ledger: Ledger): boolean {
  return ledger.receipts.size === 0 && ledger.sums.size === 0;
}

/** Processed migrations that nothing vouches for, as when a revert has taken the work and left the line. */
export function findWithoutReceipt(ledger: Ledger, { all }: MigrationQueue): string[] {
  return predatesReceipts(ledger) ? [] : all.filter((name) => ledger.has(name) && !hasReceipt(ledger, name));
}

/** Only this many missing migrations, and this much of each text, are compared for likeness. */
const MOST_COMPARED = { migrations: 10, characters: 2000 };

/** Gives the missing processed migration that a pending file may really be, under a new name and perhaps edited. */
export function renamedFrom(project: Project, ledger: Ledger, missing: string[]): (name: string) => string | undefined {
  if (missing.length === 0) return () => undefined;
  // A line may have been typed as a list item or a path.
  const partsOf = (name: string): { number: string; words: string } => {
    const stem = stemOf(name.replace(/^[-*] |^.*\//, ""))
      .normalize()
      .toLowerCase();
    const [, number = "", words = ""] = /^(v?\d[\d._-]*)?\W*(.*)$/s.exec(stem) ?? [];
    return { number: number.replace(/\D+$/, ""), words: words || stem };
  };
  const keysOf = (name: string): string[] => [partsOf(name).words, ...recordedSums(project, ledger, name)];
  const byKey = new Map(missing.flatMap((name) => keysOf(name).map((key) => [key, name] as const)));
  const ids = listRunIds(project);
  const compared = missing.slice(-MOST_COMPARED.migrations).map((name) => {
    const first = runsOfMigration(project, name, ids).findLast((id) => id.endsWith("-0"));
    return { name, text: first && readRunMessage(project, first)?.body.slice(0, MOST_COMPARED.characters) };
  });
  return (name) => {
    const { number, words } = partsOf(name);
    const text = migrationBody(project, name).slice(0, MOST_COMPARED.characters);
    const isAlike = (old: (typeof compared)[number]): boolean => {
      const sameNumber = number !== "" && partsOf(old.name).number === number;
      if (!old.text) return sameNumber;
      return distance(old.text, text) < Math.max(old.text.length, text.length) * (sameNumber ? 0.5 : 0.1);
    };
    return byKey.get(sumOfFile(project, name) ?? "") ?? byKey.get(words) ?? compared.find(isAlike)?.name;
  };
}

/** Those of `names` that are likely renames, each with its old name. */
export function findRenames(
  project: Project,
  ledger: Ledger,
  { missing }: MigrationQueue,
  names: string[],
): Map<string, string> {
  const oldNameOf = renamedFrom(project, ledger, missing);
  const renames = new Map<string, string>();
  for (const name of names) {
    const oldName = oldNameOf(name);
    if (oldName !== undefined) renames.set(name, oldName);
  }
  return renames;
}

/** Pending migrations that sort before one that is already processed. */
export function findLate({ all, pending }: MigrationQueue): string[] {
  let inOrder = 0;
  while (inOrder < pending.length && pending.at(-1 - inOrder) === all.at(-1 - inOrder)) inOrder++;
  return pending.slice(0, pending.length - inOrder);
}

/** Two neighbours that run in the opposite order to their numbers, such as `10-b.md` before `9-a.md`. */
export function findMisordered(pending: string[]): [string, string] | undefined {
  const padded = pending.map((name) => name.replace(/\d+/g, (digits) => digits.padStart(20, "0")));
  const at = padded.findIndex((name, index) => name > (padded[index + 1] ?? name));
  return at < 0 ? undefined : [pending[at] ?? "", pending[at + 1] ?? ""];
}
