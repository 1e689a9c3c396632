import { SECOND } from "../../os/clock.ts";
import { MIB } from "../../os/files.ts";
import { cut, singleSpaced } from "../../os/text.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { STILL_MS, settlesAt, watchFolders } from "../../os/watch.ts";
import { removeFile } from "../../os/writes.ts";
import type { Config } from "../../project/config/schema.ts";
import { agentsFolder } from "../../project/messages/agents.ts";
import { composeMessage, fieldError, fieldText, type Message, withFields } from "../../project/messages/message.ts";
import { chainOfFile } from "../../project/queue/inbox.ts";
import { checkBudget, deadlineOf, reachedItsLimit } from "../../runner/budget.ts";
import { jobOfFile } from "../../runner/follow-ups.ts";
import type { Job, Source } from "../../runner/job.ts";
import type { Runner } from "../../runner/runner.ts";
import { readRunMessage } from "../../runs/folders.ts";
import { inboxReader } from "../inbox.ts";
import { missingFile, readWorker, type Settings, type Worker } from "./assignee.ts";
import { type Board, requireBoard } from "./board.ts";
import { lockAgent, TASK_SUM, wasEditedSince } from "./claims.ts";
import { type Desk, noteGivenUp } from "./edit.ts";
import { type Candidate, type Selection, select } from "./select.ts";
import { taskWork } from "./task-work.ts";
import { keyOf, readTaskText, type Task, type Tasks, taskReader } from "./tasks.ts";

interface Look extends Selection {
  desk: Desk;
  tasks: Tasks;
}

/**
 * The source of `agent`: what is left of its own chains, then one task at a time, chosen afresh. A runner that is not
 * looping gets one task in all.
 */
export function agentSource(runner: Runner, name: string, settings: Settings): Source {
  const { project, clock } = runner;
  const lock = lockAgent(project, name);
  const { dir } = requireBoard(project.root);
  const folders = [`${dir}/tasks`, `${dir}/completed`, dir, project.inbox, project.dead, agentsFolder(project)];
  const watch = watchFolders(runner.looping ? folders : []);
  const read = taskReader();
  const tell = progressTeller(runner);
  const followUps = inboxReader(runner, { only: (file) => isInChainOf(runner, name, file), take: jobOfFile });
  let hasRun = false;

  /** A looping agent outlasts a bad edit to its file or to the board's config, and waits for the next one. */
  const look = (): Look | undefined => {
    const { value, problem } = orProblem(() => {
      const board = requireBoard(project.root);
      const worker = readWorker(project, name, board, settings.handle);
      if (runner.parallel) refuseParallelHooks(worker, runner.config);
      const tasks = read(board);
      const desk = { runner, settings, worker, readTasks: () => read(board), onSuccess: tell.succeeded };
      return { desk, tasks, ...select(project, worker, tasks) };
    });
    if (problem && !runner.looping) throw new UserError(problem);
    if (problem) runner.warnOnce(problem);
    else tell.seen(value.desk.worker, value.tasks, value);
    return value;
  };

  const claimNext = (): Job | undefined => {
    const seen = look();
    const first = seen?.ready[0];
    if (!first || (hasRun && !runner.looping)) return undefined;
    checkBudget(runner, "run");
    const file = first.claim;
    const message = withFields(file ? file.message : messageOf(seen.tasks.board, first.task), {
      [TASK_SUM]: undefined,
    });
    hasRun = true;
    tell.starting(first);
    const origin = { kind: "task", agent: name, task: first.id } as const;
    return { name: `${name}-${keyOf(first.id)}`, origin, file, message, work: taskWork(seen.desk, first.id) };
  };

  return {
    async waitForWork() {
      if (hasRun && !runner.looping) return false;
      try {
        while (!runner.idleSignal.aborted) {
          const seen = look();
          if (seen && (await tidyDeadLetters(seen))) continue;
          if (seen?.ready[0] || followUps.hasWork()) return true;
          if (seen) tell.idle(seen.desk.worker);
          if (!runner.looping || reachedItsLimit(runner)) return false;
          const untilDeadline = (deadlineOf(runner) ?? Number.POSITIVE_INFINITY) - clock.now();
          const lookAgainMs = Math.min(settings.waitS * SECOND, untilDeadline, tell.dueInMs());
          await watch.wait(lookAgainMs, runner.idleSignal);
          // One edit is several events, and a busy inbox is a stream of them.
          await clock.sleep(50, runner.idleSignal);
        }
        return false;
      } finally {
        tell.awake();
      }
    },
    next: () => followUps.next() ?? claimNext(),
    [Symbol.dispose]() {
      watch.close();
      lock[Symbol.dispose]();
    },
  };
}

export function refuseParallelHooks({ agent }: Worker, { hooks }: Config): void {
  const hook = (["beforeEach", "afterEach"] as const).find((each) => hooks[each].trim());
  if (!hook || !agent.file) return;
  const cause = `an agent cannot run in parallel while the ${hook} hook is set, since the hook could undo its work`;
  throw fieldError(agent.file, "parallel", cause, "Remove `parallel: true`, or the hook from .decree/config.yml.");
}

/** Whether an inbox file is of a chain that one of this agent's runs began. Only the tree's holder runs follow-ups. */
function isInChainOf({ project, parallel }: Runner, agent: string, file: string): boolean {
  const chain = parallel ? undefined : chainOfFile(file);
  const first = chain === undefined ? undefined : readRunMessage(project, `${chain}-0`);
  return first !== undefined && fieldText(first, "trigger") === `agent:${agent}`;
}

function messageOf(board: Board, task: Task): Message {
  const text = orProblem(() => readTaskText(board, task.path)).value ?? "";
  return composeMessage(task.id, {}, cut(`# ${task.id}: ${singleSpaced(task.title)}\n\n${text}`, MIB));
}

/** Drops the letters of tasks that have been edited since, and writes notes that a crash left out. True if it did. */
async function tidyDeadLetters({ desk, tasks, givenUp }: Look): Promise<boolean> {
  const outdated = givenUp.filter((letter) => wasEditedSince(letter, tasks));
  for (const { path } of outdated) removeFile(path);
  const unnoted = givenUp.some(({ message }) => !fieldText(message, TASK_SUM));
  if (unnoted) await noteGivenUp(desk);
  return unnoted || outdated.length > 0;
}

/** Turns an agent's many looks at the board into events, each thing said once. */
interface ProgressTeller {
  seen(worker: Worker, tasks: Tasks, selection: Selection): void;
  starting(candidate: Candidate): void;
  succeeded(): void;
  idle(worker: Worker): void;
  awake(): void;
  /** How soon to look again, because a file that could not be read may have been half written. */
  dueInMs(): number;
}

export function progressTeller(runner: Runner): ProgressTeller {
  const { emit, clock } = runner;
  let done = 0;
  let told = new Set<string>();
  let counted = "";
  let isIdle = false;
  let unsettled = false;
  return {
    seen(worker, tasks, { skipped, left }) {
      const { name, file } = worker.agent;
      (file?.warnings ?? [missingFile(runner.project, name)]).forEach(runner.warnOnce);
      tasks.warnings.forEach(runner.warnOnce);
      const settled = tasks.unreadable.filter(({ path }) => !runner.looping || !settlesAt(path, clock.now()));
      unsettled = settled.length < tasks.unreadable.length;
      for (const { problem } of settled) runner.warnOnce(problem);
      const unreadable = new Set(tasks.unreadable.map(({ id }) => id));
      const before = told;
      told = new Set();
      for (const { id, reason } of skipped.filter(({ id }) => !unreadable.has(id))) {
        // A blocker that only changes status or hands is no news.
        const gist = `${id} ${reason.replace(/ \([^()]*\)/g, "")}`;
        if (!before.has(gist)) emit({ type: "note", text: `Passing over ${id}: ${reason}` });
        told.add(gist);
      }
      if (counted !== `${done} ${left}`) emit({ type: "tasks_counted", done, left });
      counted = `${done} ${left}`;
    },
    starting({ id, title, claim }) {
      emit({ type: "note", text: `${claim ? "Going on with" : "Starting"} ${id}: ${singleSpaced(title)}` });
    },
    succeeded: () => void done++,
    idle({ handle }) {
      if (isIdle) return;
      emit({ type: "note", text: `No task is ready for ${handle}.${runner.looping ? " Watching the board." : ""}` });
      if (runner.looping) emit({ type: "wait_started", kind: "idle", reason: `waiting for a task for ${handle}` });
      isIdle = runner.looping === true;
    },
    awake() {
      if (isIdle) emit({ type: "wait_ended", kind: "idle" });
      isIdle = false;
    },
    dueInMs: () => (unsettled ? STILL_MS : Number.POSITIVE_INFINITY),
  };
}
