import { existsSync } from "node:fs";
import { basename, relative, resolve } from "node:path";
import { captureChild } from "../../os/child.ts";
import { moveInto, writeAtomic } from "../../os/files.ts";
import { askGit } from "../../os/git.ts";
import { maskSecrets } from "../../os/secrets.ts";
import { cut, shellWord } from "../../os/text.ts";
import { MINUTE, SECOND } from "../../os/time.ts";
import { describeCause, orProblem, type Problem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { fieldText, formatMessage, withFields } from "../../project/messages/message.ts";
import { Stopped } from "../../runner/events.ts";
import type { Runner } from "../../runner/runner.ts";
import type { Failure } from "../../runs/entries.ts";
import { runFolder } from "../../runs/folders.ts";
import { readUnfinished } from "../../runs/journal.ts";
import { type RunRecord, readRunRecord } from "../../runs/record.ts";
import type { Assignee, Settings } from "./assignee.ts";
import { type Board, indexOfName } from "./board.ts";
import { type Claim, listGivenUp, setPasses, sumOf, TASK_SUM } from "./claims.ts";
import { readTaskText, type Task, type Tasks } from "./tasks.ts";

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

export function missingBacklogCli([program = ""]: string[], root: string): Problem | undefined {
  if (Bun.which(program.includes("/") ? resolve(root, program) : program)) return undefined;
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
function bringBack({ runner }: AgentContext, board: Board, { id, path }: Task): boolean {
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
function reopenedStatus(assignee: Assignee, { statuses, activeStatus }: Board, task: Task): string | undefined {
  if (!assignee.hasFinished({ ...task, completed: false })) return undefined;
  return statuses[
    Math.max(0, Math.min(indexOfName(statuses, activeStatus), statuses.indexOf(assignee.doneStatus) - 1))
  ];
}

/** A run that is still live writes its own note. */
export function lacksNote(project: Project, { id = "", message }: Claim): boolean {
  return !fieldText(message, TASK_SUM) && !readUnfinished(project, id)?.live;
}

/** The text that a dead run added to its copy of the task, which never reached the board. */
function unlandedNotes(project: Project, { workspace, changes }: RunRecord, board: Board, task: Task): string {
  const file = `./${relative(project.root, task.path)}`;
  const copy = workspace && changes && askGit(project.root, "cat-file", "blob", `${changes.to}:${file}`);
  const known = new Set(orProblem(() => readTaskText(board, task.path)).value?.split(/\r?\n/));
  const body = (copy ?? "").split(/^---\s*$/m).slice(2);
  const added = body.flatMap((part) => part.split(/\r?\n/)).filter((line) => !known.has(line));
  return cut(added.filter((line) => !/^(<!--|## |- \[[ x]\] #|author: |created: |$)/.test(line)).join(" "), 4000);
}

/** Puts a note on each task that has been given up and has none yet, whether just now or before a crash. */
export async function noteGivenUp(context: AgentContext, ownRun?: string): Promise<void> {
  const { runner, assignee } = context;
  const { project } = runner;
  for (const letter of listGivenUp(project, assignee.agent.name)) {
    const id = letter.id ?? stemOf(letter.name);
    if (id !== ownRun && !lacksNote(project, letter)) continue;
    const record = readRunRecord(runFolder(project, id));
    const reason = cut(record?.reason ?? "its run failed", 1000);
    const { tasks, task } = await lookUp(context, letter.key);
    const before = sumOf(tasks, letter.key);
    // A run in a worktree has not touched the real board, so a task that is finished there is someone else's doing.
    const reopens = record?.workspace !== "worktree";
    if (task && (!task.completed || (reopens && bringBack(context, tasks.board, task)))) {
      const notes = record && unlandedNotes(project, record, tasks.board, task);
      const text = `${letter.agent} gave up on this task: ${reason}. ${notes ? `It had noted: ${notes} ` : ""}See \`decree log ${shellWord(id)}\`. To have it tried again, edit the task or run \`decree retry ${task.id}\`.`;
      const status = reopens ? reopenedStatus(assignee, tasks.board, task) : undefined;
      const problem = await editTask(context, task.id, { status, comment: { author: "@decree", text } });
      if (problem) runner.warnOnce(problem);
    }
    setPasses(project, letter.key, 0);
    const sum = `${before} ${sumOf((await lookUp(context, letter.key)).tasks, letter.key)}`;
    const { path } = letter;
    // `retry` or `skip` may have taken the dead letter meanwhile.
    if (existsSync(path)) writeAtomic(path, formatMessage(withFields(letter.message, { [TASK_SUM]: sum })));
  }
}
