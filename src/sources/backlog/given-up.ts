// An agent gives a task up after its last attempt or too many hand-overs, and tells the board so in a note.

import { existsSync } from "node:fs";
import { relative } from "node:path";
import { readText, removeFile, writeAtomic } from "../../os/files.ts";
import { askGit } from "../../os/git.ts";
import { cut, shellWord, someOf } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { fieldText, formatMessage, withFields } from "../../project/messages/message.ts";
import { taskIdOfFile } from "../../project/queue/inbox.ts";
import { runFolder } from "../../runs/folders.ts";
import { readUnfinished } from "../../runs/journal.ts";
import { type RunRecord, readRunRecord } from "../../runs/record.ts";
import type { Board } from "./board.ts";
import { type Claim, listGivenUp, NO_TASK, sumOf, TASK_SUM } from "./claims.ts";
import { placeOfCopy } from "./copy.ts";
import { type AgentContext, bringBack, editTask, lookUp, reopenedStatus } from "./edit.ts";
import { readTaskText, type Task } from "./tasks.ts";

export const MOST_HAND_OVERS = 10;

const handOversFile = (project: Project, key: string): string =>
  `${project.state}/agents/${encodeURIComponent(key)}.passes`;

/** How often agents have handed this task on without finishing it. */
export function handOversOf(project: Project, key: string): number {
  return Number(readText(handOversFile(project, key))) || 0;
}

export function setHandOvers(project: Project, key: string, handOvers: number): void {
  if (handOvers === 0) removeFile(handOversFile(project, key));
  else writeAtomic(handOversFile(project, key), `${handOvers}\n`);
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

/** The names of the tasks and drafts that a dead run made in its copy of the board. */
function unlandedTasks({ workspace, changes }: RunRecord, { dir }: Board): string[] {
  if (!workspace || !changes) return [];
  const namesIn = (tree: string): string[] =>
    (askGit(dir, "ls-tree", "-rz", "--name-only", tree, "tasks", "drafts", "completed") ?? "").match(
      /[^/\0]+(?=\.md\0)/g,
    ) ?? [];
  // A task keeps its id when its file is moved or renamed.
  const known = new Set(namesIn(changes.from).map(taskIdOfFile));
  return namesIn(changes.to).filter((name) => !known.has(taskIdOfFile(name)));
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
    // A run that had a copy has not touched the real board, so a task that is finished there is someone else's doing.
    const reopens = !record?.workspace || !placeOfCopy(project.root, tasks.board);
    if (task && (!task.completed || (reopens && bringBack(context, tasks.board, task)))) {
      const notes = record && unlandedNotes(project, record, tasks.board, task);
      const made = record ? unlandedTasks(record, tasks.board) : [];
      const log = `decree log ${shellWord(id)}`;
      const sentences = [
        `${letter.agent} gave up on this task: ${reason}.`,
        notes && `It had noted: ${notes}`,
        `See \`${log}\`.`,
        made.length > 0 && `Its new tasks are not on the board: ${someOf(made, 20)}. \`${log} --diff\` has them.`,
        `To have it tried again, edit the task or run \`decree retry ${task.id}\`.`,
      ];
      const text = sentences.filter(Boolean).join(" ");
      const status = reopens ? reopenedStatus(assignee, tasks.board, task) : undefined;
      const problem = await editTask(context, task.id, { status, comment: { author: "@decree", text } });
      if (problem) runner.warnOnce(problem);
    }
    setHandOvers(project, letter.key, 0);
    const sum = `${before ?? NO_TASK} ${sumOf((await lookUp(context, letter.key)).tasks, letter.key) ?? NO_TASK}`;
    const { path } = letter;
    // `retry` or `skip` may have taken the dead letter meanwhile.
    if (existsSync(path)) writeAtomic(path, formatMessage(withFields(letter.message, { [TASK_SUM]: sum })));
  }
}
