import { appendFileSync } from "node:fs";
import { printable } from "../os/text.ts";
import { formatDuration, SECOND } from "../os/time.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import type { RunEvent } from "../runner/events.ts";
import { readAssignee, readSettings } from "../sources/backlog/assignee.ts";
import { ensureRunFolders, requireBoard } from "../sources/backlog/board.ts";
import { missingBacklogCli } from "../sources/backlog/edit.ts";
import { agentSource, refuseParallelHooks } from "../sources/backlog/source.ts";
import { type Cost, costText, totalCost } from "./render/run-text.ts";
import { runSession } from "./session.ts";
import type { Invocation } from "./table.ts";
import { columns } from "./terminal.ts";

export function runAgent(project: Project, name: string, invocation: Invocation): Promise<number> {
  const settings = readSettings();
  const loaded = loadSyncedConfig(project);
  const assignee = readAssignee(project, name, requireBoard(project.root), settings.handle);
  const { parallel, tool } = assignee.agent;
  if (parallel) refuseParallelHooks(assignee, loaded.config);
  const missing = missingBacklogCli(settings.backlog, project.root);
  if (missing) throw new UserError(missing);
  ensureRunFolders(project);

  const looping = !invocation.has("once");
  const summary: AgentSummary = { agent: name, handle: assignee.handle, startedAt: Date.now(), left: 0, runs: [] };
  let writeMetric: WriteMetric | undefined;
  return runSession({
    project,
    loaded,
    invocation,
    looping,
    parallel,
    tool,
    command: `agent ${name}`,
    openSource(runner) {
      const source = agentSource(runner, name, settings);
      writeMetric = metricsWriter(settings.metricsFile, runner.warnOnce);
      writeMetric("session_start", { agent: name, handle: assignee.handle });
      return source;
    },
    listen(event) {
      if (settings.debug && event.type !== "output") console.error("%s", `debug: ${JSON.stringify(event)}`);
      const ended = addToSummary(summary, event);
      if (ended) writeMetric?.("run_finished", ended);
    },
    closing() {
      if (!writeMetric) return {};
      writeMetric("session_stop", totalsOf(summary));
      const event = { type: "summary", ...totalsOf(summary), ...totalCost(summary.runs), runs: summary.runs };
      return { err: looping || summary.runs.length > 0 ? summaryText(summary) : "", event };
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
  left: number;
  runs: TaskRun[];
  current?: { task: string; startedAt: number } & Cost;
}

const MOST_ROWS = 10;

/** Adds an event to the summary. Returns the run that the event ends, if it ends one. */
function addToSummary(summary: AgentSummary, event: RunEvent): TaskRun | undefined {
  const { current } = summary;
  const end = (outcome: TaskRun["outcome"], exit: number | null): TaskRun | undefined => {
    if (!current) return undefined;
    const { startedAt, ...run } = current;
    summary.current = undefined;
    summary.runs.push({ ...run, outcome, exit, elapsed_s: (Date.now() - startedAt) / SECOND });
    return summary.runs.at(-1);
  };
  if (event.type === "tasks_counted") summary.left = event.left;
  // A run that had to wait for the AI or a day's budget starts again, and is still one run.
  if (event.type === "run_started" && event.task && event.task !== current?.task) {
    summary.current = { task: event.task, startedAt: Date.now() };
  }
  if (event.type === "cost_changed" && current) Object.assign(current, totalCost([event]));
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
  const time = (seconds: number): string => formatDuration(seconds * SECOND, true);
  const doneS = secondsOf(runs.filter((run) => run.outcome === "done"));
  const mean = done > 0 ? `; a done run took ${time(doneS / done)} on average` : "";
  const rows = runs.slice(0, MOST_ROWS).map((run) => [run.task, run.outcome, time(run.elapsed_s), costText(run)]);
  const cost = costText(totalCost(runs));
  const lines = [
    `Agent ${agent}: ${done} done, ${failed} failed, ${interrupted} interrupted, ${left} left open`,
    `Session ${time(session_s)}: ${time(runs_s)} in runs, ${time(session_s - runs_s)} waiting${mean}`,
    columns(rows),
    runs.length > MOST_ROWS && `  and ${runs.length - MOST_ROWS} more`,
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
