import { type Lock, openLock } from "../os/lock.ts";
import { makeStateFolder } from "../project/layout.ts";
import { listUnfinished } from "../runs/journal.ts";
import { type Runner, stopIfAsked } from "./runner.ts";

const POLL_MS = 20;

/**
 * One runner at a time works in the checkout. Whoever waits for it holds a second lock, which the holder tries between
 * chains: that is how they alternate, and why a runner that is alone never lets go.
 */
export async function lockCheckout(runner: Runner): Promise<void> {
  const { project, lock } = runner;
  unlockCheckout(runner);
  lock.times++;
  lock.held = {};
  makeStateFolder(project);
  if (runner.parallel) return;
  const [waiter, checkout] = [openLock(`${project.state}/waiter.lock`), openLock(project.dir)];
  lock.held = { waiter, checkout };
  await waitForLocks(runner, [waiter, checkout]).catch((error: unknown) => {
    unlockCheckout(runner);
    throw error;
  });
  waiter.release();
}

export function unlockCheckout({ lock }: Runner): void {
  for (const each of Object.values(lock.held ?? {})) each[Symbol.dispose]();
  lock.held = undefined;
}

/** Whether another runner waits for the checkout, or the lock no longer keeps anyone out. */
export function isCheckoutWanted({ lock }: Runner): boolean {
  const { waiter, checkout } = lock.held ?? {};
  if (!waiter || !checkout) return false;
  if (!waiter.tryAcquire()) return true;
  waiter.release();
  return !checkout.isCurrent() || !waiter.isCurrent();
}

async function waitForLocks(runner: Runner, locks: Lock[]): Promise<void> {
  let polls = 0;
  for (const lock of locks) {
    while (!lock.tryAcquire()) {
      // The first refusal may be only `doctor` having a look.
      if (polls++ === 1) runner.emit({ type: "wait_started", kind: "lock", reason: describeHolder(runner) });
      await runner.clock.sleep(polls < 100 ? POLL_MS : 10 * POLL_MS, runner.idleSignal);
      stopIfAsked(runner);
    }
  }
  if (polls > 1) runner.emit({ type: "wait_ended", kind: "lock" });
}

function describeHolder({ project }: Runner): string {
  const run = listUnfinished(project).find(
    ({ live, holder }) => live && !holder.parallel && holder.pid !== process.pid,
  );
  if (!run) return "another decree holds the lock";
  return `decree ${run.holder.command} (pid ${run.holder.pid}) holds the lock, running ${run.id}`;
}
