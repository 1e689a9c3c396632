import { basename } from "node:path";
import type { AiOptions } from "../../ai/tools.ts";
import { otherBranch } from "../../ai/wait.ts";
import { selfCommand } from "../../os/child.ts";
import { cut } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import { gateSettingsOf, nearestGateSettings } from "../../project/config/gate-settings.ts";
import { developEntry } from "../../project/messages/agents.ts";
import { cancelledStop } from "../../runner/control.ts";
import { Stopped } from "../../runner/events.ts";
import type { Command, Run, Work } from "../../runner/job.ts";
import type { RunRecord } from "../../runs/record.ts";
import { stashedSince, wentIntoStash } from "../../workspace/past-runs.ts";
import type { Board } from "./board.ts";
import { cliFolder, takeBoard, withCopy, withdraw } from "./copy.ts";
import { type AgentContext, editOrStop, editTask, lookUp, reopen } from "./edit.ts";
import { handOversOf, MOST_HAND_OVERS, noteGivenUp, setHandOvers } from "./given-up.ts";
import { backlogCommand, promptFor, promptToResume } from "./task-prompt.ts";
import { taskView } from "./task-view.ts";
import { isOffBoard, keyOf, type Task, type Tasks } from "./tasks.ts";

/** What takes the place of a routine in an agent's run: the AI on one task, judged by the board. */
export function taskWork(context: AgentContext, id: string): Work {
  const { runner, settings, assignee } = context;
  const { agent } = assignee;
  const key = keyOf(id);
  const handOvers = handOversOf(runner.project, key);
  const say = (text: string): Command => ({ argv: [runner.bash, "-c", 'printf "%s\\n" "$1"', "bash", text] });
  const routine = `agent ${agent.name}`;
  const afterRun = (record: RunRecord): Promise<void> => updateBoard(context, key, handOvers, record);
  if (handOvers >= MOST_HAND_OVERS) {
    const reason = `agents have passed ${id} around ${handOvers} times without finishing it`;
    const task = { ...taskView(() => context, id), lookUp: async () => reason };
    const command = (): Command => say("The AI is not started.");
    return { settings: { routine, maxAttempts: 1, check: "" }, command, task, afterRun };
  }
  /** The task as the AI got it in this attempt. */
  let given: Task | undefined;
  /** Set while the AI works on a copy of the board. */
  let copy: AgentContext | undefined;
  /** The last attempt took the task off the real board, which is a failure and no person's wish. */
  let wasLostByAi = false;
  return {
    settings: {
      routine,
      maxAttempts: agent.maxAttempts ?? settings.maxRetries,
      timeoutS: agent.timeoutS,
      ...nearestGateSettings(agent, gateSettingsOf(developEntry(runner.config))),
      workspace: context.inWorktrees ? "worktree" : undefined,
    },
    callsAi: () => true,
    obstacle: (run) => stashOf(context, run, id),
    takeBoard: (run, repo) => takeBoard(context, key, run, repo),
    settingsFile: agent.file && `${runner.project.root}/${agent.file.file}`,
    retryDelayS(failures) {
      const first = settings.retryBaseS ?? runner.config.retry_delay_s ?? settings.waitS;
      return Math.min(first * 2 ** (failures - 1), settings.retryCapS);
    },
    async command(run) {
      copy = withCopy(context, run);
      // Whose task it is, only the real board can say.
      const { tasks, task } = await lookUp(context, key);
      const isGone = !wasLostByAi && isTakenAway(context, tasks, key);
      // On the real board, an earlier attempt may itself have set a status that its work has not earned.
      given = task && assignee.mayTake(task) && !(copy && assignee.hasFinished(task)) ? task : undefined;
      if (!given) {
        // Another branch rightly has another board.
        const moved = (isGone || copy) && otherBranch(runner.project.root, run.journal.state.branch, run.id);
        const problem = moved || stashOf(context, run, id);
        if (problem) throw new Stopped({ kind: "ai", problem });
        if (isGone) cancel(run, id);
        if (copy) await withdraw(run, id);
        return say(`${id} is no longer a task of ${assignee.handle}, so the AI is not started.`);
      }
      if (!copy && !assignee.owns(given)) await editOrStop(context, id, { assignees: [assignee.handle] });
      const copied = copy && (await lookUp(copy, key));
      const [board, shown] = copied?.task ? [copied.tasks.board, copied.task] : [tasks.board, given];
      const input = (run.waited && promptToResume(run)) || promptFor(context, run, board, shown);
      return { ...aiCommand(context, run, tasks.board, given), input };
    },
    task: taskView(() => copy ?? context, id),
    async isHandOver(run) {
      const { task } = await lookUp(withCopy(context, run) ?? context, key);
      return task !== undefined && assignee.hasHandedOn(task) && !assignee.hasFinished(task);
    },
    aiOptions: aiOptionsOf(context),
    async afterFailure(failure) {
      if (!given || copy) return;
      await reopen(context, given, failure);
      wasLostByAi = isTakenAway(context, context.readTasks(), key);
    },
    afterSuccess: (record) => addComments(context, key, record),
    afterRun,
  };
}

/** The task is off the board, or open and nobody's. */
function isTakenAway({ assignee }: AgentContext, tasks: Tasks, key: string): boolean {
  const task = tasks.byKey.get(key)?.[0];
  if (!task) return isOffBoard(tasks, key);
  return task.assignees.length === 0 && !assignee.mayTake(task) && !assignee.hasFinished(task);
}

function stashOf({ readTasks }: AgentContext, run: Run, id: string): Problem | undefined {
  const isItsFile = (path: string): boolean => keyOf(basename(path, ".md").split(" ")[0] ?? "") === keyOf(id);
  const isStashed = stashedSince(run.runner.project, run.journal.state.startedAt).some(isItsFile);
  return isStashed && isOffBoard(readTasks(), keyOf(id)) ? wentIntoStash(id, run.id) : undefined;
}

/** Ends the run as `decree cancel` would, since nothing is left to do and nothing has failed. */
function cancel(run: Run, task: string): never {
  const text = `${task} has been taken off the board, or from its agent.`;
  run.journal.append({ type: "note", text }, { type: "cancelled" });
  throw cancelledStop(run);
}

function aiOptionsOf({ settings }: AgentContext): AiOptions {
  return { agent: true, executable: settings.piCommand, args: settings.piFlags };
}

function aiCommand(context: AgentContext, run: Run, board: Board, task: Task): Command {
  const { assignee } = context;
  const { worktree } = run;
  const { model, tool } = assignee.agent;
  const options: AiOptions = {
    ...aiOptionsOf(context),
    allow: [...new Set(["backlog", backlogCommand(context, run), ...(worktree ? [] : ["git add", "git commit"])])],
    folders: worktree && [cliFolder(worktree.repo), ...(worktree.state.board ? [] : [board.dir])],
    taskFile: task.path,
  };
  const flags = [...(tool ? [`--tool=${tool}`] : []), ...(model ? [`--model=${model}`] : [])];
  const realBoard = worktree && !worktree.state.board ? { BACKLOG_CWD: board.root } : {};
  return {
    argv: [...selfCommand(), "ai", ...flags],
    env: { DECREE_AI_OPTIONS: JSON.stringify(options), ...realBoard },
  };
}

async function updateBoard(context: AgentContext, key: string, handOvers: number, record: RunRecord): Promise<void> {
  if (record.outcome !== "done") return noteGivenUp(context, record.message_id);
  context.onSuccess();
  const { runner, assignee } = context;
  const { task } = await lookUp(context, key);
  if (!task) return;
  const isClosed = task.completed || (assignee.hasFinished(task) && assignee.closesTasks);
  const handedOn = assignee.hasHandedOn(task) && !isClosed;
  setHandOvers(runner.project, key, handedOn ? handOvers + 1 : 0);
  const outcome = handedOn ? `was handed to ${task.assignees.join(", ")}` : `is ${task.status}`;
  runner.emit({ type: "note", text: `${task.id} ${outcome}.` });
}

/** These come before the next assignee can take the task, since a later change would clash with its copy of the board. */
async function addComments(context: AgentContext, key: string, record: RunRecord): Promise<void> {
  const { runner, settings } = context;
  // The next assignee must know that the code of which the notes tell has not landed.
  const withoutCode = record.flags?.find(({ kind }) => kind === "hand_over");
  const { task } = withoutCode || settings.timeComment ? await lookUp(context, key) : {};
  if (!task) return;
  const comment = async (author: string, text: string): Promise<void> => {
    const problem = await editTask(context, task.id, { comment: { author, text } });
    if (problem) runner.emit({ type: "warning", problem });
  };
  if (withoutCode) await comment("@decree", cut(withoutCode.text, 2000));
  if (!settings.timeComment || task.completed) return;
  const [minutes, seconds] = [Math.floor(record.duration_s / 60), record.duration_s % 60];
  await comment("@letsdo", `letsdo: completed in ${minutes > 0 ? `${minutes}m ` : ""}${seconds}s`);
}
