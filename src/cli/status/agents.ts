import { isoTime } from "../../os/time.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { listAgents } from "../../project/messages/agents.ts";
import { sumAiUsage } from "../../runs/calls.ts";
import { readUnfinished } from "../../runs/journal.ts";
import { readAssignee } from "../../sources/backlog/assignee.ts";
import { requireBoard } from "../../sources/backlog/board.ts";
import { listClaims, wasEditedSince } from "../../sources/backlog/claims.ts";
import { dependenciesOf } from "../../sources/backlog/dependencies.ts";
import { listWorkers, type WorkerState } from "../../sources/backlog/roster.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { isDone, type Task, taskReader } from "../../sources/backlog/tasks.ts";

/** The part of `status` that is about agents. */
export function readTeamFacts(project: Project) {
  const [claims, workers] = [listClaims(project, project.inbox), listWorkers(project)];
  // An agent needs no file, so it may be known only by its worker or its claim.
  const spellings = [...workers.map(({ agent }) => agent), ...listAgents(project), ...claims.map(({ agent }) => agent)];
  const names = [...new Map(spellings.map((name) => [name.toLowerCase(), name])).values()].sort();
  const agents = names.map((name) => ({
    name,
    /** Whether a worker of its is there, with or without a task. */
    running: workers.some(({ agent }) => agent.toLowerCase() === name.toLowerCase()),
    /** Its runs in the inbox, which no other runner takes. */
    queued: claims.filter(({ agent }) => agent === name).map((claim) => stemOf(claim.name)),
  }));
  return {
    agents: agents.filter(({ running, queued }) => running || queued.length > 0),
    workers: workers.map((worker) => factsOfWorker(project, worker)),
    /** Open tasks that no agent will take. `doctor` says what is wrong with a board that cannot be read. */
    untaken_tasks: (names.length > 0 && orProblem(() => listUntaken(project, names)).value) || [],
  };
}

function factsOfWorker(project: Project, { run: id, waiting, ...worker }: WorkerState) {
  const found = id === undefined ? undefined : readUnfinished(project, id);
  const run = found?.live && found.holder.pid === worker.pid ? found : undefined;
  const { cost_usd, cost_is_estimate } = sumAiUsage(run?.calls ?? []) ?? {};
  return {
    ...worker,
    run: run?.id ?? null,
    task: run?.origin.kind === "task" ? run.origin.task : null,
    start: run ? isoTime(run.startedAt) : null,
    cost_usd,
    cost_is_estimate,
    waiting: waiting ?? (run ? null : { kind: "idle", reason: "waiting for a task", until: undefined }),
  };
}

function listUntaken(project: Project, names: string[]) {
  const board = requireBoard(project.root);
  const assignees = names.flatMap(
    (name) => orProblem(() => readAssignee(project, name, board, readSettings().handle)).value ?? [],
  );
  const tasks = taskReader()(board);
  // One that was cancelled or skipped stays with its agent, and has no dead letter to tell of it.
  const setAside = new Set(
    listClaims(project, project.skipped).flatMap((claim) => (wasEditedSince(claim, tasks) ? [] : claim.key)),
  );
  const { isStuck, whyNotReady } = dependenciesOf(tasks, new Set());
  const isTaken = (task: Task): boolean =>
    !setAside.has(task.key) &&
    !isStuck(task) &&
    assignees.some(({ mayTake, hasFinished }) => mayTake(task) && !hasFinished(task));
  return [...tasks.byKey.values()]
    .flat()
    .filter((task) => !isDone(board, task) && !isTaken(task))
    .sort((a, b) => a.key.length - b.key.length || (a.key < b.key ? -1 : 1))
    .map((task) => ({
      id: task.id,
      title: task.title,
      status: task.status,
      assignees: task.assignees,
      set_aside: setAside.has(task.key) || undefined,
      stuck: isStuck(task) ? whyNotReady(task) : undefined,
    }));
}
