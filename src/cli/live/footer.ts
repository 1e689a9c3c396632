import { count } from "../../os/text.ts";
import { clockTime, DAY, formatDuration } from "../../os/time.ts";
import type { RunEvent, WaitKind } from "../../runner/events.ts";
import { type Cost, costText, totalCost } from "../render/run-text.ts";
import { cell, color, GAP, joined, type Part, pad, shorten, widest } from "../terminal.ts";

type EventOf<T extends RunEvent["type"]> = Extract<RunEvent, { type: T }>;

/** What the footer shows: a summary of the events so far. */
export interface FooterState {
  startedAt: number;
  /** `current` is the one under way, counted from 1. */
  progress?: { done: number; current?: number; total: number };
  run?: { name: string; startedAt: number; attempt?: EventOf<"attempt_started">; checking?: boolean; cost?: Cost };
  wait?: EventOf<"wait_started">;
  done: number;
  dead: number;
  commits?: number;
  /** The cost of the runs that have finished. */
  cost?: Cost;
  held?: boolean;
  quitting?: boolean;
  /** Where several work at once, each has its own run and wait. */
  workers?: Map<string, FooterState>;
}

export function applyEvent(state: FooterState, event: RunEvent, now: number): void {
  const { run, progress } = state;
  const { worker, ...own } = event;
  if (worker !== undefined && event.type !== "tasks_counted") {
    state.workers ??= new Map();
    const row = state.workers.get(worker) ?? { startedAt: now, done: 0, dead: 0 };
    state.workers.set(worker, row);
    return void applyEvent(row, own, now);
  }
  switch (event.type) {
    case "migration_started":
      state.progress = { done: event.index - 1, current: event.index, total: event.total };
      break;
    case "migration_recorded":
      if (progress?.current) progress.done = progress.current;
      break;
    case "tasks_counted":
      state.progress = { done: event.done, total: event.done + event.left };
      break;
    case "run_started":
      state.run = { name: event.migration ?? event.task ?? event.id, startedAt: now };
      state.wait = undefined;
      break;
    case "attempt_started":
      if (run) state.run = { ...run, attempt: event, checking: false };
      break;
    case "check_started":
    case "attempt_failed":
      if (run) run.checking = event.type === "check_started";
      break;
    case "landed":
      state.commits = (state.commits ?? 0) + 1;
      break;
    case "cost_changed":
      if (run) run.cost = event;
      break;
    case "wait_started":
    case "wait_ended":
      state.wait = event.type === "wait_started" ? event : undefined;
      // A run that stood aside for others goes on again.
      if (event.id) state.run ??= { name: event.id, startedAt: now };
      break;
    case "run_finished": {
      const { ai, outcome } = event.record;
      state.cost = totalCost([state.cost ?? {}, ai ?? run?.cost ?? {}]);
      if (outcome !== "cancelled") state[outcome]++;
      state.run = undefined;
      break;
    }
    case "stopped":
      state.run = undefined;
      break;
  }
}

/** The room that the footer has, and whether keys are being read. */
type FooterSpace = { width: number; height: number; keys: boolean };

const WAIT_LABELS: Record<WaitKind, string> = {
  checkout: "Paused",
  limit: "Usage limit",
  outage: "AI unavailable",
  retry: "Next attempt",
  lock: "Waiting",
  budget: "Budget spent",
  backoff: "AI stopped",
  hold: "Held",
  idle: "Idle",
};

/** The footer's rows, none wider than the space. A narrow window loses detail, and a low one its last rows. */
export function footerRows(state: FooterState, { width, height, keys }: FooterSpace, now: number): string[] {
  const totals = totalsRow(state, width, now);
  const hints = keys ? keyHints(state) : "";
  const spare = width - Bun.stringWidth(totals) - Bun.stringWidth(hints);
  const last = hints && spare >= GAP.length ? [totals + " ".repeat(spare) + hints] : [totals, hints];
  const team = workerRows(state, width, height - last.length - 1, now);
  const rows = [...team, runRow(state, width, now), waitRow(state, width, now), ...last].filter((row) => row !== "");
  const fitted = rows.slice(0, Math.max(0, height)).map((row) => shorten(row, width));
  return fitted.length > 0 && fitted.length < height ? [color.dim("─".repeat(width)), ...fitted] : fitted;
}

/** A row for each worker. Where not all fit, those that have a run come first. */
function workerRows({ workers }: FooterState, width: number, height: number, now: number): string[] {
  const all = [...(workers ?? [])];
  const busyFirst = all.toSorted(([, a], [, b]) => Number(!a.run) - Number(!b.run));
  const shown = all.length <= height ? all : busyFirst.slice(0, Math.max(0, height - 1));
  const column = widest(shown.map(([name]) => cell(name)));
  const rows = shown.map(([name, worker]) => {
    const cost = costText(worker.run?.cost ?? {}, true);
    const doing = spaced(runRow(worker, width - column, now, false), cost, waitRow(worker, width - column, now));
    return spaced(color.dim(pad(cell(name), column)), doing || color.cyan(WAIT_LABELS.idle));
  });
  const hidden = all.length - shown.length;
  return hidden > 0 && height > 0 ? [...rows, color.dim(`and ${hidden} more workers`)] : rows;
}

function runRow({ run }: FooterState, width: number, now: number, withRoutine = true): string {
  if (!run) return "";
  const { attempt, checking } = run;
  const elapsed = formatDuration(now - run.startedAt);
  const nth = attempt ? `${attempt.attempt}/${attempt.max_attempts}` : "";
  const phase = attempt ? `${checking ? "checking" : "attempt"} ${nth}` : "starting";
  const paint = attempt && attempt.attempt > 1 ? color.yellow : String;
  const name = cell(run.name);
  const full = spaced(
    color.bold(name),
    paint(phase),
    withRoutine && attempt && `via ${cell(attempt.routine)}`,
    elapsed,
  );
  if (Bun.stringWidth(full) <= width) return full;
  // Shorten the name from the left, since an id starts with only its day and time.
  const room = Math.max(8, width - Bun.stringWidth(GAP + spaced(phase, elapsed)));
  return spaced(color.bold(Bun.sliceAnsi(name, -room, undefined, "…")), paint(phase), elapsed);
}

function waitRow({ wait }: FooterState, width: number, now: number): string {
  if (!wait) return "";
  const label = (wait.kind === "idle" ? color.cyan : color.yellow)(WAIT_LABELS[wait.kind]);
  const reason = cell(wait.reason);
  if (!wait.until) return spaced(label, reason);
  const until = Date.parse(wait.until);
  const left = until - now >= 2 * DAY ? `${Math.floor((until - now) / DAY)}d` : formatDuration(until - now + 999);
  const at = width >= 60 ? ` (${clockTime(until, now)})` : "";
  if (wait.kind !== "idle") return spaced(label, `${left} left${at}`, color.dim(reason));
  const when = ` in ${left}${at}`;
  return spaced(label, shorten(reason, Math.max(8, width - Bun.stringWidth(label + GAP + when))) + when);
}

function totalsRow(state: FooterState, width: number, now: number): string {
  const { progress } = state;
  const all = [state, ...(state.workers?.values() ?? [])];
  const dead = all.reduce((sum, each) => sum + each.dead, 0);
  const figures = spaced(
    progress ? `${progress.current ?? progress.done} of ${progress.total}` : `${state.done} done`,
    state.commits !== undefined && count(state.commits, "commit"),
    dead > 0 && color.red(`${dead} dead`),
    formatDuration(now - state.startedAt),
    costText(totalCost(all.flatMap(({ cost, run }) => [cost ?? {}, run?.cost ?? {}])), true),
  );
  const cells = Math.min(20, Math.floor(width / 4), width - Bun.stringWidth(figures) - 1);
  if (!progress || cells < 4) return figures;
  const filled = Math.floor(cells * Math.min(1, progress.done / Math.max(1, progress.total)));
  return `${color.green("█".repeat(filled))}${color.dim("░".repeat(cells - filled))} ${figures}`;
}

function keyHints({ held, quitting }: FooterState): string {
  if (quitting) return color.yellow("stopping after this run");
  const hint = (key: string, text: string): string => `${color.bold(key)} ${color.dim(text)}`;
  if (held) return spaced(color.yellow("next run held"), hint("p", "let go"), hint("q", "stop"));
  return spaced(hint("p", "hold next"), hint("q", "stop after this"));
}

const spaced = (...parts: Part[]): string => joined(parts, GAP);
