import { resolve } from "node:path";
import { captureChild } from "../../os/child.ts";
import { MINUTE, SECOND } from "../../os/clock.ts";
import { cut } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import type { Desk } from "./desk.ts";

interface TaskEdit {
  status?: string;
  assignees?: string[];
  comment?: { author: string; text: string };
}

/** The CLI's lock on a task goes stale after ten seconds. */
const LOCK_PATIENCE_MS = 15 * SECOND;

/** Makes a change with one `backlog task edit`, tried again while another process has the task. */
export async function editTask({ runner, settings }: Desk, id: string, edit: TaskEdit): Promise<Problem | undefined> {
  const { clock, project } = runner;
  const argv = [...settings.backlog, "task", "edit", id, ...flagsOf(edit)];
  const giveUpAt = clock.now() + LOCK_PATIENCE_MS;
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

/** The CLI refuses a comment that holds a line `---` or one of its own markers. */
function asComment(text: string): string {
  return text.replace(/[\s\p{Cc}]+/gu, " ").replaceAll("<!--", "<! --");
}
