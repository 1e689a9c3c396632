import { listNames, sortByBytes, untilChanged } from "../../os/files.ts";
import { orProblem, UserError, type ValueOrProblem } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { isMarkdown, type Project, shown } from "../layout.ts";
import { checkExportable } from "../messages/field-variables.ts";
import { splitFrontMatter } from "../messages/front-matter.ts";
import { fieldSwitch, type Message, parseMessage } from "../messages/message.ts";
import { contentSum, type Ledger } from "./ledger.ts";

export interface Migration {
  name: string;
  message: Message;
  draft: boolean;
  sum: string;
}

/** How the migration files stand against the ledger, each list in run order. */
export interface MigrationQueue {
  all: readonly string[];
  pending: string[];
  /** In the ledger, with no file. */
  missing: string[];
}

/**
 * What `migrations/` holds: the `*.md` names in run order, and the rest. The folder only ever grows and a command asks
 * more than once, so it is listed again only when it has changed.
 */
export const listMigrationFolder = untilChanged((dir): Record<"markdown" | "others", readonly string[]> => {
  const { markdown = [], others = [] } = Object.groupBy(listNames(dir), (name) =>
    isMarkdown(name) ? "markdown" : "others",
  );
  return { markdown: sortByBytes(markdown), others };
});

export function listMigrations(project: Project, ledger: Ledger): MigrationQueue {
  const all = listMigrationFolder(project.migrations).markdown;
  const pending = all.filter((name) => !ledger.has(name));
  if (all.length - pending.length === ledger.names.size) return { all, pending, missing: [] };
  const files = new Set(all.map((name) => name.normalize()));
  return { all, pending, missing: [...ledger.names].filter((name) => !files.has(name)) };
}

/** Throws an error that names the file and line if the migration could not run as it is. `earlier` spares a parse. */
export function readMigration(project: Project, name: string, earlier?: Migration): Migration {
  return parseMigration(project, name, readMigrationText(project, name), earlier);
}

/** Reads all the files before it parses any, since a system call between two parses slows the parser by a quarter. */
export function readMigrations(project: Project, names: string[]): ValueOrProblem<Migration>[] {
  return names
    .map((name) => ({ name, text: orProblem(() => readMigrationText(project, name)) }))
    .map(({ name, text }) => (text.problem ? text : orProblem(() => parseMigration(project, name, text.value))));
}

function parseMigration(project: Project, name: string, text: string, earlier?: Migration): Migration {
  if (/^\s|[\r\n]/.test(name)) {
    const cause = "the ledger cannot hold a name that starts with a space or has a line break";
    throw new UserError({ file: `.decree/migrations/${name}`, cause, next: "Rename the file." });
  }
  const sum = contentSum(text);
  if (earlier?.sum === sum) return earlier;
  const message = parseMessage(text, shown(project, `${project.migrations}/${name}`));
  checkExportable(message);
  return { name, message, draft: fieldSwitch(message, "draft") ?? false, sum };
}

function readMigrationText(project: Project, name: string): string {
  const path = `${project.migrations}/${name}`;
  return readUserText(path, shown(project, path));
}

/** A migration's text without its front matter. Empty if the file is gone or cannot be read. */
export function migrationBody(project: Project, name: string): string {
  const text = orProblem(() => readMigrationText(project, name)).value ?? "";
  const header = splitFrontMatter(text);
  return typeof header === "string" ? text : header.body;
}

export function sumOfFile(project: Project, name: string): string | undefined {
  return orProblem(() => contentSum(readMigrationText(project, name))).value;
}

/** The migrations that a word stands for: a file name or path, with or without `.md`, a number, or a name's start. */
export function matchMigrations(names: readonly string[], word: string): string[] {
  const wanted = (word.split("/").at(-1) ?? "").normalize().toLowerCase();
  if (wanted === "") return [];
  const { byName, byNumber } = indexes.getOrInsertComputed(names, indexNames);
  const named = [wanted, `${wanted}.md`].flatMap((name) => byName.get(name) ?? []);
  if (named.length > 0) return named.includes(word) ? [word] : named;
  if (/^\d+$/.test(wanted)) return byNumber.get(Number(wanted)) ?? [];
  return names.filter((name) => name.normalize().toLowerCase().startsWith(wanted));
}

/** One for each list, since a shell's `*` can bring a word for every migration. */
const indexes = new WeakMap<readonly string[], ReturnType<typeof indexNames>>();

function indexNames(names: readonly string[]) {
  return {
    byName: Map.groupBy(names, (name) => name.normalize().toLowerCase()),
    byNumber: Map.groupBy(names, (name) => Number.parseInt(name, 10)),
  };
}
