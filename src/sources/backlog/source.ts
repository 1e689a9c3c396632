import { MIB, removeFile } from "../../os/files.ts";
import { cut, singleSpaced } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { STILL_MS, settlesAt, watchFolders } from "../../os/watch.ts";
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
import { type Assignee, missingFile, readAssignee, type Settings } from "./assignee.ts";
import { requireBoard } from "./board.ts";
import { lockAgent, TASK_SUM, wasEditedSince } from "./claims.ts";
import { type AgentContext, noteGivenUp } from "./edit.ts";
import { type Selection, select } from "./select.ts";
import { taskWork } from "./task-work.ts";
import { keyOf, readTaskText, type Task, type Tasks, taskReader } from "./tasks.ts";

/** The board at one moment, and what the agent would do on it. */
interface Look extends Selection {
  context: AgentContext;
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
  const report = lookReporter(runner);
  const followUps = inboxReader(runner, { only: (file) => isInChainOf(runner, name, file), take: jobOfFile });
  let hasRun = false;
  let done = 0;
  let mayBeHalfWritten = false;

  /** Reads the board and the agent's file again. After a bad edit to either, a looping agent warns and goes on. */
  const look = (): Look | undefined => {
    const { value, problem } = orProblem(() => {
      const board = requireBoard(project.root);
      const assignee = readAssignee(project, name, board, settings.handle);
      if (runner.parallel) refuseParallelHooks(assignee, runner.config);
      const tasks = read(board);
      const context = { runner, settings, assignee, readTasks: () => read(board), onSuccess: () => done++ };
      return { context, tasks, ...select(project, assignee, tasks) };
    });
    if (problem && !runner.looping) throw new UserError(problem);
    if (problem) runner.warnOnce(problem);
    else mayBeHalfWritten = report(value, done);
    return value;
  };

  const claimNext = (): Job | undefined => {
    const seen = look();
    const first = seen?.ready[0];
    if (!first || (hasRun && !runner.looping)) return undefined;
    checkBudget(runner, "run");
    const file = first.claim;
    const message = withFields(file ? file.message : messageOf(seen.tasks, first.task), { [TASK_SUM]: undefined });
    hasRun = true;
    const verb = file ? "Going on with" : "Starting";
    runner.emit({ type: "note", text: `${verb} ${first.id}: ${singleSpaced(first.title)}` });
    const origin = { kind: "task", agent: name, task: first.id } as const;
    return { name: `${name}-${keyOf(first.id)}`, origin, file, message, work: taskWork(seen.context, first.id) };
  };

  return {
    async waitForWork() {
      if (hasRun && !runner.looping) return false;
      let isIdle = false;
      try {
        while (!runner.idleSignal.aborted) {
          const seen = look();
          if (seen && (await tidyDeadLetters(seen))) continue;
          if (seen?.ready[0] || followUps.hasWork()) return true;
          if (seen && !isIdle) reportIdle(runner, seen.context.assignee);
          isIdle ||= seen !== undefined;
          if (!runner.looping || reachedItsLimit(runner)) return false;
          const untilDeadline = (deadlineOf(runner) ?? Number.POSITIVE_INFINITY) - clock.now();
          const lookAgainMs = Math.min(settings.waitS * SECOND, untilDeadline, mayBeHalfWritten ? STILL_MS : Infinity);
          await watch.wait(lookAgainMs, runner.idleSignal);
          // Let file events gather: one edit makes several, and a busy inbox a stream of them.
          await clock.sleep(50, runner.idleSignal);
        }
        return false;
      } finally {
        if (isIdle && runner.looping) runner.emit({ type: "wait_ended", kind: "idle" });
      }
    },
    next: () => followUps.next() ?? claimNext(),
    [Symbol.dispose]() {
      watch.close();
      lock[Symbol.dispose]();
    },
  };
}

export function refuseParallelHooks({ agent }: Assignee, { hooks }: Config): void {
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

function messageOf({ board }: Tasks, task: Task): Message {
  const text = orProblem(() => readTaskText(board, task.path)).value ?? "";
  return composeMessage(task.id, {}, cut(`# ${task.id}: ${singleSpaced(task.title)}\n\n${text}`, MIB));
}

/** Drops the dead letters of tasks that have been edited since, and writes notes that a crash left out. True if it did. */
async function tidyDeadLetters({ context, tasks, givenUp }: Look): Promise<boolean> {
  const outdated = givenUp.filter((letter) => wasEditedSince(letter, tasks));
  for (const { path } of outdated) removeFile(path);
  const unnoted = givenUp.some(({ message }) => !fieldText(message, TASK_SUM));
  if (unnoted) await noteGivenUp(context);
  return unnoted || outdated.length > 0;
}

/**
 * Returns a function that reports a look at the board, leaving out what it has reported before. That returns whether
 * an unreadable task file is so new that it may be half written, and so needs another look soon.
 */
function lookReporter(runner: Runner): (look: Look, done: number) => boolean {
  const { emit, clock } = runner;
  let reported = new Set<string>();
  let counted = "";
  return ({ context, tasks, skipped, left }, done) => {
    const { name, file } = context.assignee.agent;
    [...(file?.warnings ?? [missingFile(runner.project, name)]), ...tasks.warnings].forEach(runner.warnOnce);
    const broken = tasks.unreadable.filter(({ path }) => !runner.looping || !settlesAt(path, clock.now()));
    for (const { problem } of broken) runner.warnOnce(problem);
    const unreadable = new Set(tasks.unreadable.map(({ id }) => id));
    const before = reported;
    reported = new Set();
    for (const { id, reason } of skipped.filter(({ id }) => !unreadable.has(id))) {
      // A blocker's status and assignees are in brackets. A change in them alone is not reported.
      const gist = `${id} ${reason.replace(/ \([^()]*\)/g, "")}`;
      if (!before.has(gist)) emit({ type: "note", text: `Passing over ${id}: ${reason}` });
      reported.add(gist);
    }
    if (counted !== `${done} ${left}`) emit({ type: "tasks_counted", done, left });
    counted = `${done} ${left}`;
    return broken.length < tasks.unreadable.length;
  };
}

function reportIdle({ emit, looping }: Runner, { handle }: Assignee): void {
  emit({ type: "note", text: `No task is ready for ${handle}.${looping ? " Watching the board." : ""}` });
  if (looping) emit({ type: "wait_started", kind: "idle", reason: `waiting for a task for ${handle}` });
}
