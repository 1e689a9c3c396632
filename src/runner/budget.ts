import { readJson, writeAtomic } from "../os/files.ts";
import { count } from "../os/text.ts";
import { formatDuration, localDate, parseDuration } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Config } from "../project/config/schema.ts";
import type { AiCall } from "../runs/calls.ts";
import type { Holder } from "../runs/state.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { type Limits, type Runner, tryOrWarn } from "./runner.ts";

type Spent = Required<Limits>;
type Day = Spent & { date: string };

/** A day's budget is used up. A looping runner waits for the next day. */
export class DailyBudgetSpent extends Stopped {}

/** The limits that hold for the runner's whole life: flags, and for `process` the config's as well. */
function lifeLimits({ config, limits = {}, looping }: Runner): Limits {
  const configured = looping ? {} : limitsOf(config);
  return { runs: limits.runs ?? configured.runs, ms: limits.ms ?? configured.ms, usd: limits.usd ?? configured.usd };
}

export function deadlineOf(runner: Runner): number | undefined {
  const { ms } = lifeLimits(runner);
  return ms === undefined ? undefined : runner.startedAt + ms;
}

export function hasCostLimit({ limits, config }: Runner): boolean {
  return (limits?.usd ?? config.budget.max_cost) !== undefined;
}

export function costCannotBeHeld(tool: string): Problem {
  const next = "Use --max-runs or --max-time to bound the work instead.";
  return { cause: `${tool} reports no cost, so the cost budget cannot be held`, next };
}

/** Throws `Stopped` if the next attempt must not start. The run budget does not cut a run short. */
export function checkBudget(runner: Runner, before: "run" | "attempt"): void {
  const total = passed(lifeLimits(runner), { ...runner.spent, ms: runner.clock.now() - runner.startedAt }, before);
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

/** Charges the time and the money that a run has used since it was last charged. */
export function charge({ runner, journal }: Run): void {
  const { spent, charged, holder } = journal.state;
  const owed = { ms: spent.ms - charged.ms, usd: spent.usd - charged.usd };
  if (owed.usd === 0 && !(holder.daily && owed.ms > 0)) return;
  spend(runner, holder, owed);
  journal.append({ type: "charged" });
}

/** The one who pays is the run's holder, which after a crash is not this runner. */
export function spend(runner: Runner, { pid, command, daily }: Holder, amounts: Limits): void {
  if (pid === process.pid) runner.spent = add(runner.spent, amounts);
  if (!daily) return;
  tryOrWarn(runner, () =>
    writeAtomic(dayFile(runner, command), JSON.stringify(add(readToday(runner, command), amounts))),
  );
}

export function warnOfUnpricedCalls(runner: Runner, id: string, calls: AiCall[]): void {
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
  return { ...spent, runs: spent.runs + runs, ms: spent.ms + ms, usd: Math.round((spent.usd + usd) * 1e8) / 1e8 };
}

function dayFile({ project }: Runner, command: string): string {
  return `${project.state}/budget-${command.replace(/[\s/]/g, "-")}.json`;
}

function readToday(runner: Runner, command: string): Day {
  const [date, day] = [localDate(runner.clock.now()), readJson<Day>(dayFile(runner, command))];
  return day?.date === date ? day : { date, runs: 0, ms: 0, usd: 0 };
}
