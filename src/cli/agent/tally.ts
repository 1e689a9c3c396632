import { SECOND } from "../../os/clock.ts";
import { printable } from "../../os/text.ts";
import { formatDuration } from "../../os/time-text.ts";
import type { RunEvent } from "../../runner/events.ts";
import { columns } from "../render/columns.ts";
import { type Cost, costText, totalCost } from "../render/cost.ts";

export interface TaskRun extends Cost {
  task: string;
  outcome: "done" | "failed" | "interrupted";
  /** Null for a run that was interrupted. */
  exit: number | null;
  elapsed_s: number;
}

/** What an agent ends with, gathered from its events. */
export interface Tally {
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
export function noteInTally(tally: Tally, event: RunEvent): TaskRun | undefined {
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

export function totalsOf({ agent, handle, startedAt, left, runs }: Tally): Totals {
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

export function tallyEvent(tally: Tally): object {
  return { type: "summary", ...totalsOf(tally), ...totalCost(tally.runs), runs: tally.runs };
}

export function tallyText(tally: Tally): string {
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
