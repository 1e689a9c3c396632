import { appendFileSync } from "node:fs";
import { currentBranch } from "../os/git.ts";
import { printable } from "../os/text.ts";
import { formatDuration, SECOND } from "../os/time.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { worksInWorktrees } from "../project/messages/agents.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import type { Emit, RunEvent } from "../runner/events.ts";
import type { Runner } from "../runner/runner.ts";
import { type Worker, type Workers, workerOf } from "../runner/workers.ts";
import { readAssignee, readSettings } from "../sources/backlog/assignee.ts";
import { ensureRunFolders, requireBoard } from "../sources/backlog/board.ts";
import { missingBacklogCli } from "../sources/backlog/edit.ts";
import { joinRoster } from "../sources/backlog/roster.ts";
import { agentSources, refuseParallelHooks, type Team } from "../sources/backlog/source.ts";
import { type Cost, costText, flagLine, flagsOfRun, type RunFlag, totalCost } from "./render/run-text.ts";
import { runSession } from "./session.ts";
import type { Invocation } from "./table.ts";
import { columns } from "./terminal.ts";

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
    const summary: AgentSummary = {
      agent: name,
      handle: assignee.handle,
      startedAt: Date.now(),
      done: 0,
      left: 0,
      runs: [],
      flags: [],
      current: new Map(),
    };
    return { name, count: once ? 1 : count, inWorktrees, parallel, tool: assignee.agent.tool, summary };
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
    ...{ project, loaded, invocation, looping },
    parallel: members.every(({ parallel }) => parallel),
    tools: members.map(({ tool }) => tool),
    command: `agent ${invocation.has("all") ? "--all" : names[0]}`,
    openSource: openWorkers,
    listen(event) {
      if (settings.debug && event.type !== "output") console.error("%s", `debug: ${JSON.stringify(event)}`);
      if (event.type !== "stopped") return;
      for (const summary of summaries) for (const worker of summary.current.keys()) record(summary, worker, event);
    },
    closing() {
      if (!writeMetric) return {};
      for (const summary of summaries) writeMetric("session_stop", totalsOf(summary));
      const event = summaries.map((each) => ({
        type: "summary",
        ...totalsOf(each),
        ...totalCost(each.runs),
        runs: each.runs,
        flags: each.flags,
      }));
      return {
        err: summaries
          .filter(({ runs }) => !once || runs.length > 0)
          .map(summaryText)
          .join(""),
        event,
      };
    },
  });
}

interface TaskRun extends Cost {
  task: string;
  outcome: "done" | "failed" | "interrupted";
  /** Null for a run that was interrupted. */
  exit: number | null;
  elapsed_s: number;
}

/** The figures that `decree agent` prints when it stops, gathered from its events. */
interface AgentSummary {
  agent: string;
  handle: string;
  startedAt: number;
  done: number;
  left: number;
  runs: TaskRun[];
  flags: RunFlag[];
  /** By the worker's number. */
  current: Map<number, { task: string; startedAt: number } & Cost>;
}

const MOST_ROWS = 10;
/** An agent may run for months, so only the latest are kept. */
const MOST_FLAGS = 50;

/** Adds an event to the summary. Returns the run that the event ends, if it ends one. */
function addToSummary(summary: AgentSummary, worker: number, event: RunEvent): TaskRun | undefined {
  const current = summary.current.get(worker);
  const end = (outcome: TaskRun["outcome"], exit: number | null): TaskRun | undefined => {
    if (!current) return undefined;
    const { startedAt, ...run } = current;
    summary.current.delete(worker);
    summary.runs.push({ ...run, outcome, exit, elapsed_s: (Date.now() - startedAt) / SECOND });
    return summary.runs.at(-1);
  };
  if (event.type === "tasks_counted") [summary.done, summary.left] = [event.done, event.left];
  // A run that had to wait for the AI or a day's budget starts again, and is still one run.
  if (event.type === "run_started" && event.task && event.task !== current?.task) {
    summary.current.set(worker, { task: event.task, startedAt: Date.now() });
  }
  if (event.type === "cost_changed" && current) Object.assign(current, totalCost([event]));
  if (event.type === "run_finished") summary.flags.push(...flagsOfRun(event.record));
  summary.flags.splice(0, summary.flags.length - MOST_FLAGS);
  if (event.type === "run_finished" && current && event.record.task === current.task) {
    Object.assign(current, totalCost([event.record.ai ?? current]));
    if (event.record.outcome === "cancelled") return end("interrupted", null);
    return end(event.record.outcome === "done" ? "done" : "failed", event.record.exit_code);
  }
  return event.type === "stopped" ? end("interrupted", null) : undefined;
}

function totalsOf({ agent, handle, startedAt, left, runs }: AgentSummary) {
  const ended = (outcome: TaskRun["outcome"]): number => runs.filter((run) => run.outcome === outcome).length;
  const counts = { done: ended("done"), failed: ended("failed"), interrupted: ended("interrupted"), left };
  return { agent, handle, ...counts, session_s: (Date.now() - startedAt) / SECOND, runs_s: secondsOf(runs) };
}

function summaryText(summary: AgentSummary): string {
  const { agent, done, failed, interrupted, left, session_s, runs_s } = totalsOf(summary);
  const { runs } = summary;
  const time = (seconds: number): string => formatDuration(seconds * SECOND);
  const doneS = secondsOf(runs.filter((run) => run.outcome === "done"));
  const mean = done > 0 ? `; a done run took ${time(doneS / done)} on average` : "";
  const rows = runs.slice(0, MOST_ROWS).map((run) => [run.task, run.outcome, time(run.elapsed_s), costText(run)]);
  const cost = costText(totalCost(runs));
  // Workers' times overlap.
  const waiting = runs_s <= session_s ? `, ${time(session_s - runs_s)} waiting` : "";
  const lines = [
    `Agent ${agent}: ${done} done, ${failed} failed, ${interrupted} interrupted, ${left} left open`,
    `Session ${time(session_s)}: ${time(runs_s)} in runs${waiting}${mean}`,
    columns(rows),
    runs.length > MOST_ROWS && `  and ${runs.length - MOST_ROWS} more`,
    ...summary.flags.map(flagLine),
    cost && `Total cost: ${cost}`,
  ];
  return `\n${printable(lines.filter(Boolean).join("\n"))}\n`;
}

function secondsOf(runs: TaskRun[]): number {
  return Math.round(runs.reduce((sum, run) => sum + run.elapsed_s, 0) * SECOND) / SECOND;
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
