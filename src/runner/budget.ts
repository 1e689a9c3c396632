import { toolName } from "../ai/tools.ts";
import { count } from "../os/text.ts";
import { formatDuration, parseDuration } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import { withQueueLock } from "../project/layout.ts";
import type { AiCall } from "../runs/calls.ts";
import type { Holder } from "../runs/entries.ts";
import { type Amounts, addSpending, readSpending } from "../runs/spending.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { type Limits, type Runner, tryOrWarn } from "./runner.ts";

/** A day's budget is used up. A looping runner waits for the next day. */
export class DailyBudgetSpent extends Stopped {}

/** The config's limits, which all runners share. For a runner that ends by itself, a flag takes the place of one. */
function sharedLimits({ config: { budget }, limits = {}, looping }: Runner): Limits {
  const configured = { runs: budget.max_runs, ms: parseDuration(budget.max_time ?? ""), usd: budget.max_cost };
  return Object.fromEntries(
    Object.entries(configured).filter(([key]) => looping || limits[key as keyof Limits] === undefined),
  );
}

export function deadlineOf(runner: Runner): number | undefined {
  const ms = runner.limits?.ms ?? (runner.looping ? undefined : sharedLimits(runner).ms);
  return ms === undefined ? undefined : runner.startedAt + ms;
}

/** What a run must know of its runner's budget. Undefined if there is none, and then nothing is counted. */
export function budgetOf(runner: Runner): Holder["budget"] {
  const { config, limits = {}, startedAt } = runner;
  if (Object.values({ ...config.budget, ...limits }).every((limit) => limit === undefined)) return undefined;
  return { runner: `${process.pid}-${startedAt}`, ownUsd: limits.usd, sharedUsd: sharedLimits(runner).usd };
}

export function hasCostLimit({ limits, config }: Runner): boolean {
  return (limits?.usd ?? config.budget.max_cost) !== undefined;
}

export function costCannotBeHeld(tool: string): Problem {
  const next = "Use --max-runs or --max-time to bound the work instead.";
  return { cause: `${toolName(tool)} reports no cost, so the cost budget cannot be held`, next };
}

/** Throws `Stopped` if the next attempt must not start. The run budget does not cut a run short. */
export function checkBudget(runner: Runner, before: "run" | "attempt"): void {
  const spent = spendingOf(runner);
  if (!spent) return;
  const own = ownLimitReached(runner, spent.own, before);
  const shared = limitReached(sharedLimits(runner), spent.shared, before);
  if (!own && shared && runner.looping)
    throw new DailyBudgetSpent({ kind: "budget", problem: { cause: `today's budget of ${shared} is used up` } });
  if (!own && !shared) return;
  const byOthers = !own && !limitReached(sharedLimits(runner), spent.own, before);
  const cause = `the budget of ${own ?? shared} is used up${byOthers ? ", with what other runners have spent today" : ""}`;
  // Only `process` starts with the config's budget anew.
  const lastsAllDay = byOthers || (!own && runner.command !== "process");
  const how = lastsAllDay
    ? "go on tomorrow, or override it with --max-runs, --max-time or --max-cost"
    : "run decree again to go on";
  throw new Stopped({ kind: "budget", problem: { cause, next: `The rest is still pending; ${how}.` } });
}

/** Whether another run may start today. A budget that was used up has room again if a run under way is suspended. */
export function hasBudgetLeft(runner: Runner): boolean {
  const spent = spendingOf(runner);
  return !spent || !limitReached(sharedLimits(runner), spent.shared, "run");
}

/** A limit given by a flag ends a looping runner even while idle. A day's budget matters only once there is work. */
export function reachedItsLimit(runner: Runner): boolean {
  const hasFlag = Object.values(runner.limits ?? {}).some((limit) => limit !== undefined);
  const spent = hasFlag ? spendingOf(runner) : undefined;
  const limit = spent && ownLimitReached(runner, spent.paid, "run");
  if (limit) runner.emit({ type: "note", text: `the budget of ${limit} is used up` });
  return Boolean(limit);
}

/**
 * Charges the time and the money that a run has used since it was last charged. After a crash, its holder still pays.
 */
export function charge({ runner, journal }: Run): void {
  const { spent, charged, holder } = journal.state;
  const owed = { ms: spent.ms - charged.ms, usd: spent.usd - charged.usd };
  if (holder.budget && (owed.usd !== 0 || owed.ms > 0))
    spend(runner, holder, owed, () => journal.append({ type: "charged" }));
}

/** Adds to the day's spending. `note` marks the amounts as paid under the same lock, so no reader counts them twice. */
export function spend(runner: Runner, holder: Holder, amounts: Limits, note: () => void): void {
  const noteAndAdd = (): void => {
    note();
    tryOrWarn(runner, () => addSpending(runner.project, runner.clock.now(), holder, amounts));
  };
  if (holder.budget) withQueueLock(runner.project, noteAndAdd);
  else note();
}

export function warnOfUnpricedCalls(runner: Runner, id: string, calls: AiCall[]): void {
  if (!hasCostLimit(runner)) return;
  for (const { tool, outcome, cost_usd, unpriced_tokens } of calls) {
    if (outcome === "done" && !cost_usd && (cost_usd === undefined || unpriced_tokens)) {
      runner.warnOnce(costCannotBeHeld(tool));
    } else if (unpriced_tokens) {
      const cause = `${tool} ended in ${id} before it gave the cost of at least ${count(unpriced_tokens, "token")}, so the cost budget does not count them`;
      runner.emit({
        type: "warning",
        problem: { cause, next: "Add --max-runs or --max-time to bound such work too." },
      });
    }
  }
}

function spendingOf(runner: Runner): ReturnType<typeof readSpending> | undefined {
  const { project, clock, command } = runner;
  const budget = budgetOf(runner);
  return budget && readSpending(project, clock.now(), { command, budget });
}

/** The limit of the runner's own that it has reached, if any. Its time is by the clock, waits included. */
function ownLimitReached(runner: Runner, spent: Amounts, before: "run" | "attempt"): string | undefined {
  const { limits, startedAt, clock } = runner;
  const deadline = deadlineOf(runner);
  const ms = deadline === undefined ? undefined : deadline - startedAt;
  return limitReached({ ...limits, ms }, { ...spent, ms: clock.now() - startedAt }, before);
}

function limitReached({ runs, ms, usd }: Limits, spent: Amounts, before: "run" | "attempt"): string | undefined {
  if (before === "run" && runs !== undefined && spent.runs >= runs) return count(runs, "run");
  if (ms !== undefined && spent.ms >= ms) return formatDuration(ms);
  return usd !== undefined && spent.usd >= usd ? `$${usd}` : undefined;
}
