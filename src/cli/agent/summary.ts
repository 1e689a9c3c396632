import { printable } from "../../os/text.ts";
import { formatDuration, SECOND } from "../../os/time.ts";
import type { RunEvent } from "../../runner/events.ts";
import { type Cost, costText, flagLine, flagsOfRun, type RunFlag, totalCost } from "../render/run-text.ts";
import { columns, joined } from "../terminal.ts";

interface TaskRun extends Cost {
  task: string;
  outcome: "done" | "failed" | "interrupted";
  /** Null for a run that was interrupted. */
  exit: number | null;
  elapsed_s: number;
}

/** The figures that `decree agent` prints when it stops, gathered from its events. */
export interface AgentSummary {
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

export function newSummary(agent: string, handle: string): AgentSummary {
  return { agent, handle, startedAt: Date.now(), done: 0, left: 0, runs: [], flags: [], current: new Map() };
}

/** Adds an event to the summary. Returns the run that the event ends, if it ends one. */
export function addToSummary(summary: AgentSummary, worker: number, event: RunEvent): TaskRun | undefined {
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
    // A worker leaves a paused task for the next, and may come back to it.
    end("interrupted", null);
    const at = summary.runs.findLastIndex(({ task, outcome }) => task === event.task && outcome === "interrupted");
    const earlier = at < 0 ? [] : summary.runs.splice(at, 1);
    const startedAt = Date.now() - secondsOf(earlier) * SECOND;
    summary.current.set(worker, { task: event.task, startedAt, ...totalCost(earlier) });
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

export function totalsOf({ agent, handle, startedAt, left, runs }: AgentSummary) {
  const ended = (outcome: TaskRun["outcome"]): number => runs.filter((run) => run.outcome === outcome).length;
  const counts = { done: ended("done"), failed: ended("failed"), interrupted: ended("interrupted"), left };
  return { agent, handle, ...counts, session_s: (Date.now() - startedAt) / SECOND, runs_s: secondsOf(runs) };
}

export function summaryEvent(summary: AgentSummary): object {
  const { runs, flags } = summary;
  return { type: "summary", ...totalsOf(summary), ...totalCost(runs), runs, flags };
}

export function summaryText(summary: AgentSummary): string {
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
  return `\n${printable(joined(lines))}\n`;
}

function secondsOf(runs: TaskRun[]): number {
  return Math.round(runs.reduce((sum, run) => sum + run.elapsed_s, 0) * SECOND) / SECOND;
}
