import type { RunEvent } from "../../runner/events.ts";
import { type Cost, totalCost } from "../render/cost.ts";

type EventOf<T extends RunEvent["type"]> = Extract<RunEvent, { type: T }>;

/** What the footer shows: the events so far, boiled down. */
export interface Board {
  startedAt: number;
  /** `current` is the one under way, counted from 1. */
  progress?: { done: number; current?: number; total: number };
  run?: { name: string; startedAt: number; attempt?: EventOf<"attempt_started">; checking?: boolean; cost?: Cost };
  wait?: EventOf<"wait_started">;
  done: number;
  dead: number;
  /** Of the runs that have finished. */
  cost?: Cost;
  held?: boolean;
  quitting?: boolean;
}

export function applyEvent(board: Board, event: RunEvent, now: number): void {
  const { run, progress } = board;
  switch (event.type) {
    case "migration_started":
      board.progress = { done: event.index - 1, current: event.index, total: event.total };
      break;
    case "migration_recorded":
      if (progress?.current) progress.done = progress.current;
      break;
    case "tasks_counted":
      board.progress = { done: event.done, total: event.done + event.left };
      break;
    case "run_started":
      board.run = { name: event.migration ?? event.task ?? event.id, startedAt: now };
      board.wait = undefined;
      break;
    case "attempt_started":
      if (run) board.run = { ...run, attempt: event, checking: false };
      break;
    case "check_started":
      if (run) run.checking = true;
      break;
    case "attempt_failed":
      if (run) run.checking = false;
      break;
    case "cost_changed":
      if (run) run.cost = event;
      break;
    case "wait_started":
      board.wait = event;
      break;
    case "wait_ended":
      board.wait = undefined;
      break;
    case "run_finished": {
      const { ai, outcome } = event.record;
      board.cost = totalCost([board.cost ?? {}, ai ?? run?.cost ?? {}]);
      board[outcome]++;
      board.run = undefined;
      break;
    }
    case "stopped":
      board.run = undefined;
      break;
  }
}
