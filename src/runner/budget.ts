import { readJson } from "../os/files.ts";
import { count } from "../os/text.ts";
import { formatDuration, localDate, parseDuration } from "../os/time-text.ts";
import type { Problem } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { type AiCall, sumUsage } from "../project/ai-calls.ts";
import type { Config } from "../project/config-schema.ts";
import { slotOf } from "../project/journal.ts";
import { stateFile } from "../project/layout.ts";
import { Stopped } from "./events.ts";
import { type Runner, type RunnerOptions, tryOrWarn } from "./runner.ts";

export interface Limits {
  runs?: number;
  ms?: number;
  usd?: number;
}

type Spent = Required<Limits>;
type Day = Spent & { date: string };

export interface Budget {
  startedAt: number;
  /** These hold for the runner's whole life: flags, and for `process` the config's as well. */
  limits: Limits;
  spent: Spent;
  /** The day's account as it was last read or written, since a routine may delete its file. */
  day?: Day;
}

/** A day's budget is used up. A looping runner waits for the next day. */
export class DailyBudgetSpent extends Stopped {}

export function openBudget({ clock, config, limits = {}, looping }: RunnerOptions): Budget {
  const configured = looping ? {} : limitsOf(config);
  return {
    startedAt: clock.now(),
    limits: { runs: limits.runs ?? configured.runs, ms: limits.ms ?? configured.ms, usd: limits.usd ?? configured.usd },
    spent: { runs: 0, ms: 0, usd: 0 },
  };
}

export function deadlineOf({ budget }: Runner): number | undefined {
  return budget.limits.ms === undefined ? undefined : budget.startedAt + budget.limits.ms;
}

export function hasCostLimit(runner: Runner): boolean {
  return (runner.budget.limits.usd ?? runner.config.budget.max_cost) !== undefined;
}

export function costCannotBeHeld(tool: string): Problem {
  const next = "Use --max-runs or --max-time to bound the work instead.";
  return { cause: `${tool} reports no cost, so the cost budget cannot be held`, next };
}

/** Throws `Stopped` if the next attempt must not start. The run budget does not cut a run short. */
export function checkBudget(runner: Runner, before: "run" | "attempt"): void {
  const { budget, clock } = runner;
  const total = passed(budget.limits, { ...budget.spent, ms: clock.now() - budget.startedAt }, before);
  if (total) {
    const problem = {
      cause: `the budget of ${total} is used up`,
      next: "The rest is still pending; run decree again to go on.",
    };
    throw new Stopped({ kind: "budget", problem });
  }
  const daily = hasDailyBudget(runner) && passed(limitsOf(runner.config), readToday(runner, runner.command), before);
  if (daily) {
    throw new DailyBudgetSpent({ kind: "budget", problem: { cause: `today's budget of ${daily} is used up` } });
  }
}

/** A limit given by a flag ends a looping runner even while idle. A day's budget matters only once there is work. */
export function reachedItsLimit(runner: Runner): boolean {
  try {
    checkBudget(runner, "run");
    return false;
  } catch (error) {
    if (error instanceof DailyBudgetSpent) return false;
    if (!(error instanceof Stopped)) throw error;
    runner.emit({ type: "note", text: error.stop.problem.cause });
    return true;
  }
}

export function spend(runner: Runner, amounts: Limits): void {
  runner.budget.spent = add(runner.budget.spent, amounts);
  if (hasDailyBudget(runner)) spendToday(runner, runner.command, amounts);
}

/** Charges the day of the daemon or agent that `command` names. */
export function spendToday(runner: Runner, command: string, amounts: Limits): void {
  tryOrWarn(runner, () => {
    const day = add(readToday(runner, command), amounts);
    if (command === runner.command) runner.budget.day = day;
    writeAtomic(dayFile(runner, command), JSON.stringify(day));
  });
}

/** Counts what the calls cost, and says so if the budget has missed some of it. */
export function spendOnCalls(runner: Runner, id: string, calls: AiCall[]): void {
  spend(runner, { usd: sumUsage(calls).cost_usd });
  if (!hasCostLimit(runner)) return;
  for (const { tool, outcome, cost_usd, unpriced_tokens } of calls) {
    if (unpriced_tokens) {
      const cause = `${tool} ended in ${id} before it gave the cost of at least ${count(unpriced_tokens, "token")}, so the cost budget does not count them`;
      runner.emit({
        type: "warning",
        problem: { cause, next: "Add --max-runs or --max-time to bound such work too." },
      });
    } else if (outcome === "done" && cost_usd === undefined) {
      runner.warnOnce(costCannotBeHeld(tool));
    }
  }
}

function limitsOf({ budget }: Config): Limits {
  return { runs: budget.max_runs, ms: parseDuration(budget.max_time ?? ""), usd: budget.max_cost };
}

function passed({ runs, ms, usd }: Limits, spent: Spent, before: "run" | "attempt"): string | undefined {
  if (before === "run" && runs !== undefined && spent.runs >= runs) return count(runs, "run");
  if (ms !== undefined && spent.ms >= ms) return formatDuration(ms, true);
  return usd !== undefined && spent.usd >= usd ? `$${usd}` : undefined;
}

export function hasDailyBudget({ looping, config }: Runner): boolean {
  return looping === true && Object.values(config.budget).some((limit) => limit !== undefined);
}

function add<T extends Spent>(spent: T, { runs = 0, ms = 0, usd = 0 }: Limits): T {
  return { ...spent, runs: spent.runs + runs, ms: spent.ms + ms, usd: spent.usd + usd };
}

function dayFile({ project }: Runner, command: string): string {
  return stateFile(project, `budget-${slotOf(command)}.json`);
}

function readToday(runner: Runner, command: string): Day {
  const date = localDate(runner.clock.now());
  let day = readJson<Day>(dayFile(runner, command));
  if (command === runner.command) day = runner.budget.day = day ?? runner.budget.day;
  return day?.date === date ? day : { date, runs: 0, ms: 0, usd: 0 };
}
