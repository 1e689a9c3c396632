import { fingerprint } from "../os/files.ts";
import { HOUR, isoTime, MINUTE, sleepUntil } from "../os/time.ts";
import { withQueueLock } from "../project/layout.ts";
import { isPaused } from "../project/queue/control.ts";
import { isHeldUp, runUntilAside } from "./aside.ts";
import { checkBudget, DailyBudgetSpent, deadlineOf, hasBudgetLeft } from "./budget.ts";
import { isCheckoutWanted, unlockCheckout } from "./checkout-lock.ts";
import { mayStartRun } from "./control.ts";
import { needsPerson, Stopped, type WaitKind } from "./events.ts";
import { nextStep } from "./follow-ups.ts";
import { runSessionHook } from "./hooks.ts";
import type { Job, Run, Source } from "./job.ts";
import { Paused } from "./pause.ts";
import { takeCheckout } from "./recover.ts";
import { openRun } from "./run.ts";
import { runJob } from "./run-job.ts";
import { configReloader, type Runner, stopIfAsked } from "./runner.ts";

/** Works through a source until it has no more, each chain whole. Throws `Stopped` if something ends that early. */
export async function work(runner: Runner, source: Source): Promise<void> {
  const { schedule } = runner;
  const reload = runner.looping ? configReloader(runner) : undefined;
  let stopsInARow = 0;

  /** Resolves to whether the source had a job. */
  const runChain = async (): Promise<boolean> => {
    for (let step: (() => Job | undefined) | undefined; ; ) {
      if (!step && isHeld(runner) && source.isFinished?.()) return false;
      await waitWhileHeld(runner, step !== undefined);
      if (!step && source.needsCheckout?.() !== false) await takeCheckout(runner);
      if (!step) reload?.();
      const open = (): Run | undefined | null => {
        if (!mayStartRun(runner)) return null;
        const next = step?.();
        const job = next && !isHeldUp(runner, next) ? next : source.next();
        return job && openRun(runner, job);
      };
      // Under one lock, so that `skip` and `retry` see a job either queued or running.
      const run = withQueueLock(source.sharesWith ?? runner.project, () => withQueueLock(runner.project, open));
      if (run === null) continue;
      if (!run) return false;
      const waiting = await runJob(run).catch((error: unknown) => {
        if (source.passOver && error instanceof Stopped && error.stop.kind === "failed") return source.passOver(run);
        if (!source.overtakes || !needsPerson(error) || !run.journal.state.aside) throw error;
        rest(run, error as Stopped, stopsInARow++);
      });
      if (waiting && ![...schedule.aside.values()].some(({ until }) => until)) stopsInARow = 0;
      if (!waiting?.length) return true;
      step = () => nextStep(run, waiting);
    }
  };

  const nextChain = (): Promise<boolean> =>
    schedule.due.shift()?.() ?? (source.overtakes ? runUntilAside(runner, runChain) : runChain());

  const workOn = async (): Promise<void> => {
    while (await source.waitForWork()) {
      try {
        while (await nextChain()) if (isCheckoutWanted(runner)) unlockCheckout(runner);
      } catch (error) {
        if (!reload || !(error instanceof Stopped)) throw error;
        unlockCheckout(runner);
        if (error instanceof Paused) runner.warnOnce(error.stop.problem);
        else await backOff(runner, error, stopsInARow++, reload);
      }
      unlockCheckout(runner);
    }
  };
  await workOn().finally(() => leaveWaits(runner));
  stopIfAsked(runner);
}

const retryAt = ({ clock }: Runner, stopsInARow: number): number =>
  clock.now() + Math.min(MINUTE * 2 ** stopsInARow, HOUR);

/** A run that needs a person is tried again later, and other messages go on. */
function rest(run: Run, { stop: { problem } }: Stopped, stopsInARow: number): void {
  const { id, runner } = run;
  const { path } = run.journal;
  const until = retryAt(runner, stopsInARow);
  runner.schedule.aside.set(run, { until, config: runner.config, journal: { path, fingerprint: fingerprint(path) } });
  runner.emit({ type: "warning", problem });
  runner.emit({ type: "wait_started", id, kind: "backoff", reason: problem.cause, until: isoTime(until) });
}

/** Runs that still wait when the runner ends are left as a signal leaves them, for the next start. */
async function leaveWaits({ schedule, halt, quit }: Runner): Promise<void> {
  const chains = [...schedule.aside.values()].flatMap(({ chain }) => chain ?? []);
  const cause = quit.signal.aborted ? "you asked to quit" : "a run still waits for its AI";
  if (chains.length > 0) halt.abort(new Stopped({ kind: "quit", problem: { cause } }));
  await Promise.allSettled(chains);
}

/** Prepares the source, and runs beforeAll. */
export async function beforeAll(runner: Runner, source: Pick<Source, "prepare">): Promise<void> {
  if (source.prepare || runner.config.hooks.beforeAll.trim()) await takeCheckout(runner);
  source.prepare?.();
  await runSessionHook(runner, "beforeAll");
}

/** An orderly early end still tidies up after beforeAll. A failure or a signal leaves things as they are. */
export async function afterAll(runner: Runner, error?: unknown): Promise<void> {
  const orderly = !error || (error instanceof Stopped && ["budget", "paused", "pending"].includes(error.stop.kind));
  if (!orderly || runner.looping || !runner.config.hooks.afterAll.trim()) return;
  await takeCheckout(runner);
  await runSessionHook(runner, "afterAll");
}

const isHeld = (runner: Runner): boolean => runner.held || isPaused(runner.project);

/** Between runs: waits while a person holds the next one, and throws `Stopped` if asked to stop. */
async function waitWhileHeld(runner: Runner, inChain: boolean): Promise<void> {
  if (isHeld(runner)) {
    if (!inChain) unlockCheckout(runner);
    const reason = runner.held ? "the next run is held" : "the project is paused until `decree resume`";
    runner.emit({ type: "wait_started", kind: "hold", reason });
    while (isHeld(runner) && !runner.idleSignal.aborted) await runner.clock.sleep(100, runner.idleSignal);
    runner.emit({ type: "wait_ended", kind: "hold" });
  }
  stopIfAsked(runner);
}

/** A daemon or an agent outlasts what would stop `process`: a day's budget, or an AI that needs a person. */
async function backOff(runner: Runner, stopped: Stopped, stopsInARow: number, reload: () => void): Promise<void> {
  const { clock, emit } = runner;
  const daily = stopped instanceof DailyBudgetSpent;
  if (!daily && !needsPerson(stopped)) throw stopped;
  const kind: WaitKind = daily ? "budget" : "backoff";
  const wanted = daily ? new Date(clock.now()).setHours(24, 0, 0, 0) : retryAt(runner, stopsInARow);
  const until = Math.min(wanted, deadlineOf(runner) ?? wanted);
  if (!daily) emit({ type: "warning", problem: stopped.stop.problem });
  emit({ type: "wait_started", kind, reason: stopped.stop.problem.cause, until: isoTime(until) });
  // An edit to the config may be the very fix.
  const { config } = runner;
  await sleepUntil(clock, until, runner.idleSignal, () => {
    reload();
    return !Bun.deepEquals(runner.config, config) || (daily && hasBudgetLeft(runner));
  });
  emit({ type: "wait_ended", kind });
  stopIfAsked(runner);
  if (until < wanted) checkBudget(runner, "attempt");
}
