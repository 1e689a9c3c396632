import { listNames, removeFile } from "../os/files.ts";
import { isLocked, type Lock, openLock } from "../os/lock.ts";
import { watchFolders } from "../os/watch.ts";
import { makeStateFolder, type Project, withQueueLock } from "../project/layout.ts";
import { listUnfinished } from "../runs/journal.ts";
import { type Runner, stopIfAsked } from "./runner.ts";

/** A runner that leaves the line wakes the next. One that is killed cannot, so the next also looks this often. */
const POLL_MS = 200;

const lineOf = (project: Project): string => `${project.state}/line`;

/**
 * One runner at a time works in the checkout, and they get it in the order in which they asked. Each stands in line
 * with a file of its own, which it keeps locked. A runner that is alone keeps the lock between its runs.
 */
export async function lockCheckout(runner: Runner): Promise<void> {
  const { project, lock } = runner;
  unlockCheckout(runner);
  lock.times++;
  lock.held = {};
  makeStateFolder(project);
  if (runner.parallel) return;
  const [checkout, { ticket, ahead }] = [openLock(project.dir), joinLine(project)];
  lock.held = { checkout, ticket };
  const mayGo = (): boolean => !ahead.some(isLocked) && checkout.tryAcquire();
  if (mayGo()) return;
  await waitUntil(runner, mayGo).catch((error: unknown) => {
    unlockCheckout(runner);
    throw error;
  });
}

export function unlockCheckout({ lock }: Runner): void {
  for (const each of Object.values(lock.held ?? {})) each[Symbol.dispose]();
  lock.held = undefined;
}

/** Whether another runner waits for the checkout, or the lock no longer keeps anyone out. */
export function isCheckoutWanted({ project, lock }: Runner): boolean {
  const { ticket, checkout } = lock.held ?? {};
  if (!ticket || !checkout) return false;
  return listNames(lineOf(project)).length > 1 || !checkout.isCurrent() || !ticket.isCurrent();
}

function joinLine(project: Project): { ticket: Lock; ahead: string[] } {
  return withQueueLock(project, () => {
    const line = lineOf(project);
    const { ahead = [], gone = [] } = Object.groupBy(listNames(line), (name) =>
      isLocked(`${line}/${name}`) ? "ahead" : "gone",
    );
    for (const name of gone) removeFile(`${line}/${name}`);
    // A name is never used twice, or a runner could come to wait for one behind it.
    const path = `${line}/${crypto.randomUUID()}`;
    const lock = openLock(path);
    lock.tryAcquire();
    const leave = (): void => {
      removeFile(path);
      lock[Symbol.dispose]();
    };
    return { ticket: { ...lock, [Symbol.dispose]: leave }, ahead: ahead.map((name) => `${line}/${name}`) };
  });
}

async function waitUntil(runner: Runner, mayGo: () => boolean): Promise<void> {
  const watch = watchFolders([lineOf(runner.project)], runner.clock);
  // A wait shorter than one poll is not announced.
  const tellAt = runner.clock.now() + POLL_MS;
  let told = false;
  try {
    while (!mayGo()) {
      if (!told && runner.clock.now() >= tellAt) {
        told = true;
        runner.emit({ type: "wait_started", kind: "lock", reason: describeHolder(runner) });
      }
      await watch.wait(POLL_MS, runner.idleSignal);
      stopIfAsked(runner);
    }
  } finally {
    watch.close();
  }
  if (told) runner.emit({ type: "wait_ended", kind: "lock" });
}

function describeHolder({ project }: Runner): string {
  const live = listUnfinished(project).filter(({ live, holder }) => live && !holder.parallel);
  const run = live.find(({ worktree, holder, aside }) => !worktree && !aside && holder.pid !== process.pid);
  if (run) return `decree ${run.holder.command} (pid ${run.holder.pid}) holds the lock, running ${run.id}`;
  return live.filter(({ worktree }) => worktree).length > 1 ? "other work is landing" : "another decree holds the lock";
}
