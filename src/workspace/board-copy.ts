// A task's worktree builds on a commit of its own: the branch's tip, with the board as the checkout has it. So the
// run's changes to the board are kept, judged and shown as its code is. That commit never lands, and a board file is
// never merged: it lands only over the very version that the run was given.

import { mkdirSync, type Stats } from "node:fs";
import { basename } from "node:path";
import { runGit } from "../os/git.ts";
import { SECOND } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import { isStray } from "../project/layout.ts";
import { plainTaskId } from "../project/queue/inbox.ts";
import type { BoardPlace, WorktreeState } from "../runs/entries.ts";
import {
  type Difference,
  isWithin,
  lstatOf,
  makeCommit,
  onDisk,
  parseDifferences,
  RAW_DIFF,
  type Repository,
  storeFiles,
} from "./repository.ts";
import { stampOf } from "./snapshot.ts";
import { filesIn, walk } from "./walk.ts";

export function isOnBoard(board: BoardPlace | undefined, path: string): boolean {
  return board?.paths.some((each) => isWithin(path, each)) ?? false;
}

/** The CLI's locks, and what editors leave. */
const isLitter = (name: string): boolean => isStray(name) && !/^\.git./.test(name);

/** Whether a path on the board is copied and landed. */
export function isBoardFile({ paths }: BoardPlace, path: string): boolean {
  return paths.some((each) => isWithin(path, each) && !path.slice(each.length).split("/").some(isLitter));
}

/** What a run that starts from this tip builds on. */
export async function startFrom(
  repo: Repository,
  tip: string,
  board?: BoardPlace,
): Promise<Pick<WorktreeState, "base" | "start" | "board">> {
  if (!board) return { base: tip, start: tip };
  const entries = [...board.paths.map((path): [string, string] => [path, ""]), ...(await storeBoard(repo, board))];
  const { commit } = await makeCommit(repo, {
    message: "decree: the board as the checkout has it",
    parents: [tip],
    entries,
  });
  return { base: commit, start: commit, board: { ...board, tip } };
}

/** No commit holds the board's empty folders, and the CLI fails without them. */
export function copyBoardFolders(repo: Repository, board: BoardPlace, top: string): void {
  const skips = (path: string): boolean => path.endsWith(".md") || !isBoardFile(board, path);
  for (const [path, stat] of board.paths.flatMap((each) => [...walk(repo.top, each, { skips })]))
    if (stat.isDirectory()) orProblem(() => mkdirSync(onDisk({ ...repo, top }, path), { recursive: true }));
}

/** The CLI writes in place, so files that change while they are read are read again. */
async function storeBoard(repo: Repository, board: BoardPlace): Promise<Map<string, string>> {
  const skips = (path: string): boolean => !isBoardFile(board, path);
  for (let tries = 1; ; tries++) {
    const files = board.paths.flatMap((path) => filesIn(repo.top, path, { skips }));
    const look = (): (Stats | undefined)[] => files.map((path) => lstatOf(repo, path));
    const before = look();
    const isLast = tries === 5;
    const stored = await storeFiles(repo, files).catch((error) => (isLast ? Promise.reject(error) : undefined));
    const isEmptied = before.some((stat) => stat?.size === 0 && Math.abs(Date.now() - stat.ctimeMs) < SECOND);
    const isSteady = !isEmptied && Bun.deepEquals(before.map(stampOf), look().map(stampOf));
    if (stored && (isLast || isSteady)) return stored;
    await Bun.sleep(10 * tries);
  }
}

export async function differencesBetween({ top }: Repository, from: string, to: string): Promise<Difference[]> {
  return from === to ? [] : parseDifferences(await runGit(top, ["diff-tree", ...RAW_DIFF, from, to]));
}

/** Of the run's changes to the board, those to a file or an id that has changed in the checkout too. */
export function findClashes(ours: Difference[], theirs: Difference[]): Difference[] {
  // A task keeps its id when its file moves to another folder.
  const subjectOf = (path: string): string =>
    plainTaskId(/^[^ ]+-\d[\d.]*(?= |\.md$)/.exec(basename(path))?.[0] ?? "") || path;
  const wanted = new Map(ours.map(({ path, after }) => [path, after]));
  const taken = new Set(
    theirs.filter(({ path, after }) => wanted.get(path) !== after).map(({ path }) => subjectOf(path)),
  );
  return ours.filter(({ path }) => taken.has(subjectOf(path)));
}
