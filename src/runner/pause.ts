import { isoTime, MINUTE, SECOND } from "../os/time.ts";
import { describeOnOneLine, type Problem } from "../os/user-error.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { GOES_ON, Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { stopIfAsked } from "./runner.ts";

/** A run that waits for the person's checkout. A daemon goes on with other work, and comes back to it. */
export class Paused extends Stopped {
  constructor(
    told: Problem,
    readonly obstacle: Problem,
  ) {
    super({ kind: "paused", problem: told });
  }
}

/** Tries until nothing is in the way. With nobody at a terminal to clear it, the run is left for later. */
export async function pauseWhile(
  run: Run,
  attempt: () => Problem | undefined | Promise<Problem | undefined>,
): Promise<void> {
  const { id, runner, journal } = run;
  const { clock, attended, looping } = runner;
  const stays = attended && !looping;
  for (let problem = await attempt(); problem; problem = await attempt()) {
    const then = looping ? GOES_ON : "Then run decree again; it goes on where it stopped.";
    const told = { cause: `${id} is paused: ${problem.cause}`, next: `${problem.next} ${then}` };
    const reason = describeOnOneLine(problem);
    // The longer that it has lasted, the less often a daemon looks.
    const delay = Math.min(Math.max((clock.now() - journal.state.startedAt) / 10, 2 * SECOND), 2 * MINUTE);
    const wait = {
      kind: "checkout",
      reason,
      until: isoTime(clock.now() + delay),
      refused: stays ? undefined : true,
    } as const;
    if (journal.state.wait?.reason !== reason) runner.emit({ type: "paused", id, reason: problem.cause });
    if (!stays || journal.state.wait?.reason !== reason) journal.append({ type: "wait_started", wait });
    if (!stays) throw new Paused(told, problem);
    unlockCheckout(runner);
    await clock.sleep(SECOND, runner.idleSignal);
    stopIfAsked(runner);
  }
  if (journal.state.wait?.kind === "checkout") journal.append({ type: "wait_ended" });
}
