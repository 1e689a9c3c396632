import { relative, resolve } from "node:path";
import builtInPrompt from "../../../templates/agent.md" with { type: "text" };
import briefing from "../../../templates/agent-briefing.md" with { type: "text" };
import { gatesBriefing } from "../../ai/gates-briefing.ts";
import type { AiOptions } from "../../ai/tools.ts";
import { selfCommand } from "../../os/child.ts";
import { KIB, readText } from "../../os/files.ts";
import { maskedTail } from "../../os/secrets.ts";
import { fillTemplate, shellWord } from "../../os/text.ts";
import { agentGates } from "../../project/messages/agents.ts";
import type { Command, Run, Work } from "../../runner/job.ts";
import { type AiCall, promptFile } from "../../runs/calls.ts";
import type { RunRecord } from "../../runs/record.ts";
import type { Board } from "./board.ts";
import { MOST_PASSES, passesOf, setPasses } from "./claims.ts";
import { cliFolder, contextIn, takeBoard, withdraw } from "./copy.ts";
import { type AgentContext, editOrStop, editTask, lookUp, noteGivenUp, reopen } from "./edit.ts";
import { taskView } from "./task-view.ts";
import { keyOf, readTaskText, type Task } from "./tasks.ts";

/** What takes the place of a routine in an agent's run: the AI on one task, judged by the board. */
export function taskWork(context: AgentContext, id: string): Work {
  const { runner, settings, assignee } = context;
  const { agent } = assignee;
  const key = keyOf(id);
  const passes = passesOf(runner.project, key);
  const say = (text: string): Command => ({ argv: [runner.bash, "-c", 'printf "%s\\n" "$1"', "bash", text] });
  const routine = `agent ${agent.name}`;
  const afterRun = (record: RunRecord): Promise<void> => updateBoard(context, key, passes, record);
  if (passes >= MOST_PASSES) {
    const reason = `agents have passed ${id} around ${passes} times without finishing it`;
    const task = { ...taskView(() => context, id), lookUp: async () => reason };
    const command = (): Command => say("The AI is not started.");
    return { settings: { routine, maxAttempts: 1, check: "" }, command, task, afterRun };
  }
  /** The task as the AI got it in this attempt. */
  let given: Task | undefined;
  /** With the board as the AI sees it, which in a worktree is a copy. */
  let seen = context;
  const maxAttempts = agent.maxRetries ?? settings.maxRetries;
  return {
    settings: {
      routine,
      maxAttempts,
      timeoutS: agent.timeoutS,
      ...agentGates(agent, runner.config),
      workspace: context.inWorktrees ? "worktree" : undefined,
    },
    callsAi: () => true,
    takeBoard: (run, repo) => takeBoard(context, key, run, repo),
    settingsFile: agent.file && `${runner.project.root}/${agent.file.file}`,
    retryDelayS(failures) {
      const first = settings.retryBaseS ?? runner.config.retry_delay_s ?? settings.waitS;
      return Math.min(first * 2 ** (failures - 1), settings.retryCapS);
    },
    async command(run) {
      seen = contextIn(context, run);
      // Whose task it is, only the real board can say.
      const { tasks, task } = await lookUp(context, key);
      given = task && (assignee.owns(task) || assignee.wants(task)) ? task : undefined;
      if (seen !== context && given && assignee.hasFinished(given)) given = undefined;
      if (seen !== context && !given) await withdraw(run, id);
      if (!given) return say(`${id} is no longer a task of ${assignee.handle}, so the AI is not started.`);
      if (seen === context && !assignee.owns(given)) await editOrStop(context, id, { assignees: [assignee.handle] });
      const shown = seen === context ? undefined : await lookUp(seen, key);
      const prompt = (): string =>
        promptFor(context, run, shown?.task ? shown.tasks.board : tasks.board, shown?.task ?? (given as Task));
      const resumed = run.waited && promptToResume(run);
      return { ...aiCommand(context, run, tasks.board), input: resumed || prompt() };
    },
    task: taskView(() => seen, id),
    async isHandOver(run) {
      const { task } = await lookUp(contextIn(context, run), key);
      return task !== undefined && assignee.hasHandedOn(task) && !assignee.hasFinished(task);
    },
    aiOptions: aiOptionsOf(context),
    afterFailure: (failure) => (given && seen === context ? reopen(context, given, failure) : undefined),
    afterRun,
  };
}

/** The CLI as shell words. A relative path leads to nothing in a worktree. */
function backlogCommand({ settings, runner }: AgentContext, { worktree }: Run): string {
  const [program = "", ...args] = settings.backlog;
  return [worktree && program.includes("/") ? resolve(runner.project.root, program) : program, ...args]
    .map(shellWord)
    .join(" ");
}

function aiOptionsOf({ settings }: AgentContext): AiOptions {
  return { agent: true, executable: settings.piCommand, args: settings.piFlags };
}

function aiCommand(context: AgentContext, run: Run, board: Board): Command {
  const { assignee } = context;
  const { worktree } = run;
  const { model, tool } = assignee.agent;
  const options: AiOptions = {
    ...aiOptionsOf(context),
    allow: [...new Set(["backlog", backlogCommand(context, run), ...(worktree ? [] : ["git add", "git commit"])])],
    folders: worktree && [cliFolder(worktree.repo), ...(worktree.state.board ? [] : [board.dir])],
  };
  const flags = [...(tool ? [`--tool=${tool}`] : []), ...(model ? [`--model=${model}`] : [])];
  const realBoard = worktree && !worktree.state.board ? { BACKLOG_CWD: board.root } : {};
  return {
    argv: [...selfCommand(), "ai", ...flags],
    env: { DECREE_AI_OPTIONS: JSON.stringify(options), ...realBoard },
  };
}

async function updateBoard(context: AgentContext, key: string, passes: number, record: RunRecord): Promise<void> {
  if (record.outcome !== "done") return noteGivenUp(context, record.message_id);
  context.onSuccess();
  const { runner, settings, assignee } = context;
  const { tasks, task } = await lookUp(context, key);
  if (!task) return;
  const handedOn = assignee.hasHandedOn(task);
  const closed = task.completed || (assignee.hasFinished(task) && assignee.doneStatus === tasks.board.doneStatus);
  setPasses(runner.project, key, handedOn && !closed ? passes + 1 : 0);
  const outcome = handedOn && !closed ? `was handed to ${task.assignees.join(", ")}` : `is ${task.status}`;
  runner.emit({ type: "note", text: `${task.id} ${outcome}.` });
  if (!settings.timeComment || task.completed) return;
  const [minutes, seconds] = [Math.floor(record.duration_s / 60), record.duration_s % 60];
  const text = `letsdo: completed in ${minutes > 0 ? `${minutes}m ` : ""}${seconds}s`;
  const problem = await editTask(context, task.id, { comment: { author: "@letsdo", text } });
  if (problem) runner.emit({ type: "warning", problem });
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
function promptFor(context: AgentContext, run: Run, board: Board, task: Task): string {
  const { assignee } = context;
  const { agent, handle, doneStatus } = assignee;
  const prompt = (agent.file?.body.trim() || builtInPrompt).trim();
  return fillTemplate(briefing, {
    name: () => agent.name,
    handle: () => handle,
    id: () => task.id,
    file: () => relative(run.workspace.dir, task.path),
    task: () => readTaskText(board, task.path).trim(),
    backlog: () => backlogCommand(context, run),
    statuses: () => board.statuses.join(", "),
    begin: () =>
      run.worktree
        ? IN_WORKTREE
        : `When you begin: \`${backlogCommand(context, run)} task edit ${task.id} --status ${shellWord(board.activeStatus)}\``,
    done_status: () => shellWord(doneStatus),
    gates: () => gatesBriefing(run.journal.state.plan ?? {}),
    history: () => (run.worktree?.state.startedRed ? `\n${STARTED_RED}` : "") + historyOf(run),
    prompt: () => (run.worktree ? prompt.replace(COMMIT_STEP, "") : prompt),
  });
}

/** The prompt of the agent's call that a wait cut off, since its session is resumed only for the very same one. */
function promptToResume(run: Run): string | undefined {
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
