// A task in a worktree: the real board shows that it is taken, and the run works on a copy.

import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { findGitFolder } from "../../os/git.ts";
import { unlockCheckout } from "../../runner/checkout-lock.ts";
import type { Stopped } from "../../runner/events.ts";
import { withGit } from "../../runner/events.ts";
import type { Run } from "../../runner/job.ts";
import { takeCheckout } from "../../runner/recover.ts";
import type { BoardPlace } from "../../runs/entries.ts";
import { type Repository, toBytes, toText } from "../../workspace/repository.ts";
import { type Board, plainName } from "./board.ts";
import { type AgentContext, editOrStop, lookUp } from "./edit.ts";
import { taskReader } from "./tasks.ts";

/** Shows the task as the agent's and in progress, with one call of the CLI at most. Returns what is to be copied. */
export async function takeBoard(
  context: AgentContext,
  key: string,
  { runner }: Run,
  repo: Repository,
): Promise<BoardPlace | undefined> {
  const { assignee } = context;
  const { tasks, task } = await lookUp(context, key);
  const { activeStatus, autoCommit } = tasks.board;
  const isOpen = task && assignee.mayTake(task) && !assignee.hasFinished(task);
  // For an agent that only prepares tasks, that status may be past its own.
  const begins =
    isOpen &&
    plainName(task.status) !== plainName(activeStatus) &&
    !assignee.hasFinished({ ...task, status: activeStatus });
  if (isOpen && (begins || !assignee.owns(task))) {
    // The CLI's commit must not meet another, or a landing.
    await (autoCommit ? takeCheckout : unlockCheckout)(runner);
    await editOrStop(context, task.id, {
      status: begins ? activeStatus : undefined,
      assignees: assignee.owns(task) ? undefined : [assignee.handle],
    }).catch(async (error: Stopped) => {
      // Only the CLI's commit may have failed, and the task's file lands with its work anyway.
      const now = (await lookUp(context, key)).task;
      if (!now || Bun.deepEquals([now.status, now.assignees], [task.status, task.assignees])) throw error;
      runner.warnOnce(error.stop.problem);
    });
  }
  unlockCheckout(runner);
  mkdirSync(cliFolder(repo), { recursive: true });
  return placeOfCopy(repo.top, tasks.board);
}

/** Where the CLI keeps the lock under which it gives out ids to all of a repository's worktrees. */
export const cliFolder = ({ commonDir }: Repository): string => `${commonDir}/backlog.md`;

/** The same board, were its project's folder `root`. */
function movedTo(root: string, board: Board): Board {
  const moved = (path: string): string => join(root, relative(board.root, path));
  return { ...board, root, dir: moved(board.dir), config: moved(board.config) };
}

/**
 * Where the board lies in the repository that holds `folder`. One that is outside it, behind a link or in a repository
 * of its own cannot land with the code, so it is not copied.
 */
export function placeOfCopy(folder: string, board: Board): BoardPlace | undefined {
  const top = findGitFolder(realpathSync(folder))?.top;
  const { root, dir, config } = movedTo(realpathSync(board.root), board);
  if (!top || !existsSync(dir) || realpathSync(dir) !== dir || findGitFolder(dir)?.top !== top) return undefined;
  const paths = config.startsWith(`${dir}/`) ? [dir] : [dir, config];
  return { root: toBytes(relative(top, root)), paths: paths.map((path) => toBytes(relative(top, path))) };
}

/** The agent's context with the run's copy of the board, if it has one. */
export function withCopy(context: AgentContext, { worktree }: Run): AgentContext | undefined {
  const { top, board: place } = worktree?.state ?? {};
  if (!top || !place) return undefined;
  const board = movedTo(resolve(top, toText(place.root)), context.readTasks().board);
  const read = taskReader();
  return { ...context, readTasks: () => read(board) };
}

/** Someone has finished the task or given it away while it ran, so the run goes on with none of its work. */
export async function withdraw({ journal, worktree }: Run, task: string): Promise<void> {
  if (!worktree) return;
  await withGit("set the work aside", async () => {
    await worktree.stopWork("withdrawn");
    const kept = worktree.state.changes?.to.slice(0, 12);
    const text = `${task} was finished or given away while it ran, so its work has not landed. It is in commit ${kept}.`;
    if (kept) journal.append({ type: "flag", flag: { kind: "withdrawn", text } });
    await worktree.reset("withdrawn");
    await worktree.open();
    await worktree.startWork();
  });
}
