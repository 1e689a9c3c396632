import { appendFileSync } from "node:fs";
import { currentBranch } from "../../os/git.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { worksInWorktrees } from "../../project/messages/agents.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import type { Emit, RunEvent } from "../../runner/events.ts";
import type { Runner } from "../../runner/runner.ts";
import { type Worker, type Workers, workerOf } from "../../runner/workers.ts";
import { readAssignee } from "../../sources/backlog/assignee.ts";
import { ensureRunFolders, requireBoard } from "../../sources/backlog/board.ts";
import { missingBacklogCli } from "../../sources/backlog/edit.ts";
import { joinRoster } from "../../sources/backlog/roster.ts";
import { select } from "../../sources/backlog/select.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { agentSources, refuseParallelHooks, type Team } from "../../sources/backlog/source.ts";
import { taskReader } from "../../sources/backlog/tasks.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";
import { type AgentSummary, addToSummary, newSummary, summaryEvent, summaryText, totalsOf } from "./summary.ts";

/** Runs the agents' workers in this process. `jobs` takes the place of what each agent's file says. */
export function runAgents(
  project: Project,
  names: string[],
  jobs: number | undefined,
  invocation: Invocation,
): Promise<number> {
  const settings = readSettings();
  const loaded = loadSyncedConfig(project);
  const board = requireBoard(project.root);
  const [once, drains] = [invocation.has("once"), invocation.has("drain")];
  const looping = !once && !drains;
  const members = names.map((name) => {
    const assignee = readAssignee(project, name, board, settings.handle);
    const count = jobs ?? assignee.agent.jobs ?? 1;
    const inWorktrees = count > 1 || worksInWorktrees(assignee.agent, loaded.config);
    const parallel = assignee.agent.parallel && !inWorktrees;
    if (parallel) refuseParallelHooks(assignee, loaded.config);
    const summary = newSummary(name, assignee.handle);
    return { name, assignee, count: once ? 1 : count, inWorktrees, parallel, summary };
  });
  const missing = missingBacklogCli(settings.backlog, project.root);
  if (missing) throw new UserError(missing);
  if ((jobs ?? 1) > 1 && !currentBranch(project.root)) {
    const cause = "--jobs needs a git repository, since each worker has a worktree";
    throw new UserError({ cause, next: "Run `git init` and make a first commit, or leave --jobs out." });
  }
  ensureRunFolders(project);

  const isTeam = members.length > 1 || members.some(({ count }) => count > 1);
  const summaries = members.map(({ summary }) => summary);
  const readTasks = taskReader();
  let writeMetric: WriteMetric | undefined;
  const record = (summary: AgentSummary, worker: number, event: RunEvent): RunEvent => {
    const ended = addToSummary(summary, worker, event);
    if (ended) writeMetric?.("run_finished", ended);
    const total = (key: "done" | "left"): number => summaries.reduce((sum, each) => sum + each[key], 0);
    return event.type === "tasks_counted" ? { ...event, done: total("done"), left: total("left") } : event;
  };

  const openWorkers = (runner: Runner): Workers => {
    using held = new DisposableStack();
    const team: Team = { settings, drains, workers: new Map() };
    const workers = members.flatMap(({ name, count, inWorktrees, parallel, summary }) => {
      const { sourceFor } = held.use(agentSources(project, name, inWorktrees, team));
      return Array.from({ length: count }, (): Worker => {
        const place = held.use(joinRoster(project, name, !inWorktrees));
        const worker = count > 1 ? `${name} ${place.number}` : name;
        const emit: Emit = (given) => {
          const event = record(summary, place.number, given);
          place.note(event);
          return runner.emit(isTeam ? { ...event, worker } : event);
        };
        if (isTeam) emit({ type: "wait_started", kind: "idle", reason: `waiting for a task for ${summary.handle}` });
        const own = workerOf(runner, { command: `agent ${name}`, parallel, emit });
        return { runner: own, source: sourceFor(own) };
      });
    });
    writeMetric = metricsWriter(settings.metricsFile, runner.warnOnce);
    for (const { agent, handle } of summaries) writeMetric("session_start", { agent, handle });
    const kept = held.move();
    return { workers, [Symbol.dispose]: () => kept.dispose() };
  };

  return runSession({
    project,
    loaded,
    invocation,
    looping,
    parallel: members.every(({ parallel }) => parallel),
    tools: members.map(({ assignee }) => assignee.agent.tool),
    command: `agent ${invocation.has("all") ? "--all" : names[0]}`,
    openSource: openWorkers,
    listen(event) {
      if (settings.debug && event.type !== "output") console.error("%s", `debug: ${JSON.stringify(event)}`);
      if (event.type !== "stopped") return;
      for (const summary of summaries) for (const worker of summary.current.keys()) record(summary, worker, event);
    },
    closing() {
      if (!writeMetric) return {};
      // A worker counts the open tasks before it takes one, and may have been stopped after that run.
      for (const { assignee, summary } of members.filter(({ summary }) => summary.runs.length > 0))
        summary.left = orProblem(() => select(project, assignee, readTasks(board)).left).value ?? summary.left;
      for (const summary of summaries) writeMetric("session_stop", totalsOf(summary));
      const told = summaries.filter(({ runs }) => !once || runs.length > 0);
      return { err: told.map(summaryText).join(""), event: summaries.map(summaryEvent) };
    },
  });
}

type WriteMetric = (event: string, fields: object) => void;

/** Appends to letsdo's metrics file, one JSON line for each event. A failed write is only a warning. */
function metricsWriter(file: string | undefined, warn: (problem: Problem) => void): WriteMetric {
  return (event, fields) => {
    if (file === undefined) return;
    const line = JSON.stringify({ event, ts: new Date().toISOString().replace(/\.\d+/, ""), ...fields });
    const { problem } = orProblem(() => appendFileSync(file, `${line}\n`));
    if (problem) {
      warn({ file, cause: `metrics are not recorded: ${problem.cause}`, next: "Check LETSDO_METRICS_FILE." });
    }
  };
}
