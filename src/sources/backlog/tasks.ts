import { relative } from "node:path";
import { fingerprint, listNames, readUserText } from "../../os/files.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import type { Board } from "./board.ts";
import { parseTask, type TaskFields } from "./task-file.ts";

export interface Task extends TaskFields {
  /** The same for every spelling of the id. */
  key: string;
  path: string;
  /** It is in `completed/`, where it counts as done and cannot be edited. */
  completed: boolean;
}

export interface UnreadableTask {
  /** As its file's name has it. */
  id: string;
  path: string;
  problem: Problem;
}

/** All that is on a board at one moment. */
export interface Tasks {
  board: Board;
  /** By key. More than one file may have the same id. */
  byKey: Map<string, Task[]>;
  unreadable: UnreadableTask[];
}

/** Ids are the same whatever their letter case and leading zeros. A bare number means TASK-n on every board. */
export function keyOf(id: string): string {
  const key = id
    .trim()
    .toLowerCase()
    .replace(/(?<!\d)0+(?=\d)/g, "");
  return /^\d/.test(key) ? `task-${key}` : key;
}

export function readTaskText({ root }: Board, path: string): string {
  return readUserText(path, relative(root, path));
}

/** Returns a function that reads a board. From its third call on, it parses only the files that have changed. */
export function taskReader(): (board: Board) => Tasks {
  let known: Map<string, { print: string; task: Task }> | undefined;
  return (board) => {
    const tasks: Tasks = { board, byKey: new Map(), unreadable: [] };
    const seen: typeof known = new Map();
    for (const folder of ["tasks", "completed"]) {
      const shownFolder = relative(board.root, `${board.dir}/${folder}`);
      for (const name of listTaskFiles(board, folder)) {
        const path = `${board.dir}/${folder}/${name}`;
        const { value: task, problem } = orProblem(() => {
          // A command that looks once should not pay for fingerprints.
          const print = known ? fingerprint(path) : "";
          const before = known?.get(path);
          const isSame = print !== "" && before?.print === print;
          const task = isSame ? before.task : readTask(path, `${shownFolder}/${name}`, folder === "completed");
          seen.set(path, { print, task });
          return task;
        });
        if (task) tasks.byKey.set(task.key, [...(tasks.byKey.get(task.key) ?? []), task]);
        else tasks.unreadable.push({ id: name.replace(/( .*|\.md)$/s, "").toUpperCase(), path, problem });
      }
    }
    known = seen;
    return tasks;
  };
}

function listTaskFiles({ dir, prefix }: Board, folder: string): string[] {
  const start = `${prefix.toLowerCase()}-`;
  return listNames(`${dir}/${folder}`).filter((name) => name.startsWith(start) && name.endsWith(".md"));
}

function readTask(path: string, file: string, completed: boolean): Task {
  const fields = parseTask(readUserText(path, file), file);
  const id = fields.id.replace(/^(?=\d)/, "task-").toUpperCase();
  return Object.assign(fields, { id, key: keyOf(id), path, completed });
}
