import { renameSync } from "node:fs";
import { removeFile, writeAtomic } from "../../os/files.ts";
import { maskSecrets } from "../../os/secrets.ts";
import { slugOf } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import { type Project, withQueueLock } from "../layout.ts";
import { readLedger } from "./ledger.ts";
import { listMigrations } from "./migrations.ts";
import { nextMigrationName } from "./numbering.ts";

/** A title on one line. */
export const cleanTitle = (text: string): string => text.replace(/[\s\p{Cc}]+/gu, " ").trim();

/** The names that migrations with these titles would get, and what a person should know of their order. */
export function nameMigrations(project: Project, titles: string[]): { names: string[]; warnings: Problem[] } {
  // A deleted migration's number is not used again: its name is still in the ledger.
  const { all, missing } = listMigrations(project, readLedger(project));
  const [names, warnings] = [[] as string[], [] as Problem[]];
  for (const title of titles) {
    const { name, widened } = nextMigrationName(
      [...all, ...missing, ...names],
      slugOf(maskSecrets(title), 50) || "migration",
    );
    if (widened) warnings.push({ cause: `the numbers have run out of digits; ${name} keeps the order by name` });
    names.push(name);
  }
  const later = all.find((other) => other > (names[0] ?? other));
  if (later) warnings.push({ cause: `${names[0]} sorts before ${later}, which is not numbered like it` });
  return { names, warnings };
}

/** Numbers and writes migrations, all or none. Each is whole on disk before the first gets its name. */
export function addMigrations(project: Project, titles: string[], textOf: (at: number, names: string[]) => string) {
  return withQueueLock(project, () => {
    const { names, warnings } = nameMigrations(project, titles);
    const paths = names.map((name) => `${project.migrations}/${name}`);
    const hidden = (at: number): string => `${project.migrations}/.new-${at}`;
    let named = 0;
    try {
      for (const at of names.keys()) writeAtomic(hidden(at), textOf(at, names));
      for (; named < paths.length; named++) renameSync(hidden(named), paths[named] as string);
    } catch (error) {
      for (const path of [...paths.slice(0, named), ...names.keys().map(hidden)]) removeFile(path);
      throw error;
    }
    return { files: names.map((name, at) => ({ name, path: paths[at] as string })), warnings };
  });
}
