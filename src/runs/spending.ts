// What the project has spent, across all its runners. Each one's `decree ai` calls read it too.

import { existsSync } from "node:fs";
import { listNames, readJson, writeAtomic } from "../os/files.ts";
import { isAlive } from "../os/process-tree.ts";
import { localDate } from "../os/time.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import type { Holder } from "./entries.ts";
import { runFolder } from "./folders.ts";
import { listUnfinished } from "./journal.ts";
import { recordFile } from "./record.ts";

export type Amounts = { runs: number; ms: number; usd: number };

/** `runners` has what each living runner has spent since it started, which midnight does not reset. */
type Day = Amounts & { date: string; runners?: Record<string, Amounts> };
type Payer = Pick<Holder, "command" | "budget">;

const NOTHING: Amounts = { runs: 0, ms: 0, usd: 0 };
/**
 * A person who starts `process` again means it to go on, so what an earlier one spent counts only for other runners.
 */
const OF_PROCESS = "budget-process.json";
const fileOf = ({ command }: Payer): string => (command === "process" ? OF_PROCESS : "budget.json");

function add(spent: Amounts, { runs = 0, ms = 0, usd = 0 }: Partial<Amounts> = {}): Amounts {
  return { runs: spent.runs + runs, ms: spent.ms + ms, usd: Math.round((spent.usd + usd) * 1e8) / 1e8 };
}

/** The caller holds the queue's lock. */
export function addSpending(project: Project, now: number, payer: Payer, amounts: Partial<Amounts>): void {
  const [path, date, name] = [`${project.state}/${fileOf(payer)}`, localDate(now), payer.budget?.runner];
  const stored = readJson<Day>(path);
  const living = Object.entries(stored?.runners ?? {}).filter(([each]) => isAlive(Number.parseInt(each, 10)));
  const runners = Object.fromEntries(living);
  if (name) runners[name] = add(runners[name] ?? NOTHING, amounts);
  const day: Day = { ...add(stored?.date === date ? stored : NOTHING, amounts), date, runners };
  writeAtomic(path, JSON.stringify(day));
}

/**
 * What counts against the config's budget (`shared`), and against this runner's flags (`own`). Runs that are under way
 * count, with the cost of their calls so far, or runners side by side would each take the last of it.
 */
export function readSpending(project: Project, now: number, payer: Payer): Record<"shared" | "own" | "paid", Amounts> {
  const name = payer.budget?.runner ?? "";
  return withQueueLock(project, () => {
    const read = (file: string): Day | undefined => readJson<Day>(`${project.state}/${file}`);
    const paid = add(NOTHING, read(fileOf(payer))?.runners?.[name]);
    // 1.0 kept a file for each runner.
    const days = listNames(project.state)
      .filter((file) => /^budget.*\.json$/s.test(file))
      .map((file) => (file === OF_PROCESS && file === fileOf(payer) ? { ...paid, date: localDate(now) } : read(file)));
    let [shared, own] = [days.filter((day) => day?.date === localDate(now)).reduce<Amounts>(add, NOTHING), paid];
    for (const { id, live, aside, holder, spent, charged } of listUnfinished(project)) {
      if (!live) continue;
      // A run that stands aside must not hold up the others, and one with a record has been counted.
      const runs = aside || existsSync(recordFile(runFolder(project, id))) ? 0 : 1;
      const owed = { runs, ms: spent.ms - charged.ms, usd: spent.usd - charged.usd };
      shared = add(shared, owed);
      if (holder.budget?.runner === name) own = add(own, owed);
    }
    return { shared, own, paid };
  });
}

/** The cost limit that a run of this holder has reached, if it has. Then it may make no further AI call. */
export function costLimitReached(project: Project, now: number, holder: Holder): number | undefined {
  const { ownUsd, sharedUsd } = holder.budget ?? {};
  if ((ownUsd ?? sharedUsd) === undefined) return undefined;
  const { shared, own } = readSpending(project, now, holder);
  if (ownUsd !== undefined && own.usd >= ownUsd) return ownUsd;
  return sharedUsd !== undefined && shared.usd >= sharedUsd ? sharedUsd : undefined;
}
