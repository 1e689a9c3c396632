import { HOUR, MINUTE, sleepUntil } from "../os/clock.ts";
import { isoTime } from "../os/time-text.ts";
import { checkBudget, DailyBudgetSpent, deadlineOf } from "./budget.ts";
import { runChain, waitWhileHeld } from "./chain.ts";
import { Stopped, type WaitKind } from "./events.ts";
import type { Source } from "./job.ts";
import { configReloader } from "./reload.ts";
import { type Runner, stopIfAsked } from "./runner.ts";
import { releaseTurn, takeTurn } from "./turns.ts";

/** Works through a source until it has no more. Throws `Stopped` if something ends that early. */
export async function work(runner: Runner, source: Source): Promise<void> {
  const reload = runner.looping ? configReloader(runner) : undefined;
  let stopsInARow = 0;
  try {
    while (await source.waitForWork(runner)) {
      try {
        for (;;) {
          if (runner.held) releaseTurn(runner);
          await waitWhileHeld(runner);
          await takeTurn(runner);
          reload?.();
          const job = await source.next(runner);
          if (!job) break;
          runner.turns.used = true;
          await runChain(runner, job);
          stopsInARow = 0;
        }
      } catch (error) {
        releaseTurn(runner);
        if (!reload || !(error instanceof Stopped)) throw error;
        await sitOut(runner, error, stopsInARow++, reload);
      }
      releaseTurn(runner);
    }
    stopIfAsked(runner);
  } finally {
    releaseTurn(runner);
  }
}

/** A daemon or an agent outlasts what would stop `process`: a day's budget, or an AI that needs a person. */
async function sitOut(runner: Runner, stopped: Stopped, stopsInARow: number, reload: () => void): Promise<void> {
  const { clock, emit } = runner;
  const daily = stopped instanceof DailyBudgetSpent;
  if (!daily && stopped.stop.kind !== "ai") throw stopped;
  const kind: WaitKind = daily ? "budget" : "backoff";
  const wanted = daily
    ? new Date(clock.now()).setHours(24, 0, 0, 0)
    : clock.now() + Math.min(MINUTE * 2 ** stopsInARow, HOUR);
  const until = Math.min(wanted, deadlineOf(runner) ?? wanted);
  if (!daily) emit({ type: "warning", problem: stopped.stop.problem });
  emit({ type: "wait_started", kind, reason: stopped.stop.problem.cause, until: isoTime(until) });
  // An edit to the config may be the very fix.
  const { config } = runner;
  await sleepUntil(clock, until, runner.idleSignal, () => {
    reload();
    return !Bun.deepEquals(runner.config, config);
  });
  emit({ type: "wait_ended", kind });
  stopIfAsked(runner);
  if (until < wanted) checkBudget(runner, "attempt");
}
