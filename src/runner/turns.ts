import { type Lock, openLock } from "../os/lock.ts";
import { readJournal, TREE_SLOT } from "../project/journal.ts";
import { stateFile } from "../project/layout.ts";
import { recover } from "./recovery.ts";
import { type Runner, stopIfAsked } from "./runner.ts";

/**
 * One runner per working tree. Whoever waits for the tree holds the gate, and the holder looks at the gate between
 * chains: that is how they take turns, and why a runner that is alone never lets go.
 */
export interface Turns {
  locks?: { tree: Lock; gate: Lock };
  holding: boolean;
  /** Whether a chain has run in this turn. Until one has, the turn is not handed on. */
  used: boolean;
  /** How many times the tree has been taken. When it grows, another runner may have changed anything. */
  count: number;
}

const POLL_MS = 20;

export function openTurns(): Turns {
  return { holding: false, used: false, count: 0 };
}

/** Returns with the lock held, and with whatever a dead runner left put in order. */
export async function takeTurn(runner: Runner): Promise<void> {
  const { turns, project } = runner;
  if (turns.holding && (runner.parallel || !turns.used || isUnchallenged(turns))) return;
  releaseTurn(runner);
  if (!runner.parallel) {
    const locks = { tree: openLock(project.dir), gate: openLock(stateFile(project, "gate")) };
    turns.locks = locks;
    await waitForLocks(runner, [locks.gate, locks.tree]);
    locks.gate.release();
  }
  turns.holding = true;
  turns.used = false;
  turns.count++;
  await recover(runner);
}

export function releaseTurn({ turns }: Runner): void {
  turns.locks?.tree.close();
  turns.locks?.gate.close();
  turns.locks = undefined;
  turns.holding = false;
}

function isUnchallenged({ locks }: Turns): boolean {
  if (!locks?.gate.tryAcquire()) return false;
  locks.gate.release();
  return locks.tree.isCurrent() && locks.gate.isCurrent();
}

async function waitForLocks(runner: Runner, locks: Lock[]): Promise<void> {
  let polls = 0;
  let announced = false;
  for (const lock of locks) {
    while (!lock.tryAcquire()) {
      // The first refusal may be only `status` having a look.
      if (polls++ > 0 && !announced) {
        announced = true;
        runner.emit({ type: "wait_started", kind: "lock", reason: describeHolder(runner) });
      }
      await runner.clock.sleep(polls < 100 ? POLL_MS : 10 * POLL_MS, runner.idleSignal);
      stopIfAsked(runner);
    }
  }
  if (announced) runner.emit({ type: "wait_ended", kind: "lock" });
}

function describeHolder({ project }: Runner): string {
  const holder = readJournal(project, TREE_SLOT);
  if (!holder || holder.pid === process.pid) return "another decree holds the lock";
  return `decree ${holder.command} (pid ${holder.pid}) holds the lock${holder.run ? `, running ${holder.run.id}` : ""}`;
}
