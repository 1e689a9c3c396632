import { appendFileSync } from "node:fs";
import { SECOND } from "../os/clock.ts";
import { printable } from "../os/text.ts";
import { formatDuration } from "../os/time-text.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import type { RunEvent } from "../runner/events.ts";
import { requireBoard } from "../sources/backlog/board.ts";
import { missingBacklogCli } from "../sources/backlog/edit.ts";
import { ensureRunFolders } from "../sources/backlog/root.ts";
import { readSettings } from "../sources/backlog/settings.ts";
import { agentSource, refuseParallelHooks } from "../sources/backlog/source.ts";
import { readWorker } from "../sources/backlog/worker.ts";
import { type Cost, costText, totalCost } from "./render/run-text.ts";
import { runSession } from "./session.ts";
import type { Invocation } from "./table.ts";
import { columns } from "./terminal.ts";

export function runAgent(project: Project, name: string, invocation: Invocation): Promise<number> {
  const settings = readSettings();
  const loaded = loadSyncedConfig(project);
  const worker = readWorker(project, name, requireBoard(project.root), settings.handle);
  const { parallel, tool } = worker.agent;
  if (parallel) refuseParallelHooks(worker, loaded.config);
  const missing = missingBacklogCli(settings.backlog, project.root);
  if (missing) throw new UserError(missing);
  ensureRunFolders(project);

  const looping = !invocation.has("once");
  const tally: Tally = { agent: name, handle: worker.handle, startedAt: Date.now(), left: 0, runs: [] };
  let metrics: ReturnType<typeof openMetrics> | undefined;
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
      metrics = openMetrics(settings.metricsFile, tally, runner.warnOnce);
      return source;
    },
    listen(event) {
      if (settings.debug && event.type !== "output") console.error("%s", `debug: ${JSON.stringify(event)}`);
      const ended = noteInTally(tally, event);
      if (ended) metrics?.runFinished(ended);
    },
    closing() {
      metrics?.sessionStop();
      return metrics ? { err: looping || tally.runs.length > 0 ? tallyText(tally) : "", event: tallyEvent(tally) } : {};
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

/** What an agent ends with, gathered from its events. */
interface Tally {
  agent: string;
  handle: string;
  startedAt: number;
  left: number;
  runs: TaskRun[];
  current?: { task: string; startedAt: number } & Cost;
}

interface Totals extends Record<TaskRun["outcome"] | "left" | "session_s" | "runs_s", number> {
  agent: string;
  handle: string;
}

const MOST_ROWS = 10;

/** Returns the run that this event ends, if it ends one. */
function noteInTally(tally: Tally, event: RunEvent): TaskRun | undefined {
  const { current } = tally;
  const end = (outcome: TaskRun["outcome"], exit: number | null): TaskRun | undefined => {
    if (!current) return undefined;
    const { startedAt, ...run } = current;
    tally.current = undefined;
    tally.runs.push({ ...run, outcome, exit, elapsed_s: (Date.now() - startedAt) / SECOND });
    return tally.runs.at(-1);
  };
  if (event.type === "tasks_counted") tally.left = event.left;
  // A run that had to wait for the AI or a day's budget starts again, and is still one run.
  if (event.type === "run_started" && event.task && event.task !== current?.task) {
    tally.current = { task: event.task, startedAt: Date.now() };
  }
  if (event.type === "cost_changed" && current) Object.assign(current, totalCost([event]));
  if (event.type === "run_finished" && current && event.record.task === current.task) {
    Object.assign(current, totalCost([event.record.ai ?? current]));
    return end(event.record.outcome === "done" ? "done" : "failed", event.record.exit_code);
  }
  return event.type === "stopped" ? end("interrupted", null) : undefined;
}

function totalsOf({ agent, handle, startedAt, left, runs }: Tally): Totals {
  const ended = (outcome: TaskRun["outcome"]): number => runs.filter((run) => run.outcome === outcome).length;
  return {
    agent,
    handle,
    done: ended("done"),
    failed: ended("failed"),
    interrupted: ended("interrupted"),
    left,
    session_s: (Date.now() - startedAt) / SECOND,
    runs_s: secondsOf(runs),
  };
}

function tallyEvent(tally: Tally): object {
  return { type: "summary", ...totalsOf(tally), ...totalCost(tally.runs), runs: tally.runs };
}

function tallyText(tally: Tally): string {
  const { agent, done, failed, interrupted, left, session_s, runs_s } = totalsOf(tally);
  const { runs } = tally;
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

/** letsdo's metrics file, one JSON line for each event. Trouble with it never stops the work. */
function openMetrics(
  file: string | undefined,
  tally: Tally,
  warn: (problem: Problem) => void,
): { runFinished(run: TaskRun): void; sessionStop(): void } {
  const write = (event: string, fields: object): void => {
    if (file === undefined) return;
    const line = JSON.stringify({ event, ts: new Date().toISOString().replace(/\.\d+/, ""), ...fields });
    const { problem } = orProblem(() => appendFileSync(file, `${line}\n`));
    if (problem) {
      warn({ file, cause: `metrics are not recorded: ${problem.cause}`, next: "Check LETSDO_METRICS_FILE." });
    }
  };
  write("session_start", { agent: tally.agent, handle: tally.handle });
  return {
    runFinished: (run) => write("run_finished", run),
    sessionStop: () => write("session_stop", totalsOf(tally)),
  };
}
