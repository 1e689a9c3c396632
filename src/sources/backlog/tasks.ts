import { relative } from "node:path";
import { fingerprint, KIB, listNames, MIB } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { plainTaskId } from "../../project/queue/inbox.ts";
import { aboutCurlyQuotes } from "../../project/typed-values.ts";
import { parseYaml } from "../../project/yaml.ts";
import { type Board, plainName } from "./board.ts";

/** What choosing a task needs to know of it. */
export interface Task {
  id: string;
  /** The same for every spelling of the id. */
  key: string;
  path: string;
  /** It is in `completed/`, where it counts as done and cannot be edited. */
  completed: boolean;
  title: string;
  status: string;
  assignees: string[];
  labels: string[];
  dependencies: string[];
  /** The id of the task that it is a subtask of. */
  parent: string;
  priority: string;
  type: string;
  ordinal?: number;
  warning?: Problem;
}

/** All that is on a board at one moment. */
export interface Tasks {
  board: Board;
  /** By key. More than one file may have the same id. */
  byKey: Map<string, Task[]>;
  /** The id of each is the one in its file's name. */
  unreadable: { id: string; path: string; problem: Problem }[];
  /** Fields of tasks in `tasks/` that have no effect. */
  warnings: Problem[];
}

/** The same for every spelling of an id. A bare number means TASK-n on every board. */
export function keyOf(id: string): string {
  const key = plainTaskId(id.trim());
  return /^\d/.test(key) ? `task-${key}` : key;
}

export function isDone({ closed }: Board, task: Pick<Task, "completed" | "status">): boolean {
  return task.completed || closed.has(plainName(task.status));
}

export function isOffBoard({ byKey, unreadable }: Tasks, key: string): boolean {
  return !byKey.has(key) && !unreadable.some(({ id }) => keyOf(id) === key);
}

export function readTaskText({ root }: Board, path: string): string {
  return readUserText(path, relative(root, path));
}

/** Returns a function that reads a board. Called over and over, it parses only the files that have changed. */
export function taskReader(): (board: Board) => Tasks {
  let known: Map<string, { seenAs: string; task: Task }> | undefined;
  return (board) => {
    const tasks: Tasks = { board, byKey: new Map(), unreadable: [], warnings: [] };
    const current: typeof known = new Map();
    for (const { name, path, file, completed } of listTaskFiles(board)) {
      const { value: task, problem } = orProblem(() => {
        if (!isTaskName(name, board.prefix)) {
          const next = `Make it start with "${board.prefix}-" and end with ".md", in lower case.`;
          throw new UserError({ file, cause: "Backlog.md does not see a file with this name", next });
        }
        // A command that looks once should not pay for fingerprints.
        const seenAs = known ? fingerprint(path) : "";
        const before = known?.get(path);
        const task = seenAs !== "" && before?.seenAs === seenAs ? before.task : readTask(path, file, completed);
        current.set(path, { seenAs, task });
        return task;
      });
      if (task?.warning && !completed) tasks.warnings.push(task.warning);
      if (task) tasks.byKey.set(task.key, [...(tasks.byKey.get(task.key) ?? []), task]);
      else tasks.unreadable.push({ id: idInName(name), path, problem: { ...problem, file } });
    }
    known = current;
    return tasks;
  };
}

/** `file` is the path as messages show it. */
function listTaskFiles(board: Board): { name: string; path: string; file: string; completed: boolean }[] {
  return ["tasks", "completed"].flatMap((folder) => {
    const dir = `${board.dir}/${folder}`;
    const [shown, completed] = [relative(board.root, dir), folder === "completed"];
    const names = listNames(dir).filter((name) => isTaskName(name.toLowerCase(), board.prefix));
    return names.map((name) => ({ name, path: `${dir}/${name}`, file: `${shown}/${name}`, completed }));
  });
}

const isTaskName = (name: string, prefix: string): boolean => name.startsWith(`${prefix}-`) && name.endsWith(".md");
export const idInName = (name: string): string => name.replace(/( .*|\.md)$/is, "").toUpperCase();

function readTask(path: string, file: string, completed: boolean): Task {
  const fields = parseTask(readUserText(path, file), file);
  const id = fields.id.replace(/^(?=\d)/, "task-").toUpperCase();
  return Object.assign(fields, { id, key: keyOf(id), path, completed });
}

const KEYS = ["status", "assignee", "labels", "dependencies", "priority", "type", "ordinal"];

/** Reads a task file as the `backlog` CLI does. Throws for one that the CLI would pass over, or could not edit. */
export function parseTask(text: string, file: string): Omit<Task, "key" | "path" | "completed"> {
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
    parent: textOf(data.parent_task_id),
    priority: textOf(data.priority),
    type: textOf(data.type),
    ordinal: Number.isNaN(ordinal) ? undefined : ordinal,
    warning: findIgnoredField(data, file),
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

/** A warning about a misspelt or misshapen field. The CLI reads it as absent, and so must we. */
function findIgnoredField(data: Record<string, unknown>, file: string): Problem | undefined {
  for (const key in data) {
    const meant = key === "assignees" ? "assignee" : key.toLowerCase();
    if (meant !== key && KEYS.includes(meant)) {
      return { file, cause: `Backlog.md ignores the field "${key}"`, next: `Write it as "${meant}".` };
    }
  }
  const [curly] = [data.assignee].flat().flatMap((each) => aboutCurlyQuotes("the assignee", textOf(each)) ?? []);
  if (curly) return { file, ...curly };
  const scalar = ["dependencies", "labels"].find((key) => textOf(data[key]) !== "");
  if (!scalar) return undefined;
  return { file, cause: `Backlog.md ignores ${scalar} that are not a list`, next: "Put them in [ ]." };
}

function parseHeader(yaml: string, file: string): Record<string, unknown> {
  // Refuse a repeated key, of which Bun's parser would keep the last.
  const keys = new Set<string>();
  for (const [key] of yaml.matchAll(/^\w+(?=:)/gm)) {
    if (keys.has(key)) throw new UserError({ file, cause: `${cut(key, 60)} is given twice`, next: "Remove one." });
    keys.add(key);
  }
  try {
    return (Bun.YAML.parse(yaml) ?? {}) as Record<string, unknown>;
  } catch {
    // Bun's error names no line. parseYaml's does, but it is slow on a great many keys.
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
