import { realpathSync } from "node:fs";
import { listNames, readText, writeAtomic } from "../../os/files.ts";
import { shortSum } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, projectAt } from "../../project/layout.ts";
import { fieldText } from "../../project/messages/message.ts";
import { listQueued, type QueuedFile } from "../../runs/queue.ts";
import type { Board } from "./board.ts";
import { isOffBoard, keyOf, readTaskText, type Tasks } from "./tasks.ts";

/**
 * An agent claims a task by putting the message of its run into the inbox. That outlasts a crash, and it ends with the
 * run: a success removes the file, and giving up moves it to `inbox/dead/`.
 */
export interface Claim extends QueuedFile {
  agent: string;
  task: string;
  key: string;
}

/** The agents' messages in the inbox, or among the dead letters, oldest first. */
export function listClaims(project: Project, folder: string): Claim[] {
  return listQueued(project, folder, (name) => /^D\d{4,}-\d{4}-/.test(name)).flatMap((file) => {
    const { origin } = file;
    return origin.kind === "task" ? { ...file, agent: origin.agent, task: origin.task, key: keyOf(origin.task) } : [];
  });
}

/** The project in whose folder the board is. Projects that share a board choose their tasks under its queue's lock. */
export const ownerOf = (board: Board): Project => projectAt(realpathSync(board.root));

export function shareBoard(project: Project, board: Board): void {
  const { root, state } = ownerOf(board);
  if (root !== project.root) writeAtomic(`${state}/sharers/${shortSum(project.root)}`, project.root);
}

/** The other projects whose agents work this board, as linked worktrees do through `BACKLOG_CWD`. */
export function listSharers(project: Project, board: Board): Project[] {
  const { root, state } = ownerOf(board);
  const roots = [root, ...listNames(`${state}/sharers`).flatMap((name) => readText(`${state}/sharers/${name}`) ?? [])];
  return roots.filter((each) => each !== project.root).map(projectAt);
}

/** In a dead letter: hashes of the task as it was before and after the note was written. git may bring either back. */
export const TASK_SUM = "decree_task_sum";
/** Stands for the hash of a task that was not on the board. */
export const NO_TASK = "none";

export interface GivenUp extends Claim {
  /** A person has seen it, and run `decree skip`. */
  skipped: boolean;
}

export function listGivenUp(project: Project, agent: string, readClaims = listClaims): GivenUp[] {
  return [project.dead, project.skipped].flatMap((folder) =>
    readClaims(project, folder)
      .filter((letter) => letter.agent === agent)
      .map((letter) => ({ ...letter, skipped: folder !== project.dead })),
  );
}

export function wasEditedSince(letter: Claim, tasks: Tasks): boolean {
  const [then, now] = [fieldText(letter.message, TASK_SUM), sumOf(tasks, letter.key)];
  return then !== undefined && now !== undefined && !then.split(" ").includes(now);
}

/** The task was on the board when it was given up, so it was not its run that lost it. */
export function hasLeftSince({ message, key }: Claim, tasks: Tasks): boolean {
  const [before = NO_TASK] = fieldText(message, TASK_SUM)?.split(" ") ?? [];
  return before !== NO_TASK && isOffBoard(tasks, key);
}

/** A hash of a task's file. Line ends do not count, since git may change them. */
export function sumOf({ board, byKey }: Tasks, key: string): string | undefined {
  const task = byKey.get(key)?.[0];
  const text = task && orProblem(() => readTaskText(board, task.path)).value;
  return text && Bun.hash(text.replaceAll("\r", "")).toString(36);
}
