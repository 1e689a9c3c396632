// What an agent's AI is told of its task.

import { relative } from "node:path";
import builtInPrompt from "../../../templates/agent.md" with { type: "text" };
import briefing from "../../../templates/agent-briefing.md" with { type: "text" };
import { gatesBriefing } from "../../ai/gates-briefing.ts";
import { KIB, readText } from "../../os/files.ts";
import { maskedTail, maskSecrets } from "../../os/secrets.ts";
import { fillTemplate, shellWord } from "../../os/text.ts";
import type { Run } from "../../runner/job.ts";
import { type AiCall, promptFile } from "../../runs/calls.ts";
import type { Board } from "./board.ts";
import { type AgentContext, anchored } from "./edit.ts";
import { readTaskText, type Task } from "./tasks.ts";

/** The CLI as shell words. A relative path leads to nothing in a worktree. */
export function backlogCommand({ settings, runner }: AgentContext, { worktree }: Run): string {
  return (worktree ? anchored(settings.backlog, runner.project.root) : settings.backlog).map(shellWord).join(" ");
}

/** The last step of the built-in prompt, which `--init` has copied into agents' files. */
const COMMIT_STEP = /^6\. If the project uses git, .*? switch branches\.\r?\n/ms;

const STARTED_RED =
  "The check already failed before you began. Find out why: no work of yours counts until it passes.\n";

const IN_WORKTREE = `This folder is a worktree of your own, with a copy of the board, and the task
  shows as begun already. Leave git alone, whatever your instructions say: decree
  itself turns your work and your changes to the board into one commit. You may
  propose its subject on a line that starts with "COMMIT:".`;

/** The agent's identity and its task, what went before, and then the agent's own prompt. */
export function promptFor(context: AgentContext, run: Run, board: Board, task: Task): string {
  const { assignee } = context;
  const { agent, handle, doneStatus } = assignee;
  const backlog = backlogCommand(context, run);
  const prompt = (agent.file?.body.trim() || builtInPrompt).trim();
  return fillTemplate(briefing, {
    name: () => agent.name,
    handle: () => handle,
    id: () => task.id,
    file: () => relative(run.workspace.dir, task.path),
    task: () => maskSecrets(readTaskText(board, task.path).trim()),
    backlog: () => backlog,
    statuses: () => board.statuses.join(", "),
    begin: () =>
      run.worktree
        ? IN_WORKTREE
        : `When you begin: \`${backlog} task edit ${task.id} --status ${shellWord(board.activeStatus)}\``,
    done_status: () => shellWord(doneStatus),
    gates: () => gatesBriefing(run.journal.state.plan ?? {}),
    history: () => (run.worktree?.state.startedRed ? `\n${STARTED_RED}` : "") + maskSecrets(historyOf(run)),
    prompt: () => (run.worktree ? prompt.replace(COMMIT_STEP, "") : prompt),
  });
}

/** The prompt of the agent's call that a wait cut off, since its session is resumed only for the very same one. */
export function promptToResume(run: Run): string | undefined {
  const { call, prompt } = lastOwnCall(run) ?? {};
  return call?.outcome === "done" || call?.outcome === "failed" ? undefined : prompt;
}

/** The agent's latest call in this run, known by its prompt, since hooks and the check may have made calls too. */
function lastOwnCall({ dir, journal }: Run): { call: AiCall; prompt: string } | undefined {
  const opening = briefing.slice(0, briefing.indexOf("{"));
  for (const call of journal.state.calls.toReversed()) {
    const prompt = readText(promptFile(dir, call.number ?? 0));
    if (prompt?.startsWith(opening)) return { call, prompt };
  }
  return undefined;
}

function historyOf(run: Run): string {
  const { attempts, earlierLogs, worktree, current } = run.journal.state;
  const failed = attempts.at(-1);
  const logOf = (name: string): string => `<log>\n${maskedTail(`${run.dir}/${name}`, 6 * KIB).trim()}\n</log>\n`;
  if (worktree?.returned && current) {
    return `\n# Your work has come back\n\nIt is still here, but could not land: ${worktree.returned}.\n\nPut that right, and see that the task is finished. The log ends:\n\n${logOf(current.log)}`;
  }
  if (!failed && earlierLogs === 0 && !lastOwnCall(run)) return "";
  const rest = "Its changes may still be in the working tree. Verify the work, whatever the task's status says.";
  if (!failed) return `\n# Earlier work\n\nAn earlier run on this task did not finish. ${rest}\n`;
  return `\n# What went wrong last time\n\nAttempt ${failed.attempt} failed: ${failed.reason}\n\n${rest} Its log ends:\n\n${logOf(failed.log)}`;
}
