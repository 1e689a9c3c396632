import { relative } from "node:path";
import builtInPrompt from "../../../templates/agent.md" with { type: "text" };
import briefing from "../../../templates/agent-briefing.md" with { type: "text" };
import { KIB, readTail, readText } from "../../os/files.ts";
import { fillTemplate, shellWord } from "../../os/text.ts";
import type { Run } from "../../runner/job.ts";
import { type AiCall, promptFile } from "../../runs/calls.ts";
import type { Board } from "./board.ts";
import type { Desk } from "./desk.ts";
import { readTaskText, type Task } from "./tasks.ts";

/** The agent's identity and its task, what went before, and then the agent's own prompt. */
export function promptFor(desk: Desk, run: Run, board: Board, task: Task): string {
  const { runner, settings, worker } = desk;
  const { agent, handle, doneStatus } = worker;
  const check = run.journal.state.plan?.check;
  return fillTemplate(briefing, {
    name: () => agent.name,
    handle: () => handle,
    id: () => task.id,
    file: () => relative(runner.project.root, task.path),
    task: () => readTaskText(board, task.path).trim(),
    backlog: () => settings.backlog.map(shellWord).join(" "),
    statuses: () => board.statuses.join(", "),
    active_status: () => shellWord(board.activeStatus),
    done_status: () => shellWord(doneStatus),
    check: () => (check ? `- Afterwards this check is run, and the task is reopened if it fails: ${check}\n` : ""),
    history: () => historyOf(run),
    prompt: () => (agent.file?.body.trim() || builtInPrompt).trim(),
  });
}

/** The prompt of the agent's call that a wait cut off, since its session is resumed only for the very same one. */
export function promptToResume(run: Run): string | undefined {
  const { call, prompt } = lastOwnCall(run) ?? {};
  return call?.outcome === "done" || call?.outcome === "failed" ? undefined : prompt;
}

/** Hooks and the check may have made calls too. */
function lastOwnCall({ dir, journal }: Run): { call: AiCall; prompt: string } | undefined {
  const opening = briefing.slice(0, briefing.indexOf("{"));
  for (const call of journal.state.calls.toReversed()) {
    const prompt = readText(promptFile(dir, call.number ?? 0));
    if (prompt?.startsWith(opening)) return { call, prompt };
  }
  return undefined;
}

function historyOf(run: Run): string {
  const { attempts, earlierLogs } = run.journal.state;
  const failed = attempts.at(-1);
  if (!failed && earlierLogs === 0 && !lastOwnCall(run)) return "";
  const rest = "Its changes may still be in the working tree. Verify the work, whatever the task's status says.";
  if (!failed) return `\n# Earlier work\n\nAn earlier run on this task did not finish. ${rest}\n`;
  const log = readTail(`${run.dir}/${failed.log}`, 6 * KIB).trim();
  return `\n# What went wrong last time\n\nAttempt ${failed.attempt} failed: ${failed.reason}\n\n${rest} Its log ends:\n\n<log>\n${Bun.stripANSI(log)}\n</log>\n`;
}
