import { basename, resolve } from "node:path";
import { captureChild } from "../../os/child.ts";
import { moveInto } from "../../os/files.ts";
import { maskSecrets } from "../../os/secrets.ts";
import { cut } from "../../os/text.ts";
import { MINUTE, SECOND } from "../../os/time.ts";
import { describeCause, orProblem, type Problem } from "../../os/user-error.ts";
import { Stopped } from "../../runner/events.ts";
import type { Runner } from "../../runner/runner.ts";
import type { Failure } from "../../runs/entries.ts";
import type { Assignee } from "./assignee.ts";
import type { Board } from "./board.ts";
import type { Settings } from "./settings.ts";
import type { Task, Tasks } from "./tasks.ts";

/** What an agent works with during one run. */
export interface AgentContext {
  runner: Runner;
  settings: Settings;
  assignee: Assignee;
  inWorktrees: boolean;
  /** Reads the board as it is now. */
  readTasks(): Tasks;
  onSuccess(): void;
}

/** A task as it is now. The CLI writes in place, so a file that cannot be read gets a moment to become whole. */
export async function lookUp(context: AgentContext, key: string): Promise<{ tasks: Tasks; task?: Task }> {
  for (let looks = 1; ; looks++) {
    const tasks = context.readTasks();
    const task = tasks.byKey.get(key)?.[0];
    if (task || tasks.unreadable.length === 0 || looks === 3) return { tasks, task };
    await context.runner.clock.sleep(100);
  }
}

interface TaskEdit {
  status?: string;
  assignees?: string[];
  comment?: { author: string; text: string };
}

/** How long to wait for the CLI's lock on a task, which goes stale after ten seconds. */
const LOCK_WAIT_MS = 15 * SECOND;

/** Makes a change with one `backlog task edit`, tried again while another process has the task. */
export async function editTask(context: AgentContext, id: string, edit: TaskEdit): Promise<Problem | undefined> {
  const { clock, project } = context.runner;
  const argv = [...context.settings.backlog, "task", "edit", id, ...flagsOf(edit)];
  const giveUpAt = clock.now() + LOCK_WAIT_MS;
  for (let delayMs = 50; ; delayMs = Math.min(2 * delayMs, SECOND)) {
    // No signal ends it: the CLI writes in place, and half a file would lose the task.
    const result = await captureChild({ argv, cwd: project.root, env: process.env, timeoutMs: 5 * MINUTE });
    if (result.exitCode === 0) return undefined;
    const said = result.endedBy ? "it timed out" : (result.stderr || result.stdout).trim();
    if (!said.includes("is being modified by another process") || clock.now() >= giveUpAt) {
      return { cause: `\`backlog task edit ${id}\` failed: ${cut(said, 500) || `exit code ${result.exitCode}`}` };
    }
    await clock.sleep(delayMs);
  }
}

/** If the board cannot be written, the runner stops without spending an attempt. */
export async function editOrStop(context: AgentContext, id: string, edit: TaskEdit): Promise<void> {
  const problem = await editTask(context, id, edit);
  if (problem) throw new Stopped({ kind: "ai", problem });
}

/** The CLI's command, such that it starts from any folder. A relative path in it is from the project's root. */
export function anchored([program = "", ...args]: string[], root: string): string[] {
  return [program.includes("/") ? resolve(root, program) : program, ...args];
}

export function missingBacklogCli(argv: string[], root: string): Problem | undefined {
  const [program = ""] = argv;
  if (Bun.which(anchored(argv, root)[0] ?? "")) return undefined;
  return {
    cause: `${program} was not found, and agents change tasks only through it`,
    next: "Run `npm install -g backlog.md`, or set LETSDO_BACKLOG_COMMAND.",
  };
}

/** Each value is joined to its flag, or one that starts with a dash would be taken for another flag. */
function flagsOf({ status, assignees, comment }: TaskEdit): string[] {
  return [
    ...(status === undefined ? [] : [`--status=${status}`]),
    ...(assignees === undefined ? [] : [`--assignee=${assignees.join(",")}`]),
    ...(comment ? [`--comment=${asComment(comment.text)}`, `--comment-author=${comment.author}`] : []),
  ];
}

/** Puts a comment on one line. The CLI refuses one that holds a line `---` or one of its own markers. */
function asComment(text: string): string {
  return maskSecrets(text)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .replaceAll("<!--", "<! --");
}

/** After a failed attempt, undoes what would let the task pass for finished. `before` is the task as the AI got it. */
export async function reopen(context: AgentContext, before: Task, failure: Failure): Promise<void> {
  const { runner, assignee } = context;
  const { tasks, task } = await lookUp(context, before.key);
  if (!task || (task.completed && !bringBack(context, tasks.board, task))) return;
  // After any other failure, a new assignee may be a person who has stepped in.
  const takeBack =
    !assignee.owns(task) && (!["routine", "blocked"].includes(failure.stage) || task.assignees.length === 0);
  const status = reopenedStatus(assignee, tasks.board, task);
  if (!takeBack && status === undefined) return;
  const assignees = takeBack ? (assignee.owns(before) ? before.assignees : [assignee.handle]) : undefined;
  const problem = await editTask(context, task.id, { status, assignees });
  runner.emit(problem ? { type: "warning", problem } : { type: "note", text: `Reopened ${task.id}.` });
}

/** Moves a task out of `completed/`. The CLI has no command for that, and edits nothing there. False if it failed. */
export function bringBack({ runner }: AgentContext, board: Board, { id, path }: Task): boolean {
  const { problem } = orProblem(() => moveInto(path, `${board.dir}/tasks`, basename(path)));
  if (problem) {
    const cause = `${id} is not done, but could not be taken out of completed/: ${describeCause(problem)}`;
    runner.warnOnce({ cause, next: "Move its file back to the board's tasks folder." });
  } else {
    runner.emit({ type: "note", text: `Moved ${id} back from completed/.` });
  }
  return !problem;
}

/** The status that reopens a task. Undefined if it has an open one already. */
export function reopenedStatus(assignee: Assignee, { statuses, activeStatus }: Board, task: Task): string | undefined {
  if (!assignee.hasFinished({ ...task, completed: false })) return undefined;
  const beforeItsEnd = statuses.slice(0, statuses.indexOf(assignee.doneStatus));
  return beforeItsEnd.includes(activeStatus) ? activeStatus : (beforeItsEnd.at(-1) ?? statuses[0]);
}
