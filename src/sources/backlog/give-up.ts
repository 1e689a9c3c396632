import { existsSync } from "node:fs";
import { readText } from "../../os/files.ts";
import { cut, shellWord } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { removeFile, writeAtomic } from "../../os/writes.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { fieldText, formatMessage, withFields } from "../../project/messages/message.ts";
import { runFolder } from "../../runs/folders.ts";
import { readRunRecord } from "../../runs/record.ts";
import { type Claim, listClaims } from "./claims.ts";
import { type Desk, lookUp } from "./desk.ts";
import { editTask } from "./edit.ts";
import { bringBack, reopenedStatus } from "./reopen.ts";
import { readTaskText, type Tasks } from "./tasks.ts";

/** In a dead letter: a hash of the task as it was once the note had been written. */
export const TASK_SUM = "decree_task_sum";

export const MOST_PASSES = 10;

export interface GivenUp extends Claim {
  /** A person has seen it, and run `decree skip`. */
  skipped: boolean;
}

export function listGivenUp(project: Project, agent: string): GivenUp[] {
  return [project.dead, project.skipped].flatMap((folder) =>
    listClaims(project, folder)
      .filter((letter) => letter.agent === agent)
      .map((letter) => ({ ...letter, skipped: folder !== project.dead })),
  );
}

export function wasEditedSince(letter: Claim, tasks: Tasks): boolean {
  const [then, now] = [fieldText(letter.message, TASK_SUM), sumOf(tasks, letter.key)];
  return then !== undefined && now !== undefined && then !== now;
}

/** Puts a note on each task that has been given up and has none yet, whether just now or before a crash. */
export async function noteGivenUp(desk: Desk): Promise<void> {
  const { runner, worker } = desk;
  const { project } = runner;
  for (const letter of listGivenUp(project, worker.agent.name)) {
    if (fieldText(letter.message, TASK_SUM)) continue;
    const id = letter.id ?? stemOf(letter.name);
    const reason = cut(readRunRecord(runFolder(project, id))?.reason ?? "its run failed", 1000);
    const { tasks, task } = await lookUp(desk, letter.key);
    if (task && (!task.completed || bringBack(desk, tasks.board, task))) {
      const text = `${letter.agent} gave up on this task: ${reason}. See \`decree log ${shellWord(id)}\`. To have it tried again, edit the task or run \`decree retry ${task.id}\`.`;
      const status = reopenedStatus(worker, tasks.board, task);
      const problem = await editTask(desk, task.id, { status, comment: { author: "@decree", text } });
      if (problem) runner.warnOnce(problem);
    }
    setPasses(project, letter.key, 0);
    const sum = sumOf((await lookUp(desk, letter.key)).tasks, letter.key) ?? "none";
    const { path } = letter;
    // `retry` or `skip` may have taken the letter meanwhile.
    if (existsSync(path)) writeAtomic(path, formatMessage(withFields(letter.message, { [TASK_SUM]: sum })));
  }
}

/** How often agents have handed this task on without finishing it. */
export function passesOf(project: Project, key: string): number {
  return Number(readText(passesFile(project, key))) || 0;
}

export function setPasses(project: Project, key: string, passes: number): void {
  if (passes === 0) removeFile(passesFile(project, key));
  else writeAtomic(passesFile(project, key), `${passes}\n`);
}

function passesFile(project: Project, key: string): string {
  return `${project.state}/agents/${encodeURIComponent(key)}.passes`;
}

/** Line ends do not count, since git may change them. */
function sumOf({ board, byKey }: Tasks, key: string): string | undefined {
  const task = byKey.get(key)?.[0];
  const text = task && orProblem(() => readTaskText(board, task.path)).value;
  return text && Bun.hash(text.replaceAll("\r", "")).toString(36);
}
