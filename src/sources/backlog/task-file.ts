import { MIB } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { UserError } from "../../os/user-error.ts";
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
}

/** Reads a task file as the `backlog` CLI does. Throws for one that the CLI would pass over, or could not edit. */
export function parseTask(text: string, file: string): TaskFields {
  const refuse = (cause: string, next: string): UserError => new UserError({ file, cause, next });
  const opening = /^---[ \t]*\r?\n/.exec(text)?.[0];
  if (!opening) throw refuse("the task has no front matter", "Make `---` its very first line.");
  const end = text.indexOf("\n---", opening.length - 1);
  if (end < 0) throw refuse("the front matter is never closed", "Add a line `---` after the last field.");
  if (end > MIB) throw refuse("the front matter is over the limit of 1 MiB", "Move long text into the body.");
  const data = parseHeader(quoteNames(text.slice(opening.length, end + 1)), file);
  const id = textOf(data.id).trim();
  if (!id) throw refuse("the task has no id", "Add a line such as `id: TASK-7` to its front matter.");
  if (!/^[\p{L}\p{N}][\p{L}\p{N}._-]{0,99}$/u.test(id))
    throw refuse(`"${cut(id, 60)}" is not a task id`, "Write it as the file's name has it.");
  if (!isDay(textOf(data.due_date).trim())) throw refuse("due_date is not a date", "Write it as YYYY-MM-DD.");
  const ordinal = data.ordinal === undefined ? Number.NaN : Number(textOf(data.ordinal));
  return {
    id,
    title: textOf(data.title),
    status: textOf(data.status),
    assignees: listOf(Array.isArray(data.assignee) ? data.assignee : [data.assignee]),
    labels: listOf(data.labels),
    dependencies: listOf(data.dependencies),
    priority: textOf(data.priority),
    type: textOf(data.type),
    ordinal: Number.isNaN(ordinal) ? undefined : ordinal,
  };
}

/** `assignee: @dev` and `assignee: [@a, @b]` are not YAML, but people write them and the CLI accepts them. */
function quoteNames(yaml: string): string {
  return yaml.replace(/^((?:assignee|reporter):[ \t]*)([^\s'"-].*)/gm, (_, key: string, value: string) =>
    value.startsWith("[")
      ? key + value.replace(/(?<=[[,][ \t]{0,9})@[^,\]]*/g, (name) => JSON.stringify(name.trim()))
      : key + JSON.stringify(value.trim()),
  );
}

/** Bun's parser is the fast one. It lets a repeated key pass and names no line, so the other one judges those. */
function parseHeader(yaml: string, file: string): Record<string, unknown> {
  const keys = yaml.match(/^\w+(?=:)/gm) ?? [];
  let data: unknown;
  try {
    data = new Set(keys).size === keys.length ? Bun.YAML.parse(yaml) : undefined;
  } catch {
    data = undefined;
  }
  return (data ?? parseYaml(yaml, file, 2).toValue() ?? {}) as Record<string, unknown>;
}

function textOf(value: unknown): string {
  return value === undefined || typeof value === "object" ? "" : String(value);
}

function listOf(value: unknown): string[] {
  return Array.isArray(value) ? value.map(textOf).filter((item) => item.trim() !== "") : [];
}

function isDay(text: string): boolean {
  if (text === "") return true;
  const day = /^(\d{4}-\d\d-\d\d)(?:[ T]\d\d:\d\d\S*)?$/.exec(text)?.[1] ?? "";
  return new Date(day).toJSON()?.startsWith(day) === true;
}
