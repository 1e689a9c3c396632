import { readUserText } from "../os/files.ts";
import { UserError } from "../os/user-error.ts";
import { checkExportable } from "./field-variables.ts";
import { listMarkdown, type Project, shown } from "./layout.ts";
import { contentSum, type Ledger } from "./ledger.ts";
import { fieldSwitch, type Message, parseMessage } from "./message.ts";

export interface Migration {
  name: string;
  message: Message;
  draft: boolean;
  sum: string;
}

/** How the migration files stand against the ledger, each list in run order. */
export interface MigrationQueue {
  all: string[];
  pending: string[];
  /** In the ledger, with no file. */
  missing: string[];
}

export function listMigrations(project: Project, ledger: Ledger): MigrationQueue {
  const all = listMarkdown(project.migrations);
  const pending = all.filter((name) => !ledger.names.has(name));
  if (all.length - pending.length === ledger.names.size) return { all, pending, missing: [] };
  const files = new Set(all);
  return { all, pending, missing: [...ledger.names].filter((name) => !files.has(name)) };
}

/** Throws an error that names the file and line if the migration could not run as it is. */
export function readMigration(project: Project, name: string): Migration {
  if (/^\s|[\r\n]/.test(name)) {
    const cause = "the ledger cannot hold a name that starts with a space or has a line break";
    throw new UserError({ file: `.decree/migrations/${name}`, cause, next: "Rename the file." });
  }
  const text = readMigrationText(project, name);
  const message = parseMessage(text, shown(project, `${project.migrations}/${name}`));
  checkExportable(message);
  return { name, message, draft: fieldSwitch(message, "draft") ?? false, sum: contentSum(text) };
}

export function readMigrationText(project: Project, name: string): string {
  const path = `${project.migrations}/${name}`;
  return readUserText(path, shown(project, path));
}

/** The migrations that a word stands for: a file name or path, with or without `.md`, a number, or a name's start. */
export function matchMigrations(names: readonly string[], word: string): string[] {
  const wanted = (word.split("/").at(-1) ?? "").toLowerCase();
  const number = /^\d+$/.test(wanted) ? Number(wanted) : undefined;
  const tests: ((name: string) => boolean)[] = [
    (name) => name === word,
    (name) => [wanted, `${wanted}.md`].includes(name.toLowerCase()),
    (name) => (number === undefined ? name.toLowerCase().startsWith(wanted) : Number.parseInt(name, 10) === number),
  ];
  for (const test of wanted === "" ? [] : tests) {
    const found = names.filter(test);
    if (found.length > 0) return found;
  }
  return [];
}
