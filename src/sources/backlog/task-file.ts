import { KIB, MIB } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { type Problem, UserError } from "../../os/user-error.ts";
import { parseYaml } from "../../project/yaml.ts";

/** What choosing a task needs of its front matter. */
export interface TaskFields {
  id: string;
  title: string;
  status: string;
  assignees: string[];
  labels: string[];
  dependencies: string[];
  priority: string;
  type: string;
  ordinal?: number;
  warning?: Problem;
}

const KEYS = ["status", "assignee", "labels", "dependencies", "priority", "type", "ordinal"];

/** Reads a task file as the `backlog` CLI does. Throws for one that the CLI would pass over, or could not edit. */
export function parseTask(text: string, file: string): TaskFields {
  const refuse = (cause: string, next: string): UserError => new UserError({ file, cause, next });
  const opening = /^---[ \t]*\r?\n/.exec(text)?.[0];
  if (!opening) throw refuse("the task has no front matter", "Make `---` its very first line.");
  const end = text.indexOf("\n---", opening.length - 1);
  if (end < 0) throw refuse("the front matter is never closed", "Add a line `---` after the last field.");
  if (end > MIB) throw refuse("the front matter is over the limit of 1 MiB", "Move long text into the body.");
  const yaml = text.slice(opening.length, end + 1);
  const data = parseHeader(repair(yaml, /^---\r?\n/.test(opening)), file);
  const id = textOf(data.id).trim();
  if (!id) throw refuse("the task has no id", "Add a line such as `id: TASK-7` to its front matter.");
  if (!/^[\p{L}\p{N}][\p{L}\p{N}._-]{0,99}$/u.test(id)) {
    throw refuse(`"${cut(id, 60)}" is not a task id`, "Write it as the file's name has it.");
  }
  if (!isDay(textOf(data.due_date).trim())) throw refuse("due_date is not a date", "Write it as YYYY-MM-DD.");
  const ordinal = data.ordinal === undefined ? Number.NaN : Number(textOf(data.ordinal));
  return {
    id,
    title: textOf(data.title),
    status: textOf(data.status),
    assignees: listOf(Array.isArray(data.assignee) ? data.assignee : [data.assignee]).filter(Boolean),
    labels: listOf(data.labels),
    dependencies: listOf(data.dependencies),
    priority: textOf(data.priority),
    type: textOf(data.type),
    ordinal: Number.isNaN(ordinal) ? undefined : ordinal,
    warning: findIgnored(data, file),
  };
}

/** A tab before a key, `assignee: @dev` and `[@a, @b]` are not YAML, but people write them and the CLI accepts them. */
function repair(yaml: string, hasCleanOpening: boolean): string {
  const untabbed = yaml.replace(/^\t+(?=\w+:)/gm, "");
  // After `--- `, with a stray space, the CLI leaves the names as they are.
  if (!hasCleanOpening) return untabbed;
  return untabbed.replace(/^((?:assignee|reporter):[ \t]*)([^\s'"-].*)/gm, (_, key: string, value: string) =>
    value.startsWith("[")
      ? key + value.replace(/(?<=[[,][ \t]{0,9})@[^,\]]*/g, (name) => JSON.stringify(name.trim()))
      : key + JSON.stringify(value.trim()),
  );
}

/** The CLI reads such a field as absent, and so must we, but whoever typed it meant something by it. */
function findIgnored(data: Record<string, unknown>, file: string): Problem | undefined {
  for (const key in data) {
    const meant = key === "assignees" ? "assignee" : key.toLowerCase();
    if (meant !== key && KEYS.includes(meant)) {
      return { file, cause: `Backlog.md ignores the field "${key}"`, next: `Write it as "${meant}".` };
    }
  }
  const scalar = ["dependencies", "labels"].find((key) => textOf(data[key]) !== "");
  return scalar
    ? { file, cause: `Backlog.md ignores ${scalar} that are not a list`, next: "Put them in [ ]." }
    : undefined;
}

function parseHeader(yaml: string, file: string): Record<string, unknown> {
  // Bun's parser would let the last one win.
  const keys = new Set<string>();
  for (const [key] of yaml.matchAll(/^\w+(?=:)/gm)) {
    if (keys.has(key)) throw new UserError({ file, cause: `${cut(key, 60)} is given twice`, next: "Remove one." });
    keys.add(key);
  }
  try {
    return (Bun.YAML.parse(yaml) ?? {}) as Record<string, unknown>;
  } catch {
    // It names no line. The other parser does, but is slow on a great many keys.
    if (yaml.length < 64 * KIB) parseYaml(yaml, file, 2);
    throw new UserError({ file, cause: "the front matter is not valid YAML", next: "Correct it." });
  }
}

function textOf(value: unknown): string {
  return value === undefined || typeof value === "object" ? "" : String(value);
}

function listOf(value: unknown): string[] {
  return Array.isArray(value) ? value.map(textOf) : [];
}

function isDay(text: string): boolean {
  if (text === "") return true;
  const day = /^(\d{4}-\d\d-\d\d)(?:[ T](?:[01]\d|2[0-3]):[0-5]\d\S*)?$/.exec(text)?.[1] ?? "";
  return new Date(day).toJSON()?.startsWith(day) === true;
}
