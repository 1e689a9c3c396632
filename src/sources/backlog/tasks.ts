import { closeSync, constants, openSync, readSync } from "node:fs";
import { relative } from "node:path";
import { fingerprint, KIB, listNames } from "../../os/files.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { decodeUserText, readUserText } from "../../os/user-text.ts";
import { plainTaskId } from "../../project/queue/ids.ts";
import type { Board } from "./board.ts";
import { parseTask, type TaskFields } from "./task-file.ts";

export interface Task extends TaskFields {
  /** The same for every spelling of the id. */
  key: string;
  path: string;
  /** It is in `completed/`, where it counts as done and cannot be edited. */
  completed: boolean;
}

interface UnreadableTask {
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
  /** Fields of tasks in `tasks/` that have no effect. */
  warnings: Problem[];
}

/** The same for every spelling of an id. A bare number means TASK-n on every board. */
export function keyOf(id: string): string {
  const key = plainTaskId(id.trim());
  return /^\d/.test(key) ? `task-${key}` : key;
}

export function readTaskText({ root }: Board, path: string): string {
  return readUserText(path, relative(root, path));
}

/** Returns a function that reads a board. Called over and over, it parses only the files that have changed. */
export function taskReader(): (board: Board) => Tasks {
  let known: Map<string, { print: string; task: Task }> | undefined;
  return (board) => {
    const tasks: Tasks = { board, byKey: new Map(), unreadable: [], warnings: [] };
    const seen: typeof known = new Map();
    for (const folder of ["tasks", "completed"]) {
      const shownFolder = relative(board.root, `${board.dir}/${folder}`);
      for (const name of listTaskFiles(board, folder)) {
        const path = `${board.dir}/${folder}/${name}`;
        const file = `${shownFolder}/${name}`;
        const { value: task, problem } = orProblem(() => {
          if (!isTaskName(name, board.prefix)) throw misnamed(file, board.prefix);
          // A command that looks once should not pay for fingerprints.
          const print = known ? fingerprint(path) : "";
          const before = known?.get(path);
          const isSame = print !== "" && before?.print === print;
          const task = isSame ? before.task : readTask(path, file, folder === "completed");
          seen.set(path, { print, task });
          return task;
        });
        if (task?.warning && !task.completed) tasks.warnings.push(task.warning);
        if (task) {
          tasks.byKey.set(task.key, [...(tasks.byKey.get(task.key) ?? []), task]);
        } else {
          tasks.unreadable.push({
            id: name.replace(/( .*|\.md)$/is, "").toUpperCase(),
            path,
            problem: { ...problem, file },
          });
        }
      }
    }
    known = seen;
    return tasks;
  };
}

function listTaskFiles({ dir, prefix }: Board, folder: string): string[] {
  return listNames(`${dir}/${folder}`).filter((name) => isTaskName(name.toLowerCase(), prefix));
}

function isTaskName(name: string, prefix: string): boolean {
  return name.startsWith(`${prefix}-`) && name.endsWith(".md");
}

function misnamed(file: string, prefix: string): UserError {
  const next = `Make it start with "${prefix}-" and end with ".md", in lower case.`;
  return new UserError({ file, cause: "Backlog.md does not see a file with this name", next });
}

function readTask(path: string, file: string, completed: boolean): Task {
  const fields = parseTask(readShortFile(path, file) ?? readUserText(path, file), file);
  const id = fields.id.replace(/^(?=\d)/, "task-").toUpperCase();
  return Object.assign(fields, { id, key: keyOf(id), path, completed });
}

const buffer = Buffer.allocUnsafe(64 * KIB);

/** Takes half the system calls of a read that looks at the file first. Undefined unless the file is of a usual size. */
function readShortFile(path: string, file: string): string | undefined {
  // Without the flag, a named pipe would never open.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const size = readSync(fd, buffer, 0, buffer.length, null);
    return size > 0 && size < buffer.length ? decodeUserText(buffer.subarray(0, size), file) : undefined;
  } finally {
    closeSync(fd);
  }
}
