// A wait holds up only its own work. A run that waits for its AI stands aside: it gives up the checkout, and a daemon
// goes on with other messages. The run's processes stay as they are, and go on once the runner comes back to it.
import { fingerprint, listNames } from "../os/files.ts";
import { isMarkdown } from "../project/layout.ts";
import { fieldText, type Message } from "../project/messages/message.ts";
import { hasChangedSince } from "../workspace/edits.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import type { Job, Run } from "./job.ts";
import { takeCheckout } from "./recover.ts";
import type { Runner } from "./runner.ts";

/** Resolves as the chain does, or to true as soon as it stands aside. */
export function runUntilAside({ schedule }: Runner, start: () => Promise<boolean>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const chain = start();
    schedule.current = { chain, release: () => resolve(true) };
    chain.then(resolve, reject);
  });
}

/** Stands the run aside whenever it waits for its AI, until the result is disposed of. */
export function standAsideInWaits(run: Run): Disposable {
  const { runner, journal } = run;
  const { schedule } = runner;
  let isOver = false;
  const isWaiting = (): boolean => {
    const { wait, isDue } = journal.state;
    return !isOver && (wait?.kind === "limit" || wait?.kind === "outage") && !wait.refused && !isDue;
  };
  const until = async (holds: () => boolean): Promise<void> => {
    while (!isOver && !holds()) await new Promise<void>((resolve) => (run.onEntry = resolve));
  };
  const watch = async (): Promise<void> => {
    for (await until(isWaiting); !isOver; await until(isWaiting)) {
      const [hadCheckout, current] = [runner.lock.held, schedule.current];
      if ((await keepsTree(run)) || isOver) {
        await until(() => !isWaiting());
        continue;
      }
      if (!isWaiting()) continue;
      journal.append({ type: "aside", aside: true });
      if (!journal.state.aside) continue;
      unlockCheckout(runner);
      schedule.aside.set(run, { chain: current?.chain });
      current?.release();
      await until(() => journal.state.isDue === true);
      if (current && !isOver) await askToGoOn(runner, current.chain);
      // A request to quit lets this run end first.
      if (hadCheckout && !isOver)
        await takeCheckout({ ...runner, quit: new AbortController(), idleSignal: runner.signal });
      if (isOver) return;
      if (!hadCheckout) unlockCheckout(runner);
      schedule.aside.delete(run);
      journal.append({ type: "aside", aside: false });
    }
  };
  watch().catch((error: unknown) => runner.halt.abort(error));
  return {
    [Symbol.dispose]() {
      isOver = true;
      schedule.aside.delete(run);
      run.onEntry?.();
    },
  };
}

/** Whether the run has unfinished work in the checkout, beside which nothing else may run. */
export async function keepsTree({ runner, journal, workspace, worktree }: Run): Promise<boolean> {
  const { aside, untouchedAt, startedAt } = journal.state;
  if (aside || worktree) return false;
  return listNames(workspace.outbox).some(isMarkdown) || hasChangedSince(runner.project.root, untouchedAt ?? startedAt);
}

function askToGoOn(runner: Runner, chain: Promise<boolean>): Promise<void> {
  return new Promise((goOn) => {
    runner.schedule.due.push(() =>
      runUntilAside(runner, () => {
        goOn();
        return chain;
      }),
    );
    runner.schedule.wake?.();
  });
}

/** When each stopped run may be tried again. Those whose time has come are forgotten, as after `cancel` and `retry`. */
export function restingUntil({ schedule, clock, config: now }: Runner): number[] {
  for (const [run, { until, config, journal }] of schedule.aside) {
    if (until === undefined) continue;
    const isDealtWith = journal && fingerprint(journal.path) !== journal.fingerprint;
    if (until <= clock.now() || isDealtWith || !Bun.deepEquals(config, now)) schedule.aside.delete(run);
  }
  return [...schedule.aside.values()].flatMap(({ until }) => until ?? []);
}

/** A message with the routine and tool of a run that stands aside would only wait as well, so it keeps its place. */
export function isHeldUp({ schedule }: Runner, { message }: Job): boolean {
  const kindOf = (each: Message): string => `${fieldText(each, "routine")} ${fieldText(each, "tool")}`.toLowerCase();
  return [...schedule.aside.keys()].some((run) => [run.job.message, run.message].map(kindOf).includes(kindOf(message)));
}
