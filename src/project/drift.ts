import { mayBeAfter } from "../os/changes.ts";
import { readJson, statOf } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { type Project, stateFile, stemOf } from "./layout.ts";
import { contentSum, type Ledger } from "./ledger.ts";
import { type MigrationQueue, readMigrationText } from "./migrations.ts";

/** What the last look at the files found, so that the next need only hash those touched since. */
interface LastLook {
  at: number;
  folder: number;
  /** Files that were edited or still pending then. */
  unsettled: string[];
}

/** Below this many files, hashing them all is as quick as remembering. */
const WORTH_REMEMBERING = 100;

/** Processed migrations whose text is no longer what ran. */
export function findEdited(project: Project, ledger: Ledger, queue: MigrationQueue): string[] {
  const look = { at: Date.now(), folder: statOf(project.migrations)?.ino ?? 0 };
  const last = readJson<LastLook>(`${project.state}/last-look.json`);
  const since = last && last.folder === look.folder && last.at <= look.at ? last.at : 0;
  const unsettled = new Set(last?.unsettled);
  const touched = (name: string): boolean =>
    since === 0 || unsettled.has(name) || mayBeAfter(statOf(`${project.migrations}/${name}`)?.ctimeMs, since);
  const suspects = queue.all.filter((name) => ledger.names.has(name) && touched(name) && ledger.sums.has(name));
  const edited = suspects.filter((name) => !ledger.sums.get(name)?.includes(sumOfFile(project, name) ?? ""));
  if (suspects.length >= WORTH_REMEMBERING) {
    const found: LastLook = { ...look, unsettled: [...edited, ...queue.pending] };
    // A read-only project is merely slower.
    orProblem(() => writeAtomic(stateFile(project, "last-look.json"), JSON.stringify(found)));
  }
  return edited;
}

export function sumOfFile(project: Project, name: string): string | undefined {
  return orProblem(() => contentSum(readMigrationText(project, name))).value;
}

/** The missing processed migration that a pending file may really be: the same content, or nearly the same name. */
export function renamedFrom(ledger: Ledger, missing: string[]): (name: string, sum: string) => string | undefined {
  const loosely = (name: string): string =>
    stemOf(name.replace(/^[-*] |^.*\//, ""))
      .normalize()
      .toLowerCase();
  const keysOf = (name: string): string[] => [loosely(name), ...(ledger.sums.get(name) ?? [])];
  const byKey = new Map(missing.flatMap((name) => keysOf(name).map((key) => [key, name] as const)));
  return (name, sum) => (byKey.size === 0 ? undefined : (byKey.get(sum) ?? byKey.get(loosely(name))));
}

/** Those of `names` that are likely renames, each with its old name. */
export function findRenames(
  project: Project,
  ledger: Ledger,
  { missing }: MigrationQueue,
  names: string[],
): Map<string, string> {
  const oldNameOf = renamedFrom(ledger, missing);
  const renames = new Map<string, string>();
  for (const name of missing.length > 0 ? names : []) {
    const oldName = oldNameOf(name, sumOfFile(project, name) ?? "");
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
