// Workers are runners that share one process. They agree on work as separate processes do, through claims and locks.

import { problemOf } from "../os/user-error.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { Stopped } from "./events.ts";
import type { Source } from "./job.ts";
import { Paused } from "./pause.ts";
import { type Runner, withOwn } from "./runner.ts";
import { work } from "./work.ts";

export interface Worker {
  runner: Runner;
  source: Source & {
    /** The worker has ended early, with this error. */
    leave(error: unknown): void;
  };
}

/** What takes the place of a source for a runner that has workers. */
export interface Workers extends Disposable {
  workers: Worker[];
}

/** The runner with locks and events of its own. All else, such as its budget and a pause, stays shared. */
export function workerOf(runner: Runner, mode: Pick<Runner, "command" | "parallel" | "emit">): Runner {
  return withOwn(runner, { ...mode, lock: { times: 0 }, schedule: { aside: new Map(), due: [] } });
}

/** Resolves once every worker has ended. What ends one leaves the others at work, and is thrown at the end. */
export async function workTogether(shared: Runner, { workers }: Workers): Promise<void> {
  unlockCheckout(shared);
  const errors: unknown[] = [];
  const keepWorking = ({ runner, source }: Worker): Promise<void> =>
    work(runner, source).catch((error: unknown) => {
      unlockCheckout(runner);
      errors.push(error);
      const stop = error instanceof Stopped ? error.stop : undefined;
      const problem = stop?.problem ?? problemOf(error) ?? { cause: `${error}` };
      if (workers.length > 1 && !["signal", "quit", "budget"].includes(stop?.kind ?? "")) runner.warnOnce(problem);
      // A paused run holds up only itself.
      return error instanceof Paused ? keepWorking({ runner, source }) : source.leave(error);
    });
  await Promise.all(workers.map(keepWorking));
  const isSignal = (error: unknown): boolean => error instanceof Stopped && error.stop.kind === "signal";
  if (errors.length > 0)
    throw errors.find((error) => !(error instanceof Stopped)) ?? errors.find(isSignal) ?? errors[0];
}
