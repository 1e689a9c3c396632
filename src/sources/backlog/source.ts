import { MIB, removeFile } from "../../os/files.ts";
import { currentBranch } from "../../os/git.ts";
import { cut, singleSpaced } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { STILL_MS, settlesAt, watchFolders } from "../../os/watch.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import { agentsFolder } from "../../project/messages/agents.ts";
import { composeMessage, fieldError, fieldText, type Message, withFields } from "../../project/messages/message.ts";
import { chainOfFile } from "../../project/queue/inbox.ts";
import { checkBudget, deadlineOf, reachedItsLimit } from "../../runner/budget.ts";
import { Stopped } from "../../runner/events.ts";
import { jobOfFile } from "../../runner/follow-ups.ts";
import type { Job, Source } from "../../runner/job.ts";
import type { Runner } from "../../runner/runner.ts";
import type { Worker } from "../../runner/workers.ts";
import { readRunMessage } from "../../runs/folders.ts";
import { listUnfinished, readUnfinished } from "../../runs/journal.ts";
import { type RunState, staysPaused } from "../../runs/state.ts";
import { whyNoRunCanStart } from "../../workspace/landing.ts";
import { findRepository } from "../../workspace/repository.ts";
import { inboxReader } from "../inbox.ts";
import { type Assignee, missingFile, readAssignee } from "./assignee.ts";
import { requireBoard } from "./board.ts";
import { ownerOf, shareBoard, TASK_SUM, wasEditedSince } from "./claims.ts";
import type { AgentContext } from "./edit.ts";
import { lacksNote, noteGivenUp } from "./given-up.ts";
import { select, type TaskSelection } from "./select.ts";
import type { Settings } from "./settings.ts";
import { taskWork } from "./task-work.ts";
import { keyOf, readTaskText, type Task, type Tasks, taskReader } from "./tasks.ts";

/** The board at one moment, and what the agent would do on it. */
interface Look extends TaskSelection {
  context: AgentContext;
  tasks: Tasks;
  /** It waits for something that no file event tells of: a killed worker, or the end of a rebase or of a pause. */
  mustPoll?: boolean;
}

/** What the workers of one process share. */
export interface Team {
  settings: Settings;
  /** It ends once no task is ready or running. Otherwise a runner that is not looping gets one task in all. */
  drains: boolean;
  /** For each worker that is still at work: whether a task is ready for it. */
  workers: Map<Source, { agent: string; isReady(): boolean }>;
}

/**
 * The sources of one agent's workers: what is left of its own chains, then one task at a time, chosen afresh. Of the
 * workers that are idle, one watches the board, and the others wait behind it.
 */
export function agentSources(project: Project, name: string, inWorktrees: boolean, team: Team) {
  const { settings, drains } = team;
  const board = requireBoard(project.root);
  shareBoard(project, board);
  const { dir } = board;
  let watch: ReturnType<typeof watchFolders> | undefined;
  let idleLine: Promise<unknown> | undefined;
  const read = taskReader();
  const announce = lookAnnouncer();
  /** The keys of tasks whose runs have ended a worker, and would end the next. */
  const fatalTasks = new Set<string>();
  let done = 0;
  let toldIdle = false;
  const isAtWork = ({ running }: TaskSelection): boolean => running.some(({ agent }) => agent === name);

  const sourceFor = (runner: Runner): Worker["source"] => {
    const { clock, looping } = runner;
    const folders = [`${dir}/tasks`, `${dir}/completed`, dir, project.inbox, project.dead, agentsFolder(project)];
    watch ??= watchFolders(looping || drains ? folders : []);
    const followUps = inboxReader(runner, {
      only: (file) => isInChainOf(runner, name, file),
      take: (file) => (isResting(runner, readUnfinished(project, file.id ?? "")) ? undefined : jobOfFile(file)),
    });
    let taken: string | undefined;
    const hasHadItsTask = (): boolean => taken !== undefined && !looping && !drains;

    /** Reads the board and the agent's file again. After a bad edit to either, a looping agent warns and goes on. */
    const look = (): Look | undefined => {
      const { value, problem } = orProblem(() => {
        const board = requireBoard(project.root);
        const assignee = readAssignee(project, name, board, settings.handle);
        if (runner.parallel) refuseParallelHooks(assignee, runner.config);
        const tasks = read(board);
        const onSuccess = (): void => void done++;
        const context = { runner, settings, assignee, inWorktrees, readTasks: () => read(board), onSuccess };
        return { context, tasks, ...select(project, assignee, tasks) };
      });
      if (problem && !looping) throw new UserError(problem);
      if (problem) return void runner.warnOnce(problem);
      const ready = value.ready.filter((each) => !isResting(runner, each.run) && !fatalTasks.has(keyOf(each.id)));
      const gitProblem = ready.length > 0 ? whyNoTaskCanStart(runner, inWorktrees) : undefined;
      if (gitProblem && !looping) throw new Stopped({ kind: "pending", problem: gitProblem });
      if (gitProblem) runner.warnOnce(gitProblem);
      const isHalfWritten = announce(value, done);
      const mustPoll = drains || isHalfWritten || isAtWork(value) || value.ready.length > 0;
      return { ...value, ready: gitProblem ? [] : ready, mustPoll };
    };

    const claimNext = (): Job | undefined => {
      const seen = look();
      // A run that a crash cut off is put in order first, under the checkout's lock.
      const first = seen?.ready.find(({ run }) => !run?.taken);
      if (!seen || !first || hasHadItsTask()) return undefined;
      checkBudget(runner, "run");
      const file = first.claim;
      const message = withFields(file ? file.message : messageOf(seen.tasks, first.task), { [TASK_SUM]: undefined });
      [taken, toldIdle] = [keyOf(first.id), false];
      const verb = file ? "Going on with" : "Starting";
      runner.emit({ type: "note", text: `${verb} ${first.id}: ${singleSpaced(first.title)}` });
      const origin = { kind: "task", agent: name, task: first.id } as const;
      return { name: `${name}-${taken}`, origin, file, message, work: taskWork(seen.context, first.id) };
    };

    /** A task that is running, or ready for another worker, may still make one ready for this one. */
    const mayGetWork = (seen?: Look): boolean => {
      const agents = Map.groupBy(team.workers.values(), ({ agent }) => agent);
      return (
        drains && (seen?.running.length !== 0 || [...agents].some(([agent, [one]]) => agent !== name && one?.isReady()))
      );
    };

    const watchForWork = async (): Promise<boolean> => {
      let isIdle = false;
      try {
        while (!runner.idleSignal.aborted) {
          const seen = look();
          if (seen && (await tidyDeadLetters(seen))) continue;
          if (seen?.ready[0] || followUps.hasWork()) return true;
          const waits = looping || mayGetWork(seen);
          if (seen && !toldIdle && !drains && !isAtWork(seen)) {
            const text = `No task is ready for ${seen.context.assignee.handle}.`;
            runner.emit({ type: "note", text: looping ? `${text} Watching the board.` : text });
            toldIdle = true;
          }
          if (seen && waits && !isIdle) {
            const reason = `waiting for a task for ${seen.context.assignee.handle}`;
            runner.emit({ type: "wait_started", kind: "idle", reason });
            isIdle = true;
          }
          if (!waits || reachedItsLimit(runner)) return false;
          const untilDeadline = (deadlineOf(runner) ?? Infinity) - clock.now();
          const timeoutMs = Math.min(settings.waitS * SECOND, untilDeadline, seen?.mustPoll ? STILL_MS : Infinity);
          await watch?.wait(timeoutMs, runner.idleSignal);
          // Let file events gather: one edit makes several, and a busy inbox a stream of them.
          await clock.sleep(50, runner.idleSignal);
        }
        return false;
      } finally {
        if (isIdle) runner.emit({ type: "wait_ended", kind: "idle" });
      }
    };

    const source: Worker["source"] = {
      sharesWith: ownerOf(board),
      async waitForWork() {
        if (hasHadItsTask()) return false;
        if (idleLine) watch?.wake();
        const hasWork = Promise.resolve(idleLine).then(watchForWork);
        // The next in line looks once this one has made its claim.
        idleLine = Promise.allSettled([hasWork]).then(() => new Promise(setImmediate));
        if (!(await hasWork)) team.workers.delete(source);
        return hasWork;
      },
      needsCheckout: () =>
        !inWorktrees || followUps.hasWork() || listUnfinished(project).some(({ taken, live }) => taken && !live),
      next: () => (runner.lock.held && followUps.next()) || claimNext(),
      leave(error) {
        team.workers.delete(source);
        if (taken && !(error instanceof Stopped)) fatalTasks.add(taken);
      },
    };
    team.workers.set(source, { agent: name, isReady: () => look()?.ready[0] !== undefined });
    return source;
  };
  return { sourceFor, [Symbol.dispose]: () => watch?.close() };
}

/** A paused run rests for a while. Without a loop, a run that this process has left waits for the next start. */
function isResting({ looping, clock, startedAt }: Runner, run?: RunState): boolean {
  if (looping) return run !== undefined && staysPaused(run, clock.now());
  return run?.holder.pid === process.pid && (run.holder.at ?? 0) >= startedAt;
}

/** In a rebase or on an old commit, the board shows tasks as open that were finished long ago. */
function whyNoTaskCanStart({ project, looping }: Runner, inWorktrees: boolean): Problem | undefined {
  const inGit = currentBranch(project.root) !== undefined;
  const problem = inGit ? whyNoRunCanStart(findRepository(project.root), looping || inWorktrees) : undefined;
  return problem && { ...problem, cause: `no task is started, since ${problem.cause}` };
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

/** Drops the dead letters of tasks edited since, and writes notes that a crash left out. True if it did. */
async function tidyDeadLetters({ context, tasks, givenUp }: Look): Promise<boolean> {
  const outdated = givenUp.filter((letter) => wasEditedSince(letter, tasks));
  for (const { path } of outdated) removeFile(path);
  const unnoted = givenUp.some((letter) => lacksNote(context.runner.project, letter));
  if (unnoted) await noteGivenUp(context);
  return unnoted || outdated.length > 0;
}

/**
 * Returns a function that announces a look at the board, leaving out what it has announced before. That returns whether
 * an unreadable task file is so new that it may be half written, and so needs another look soon.
 */
function lookAnnouncer(): (look: Look, done: number) => boolean {
  let announced = new Set<string>();
  let counted = "";
  return ({ context, tasks, skipped, left }, done) => {
    const { runner } = context;
    const { emit, clock } = runner;
    const { name, file } = context.assignee.agent;
    [...(file?.warnings ?? [missingFile(runner.project, name)]), ...tasks.warnings].forEach(runner.warnOnce);
    const broken = tasks.unreadable.filter(({ path }) => !runner.looping || !settlesAt(path, clock.now()));
    for (const { problem } of broken) runner.warnOnce(problem);
    const unreadable = new Set(tasks.unreadable.map(({ id }) => id));
    const before = announced;
    announced = new Set();
    for (const { id, reason } of skipped.filter(({ id }) => !unreadable.has(id))) {
      // A blocker's status and assignees are in brackets. A change in them alone is not announced.
      const gist = `${id} ${reason.replace(/ \([^()]*\)/g, "")}`;
      if (!before.has(gist)) emit({ type: "note", text: `Passing over ${id}: ${reason}` });
      announced.add(gist);
    }
    if (counted !== `${done} ${left}`) emit({ type: "tasks_counted", done, left });
    counted = `${done} ${left}`;
    return broken.length < tasks.unreadable.length;
  };
}
