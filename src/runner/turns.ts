// A wait holds up only its own work. A run that waits for its AI stands aside: it gives up the checkout, and a daemon
// goes on with other messages. The run's processes stay as they are, and go on once it has its turn again.
import { fingerprint, listNames } from "../os/files.ts";
import { isMarkdown } from "../project/layout.ts";
import { fieldText, type Message } from "../project/messages/message.ts";
import { hasChangedSince } from "../workspace/changed-since.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import type { Job, Run } from "./job.ts";
import { takeCheckout } from "./recover.ts";
import type { Runner } from "./runner.ts";

/** Resolves once the chain has ended or stands aside. */
export function giveTurn({ turns }: Runner, start: () => Promise<unknown>): Promise<void> {
  return new Promise((giveBack, reject) => {
    const chain = start();
    turns.current = { chain, giveBack };
    chain.then(() => giveBack(), reject);
  });
}

/** Stands the run aside whenever it waits for its AI, until the result is disposed of. */
export function watchWaits(run: Run): Disposable {
  const { runner, journal } = run;
  const { turns } = runner;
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
      const [hadCheckout, turn] = [runner.lock.held, turns.current];
      if ((await keepsTree(run)) || isOver) {
        await until(() => !isWaiting());
        continue;
      }
      if (!isWaiting()) continue;
      journal.append({ type: "aside", aside: true });
      if (!journal.state.aside) continue;
      unlockCheckout(runner);
      turns.aside.set(run, { chain: turn?.chain });
      turn?.giveBack();
      await until(() => journal.state.isDue === true);
      if (turn && !isOver) await askForTurn(runner, turn.chain);
      // A request to quit lets this run end first.
      if (hadCheckout && !isOver)
        await takeCheckout({ ...runner, quit: new AbortController(), idleSignal: runner.signal });
      if (isOver) return;
      if (!hadCheckout) unlockCheckout(runner);
      turns.aside.delete(run);
      journal.append({ type: "aside", aside: false });
    }
  };
  watch().catch((error: unknown) => runner.halt.abort(error));
  return {
    [Symbol.dispose]() {
      isOver = true;
      turns.aside.delete(run);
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

function askForTurn(runner: Runner, chain: Promise<unknown>): Promise<void> {
  return new Promise((goOn) => {
    runner.turns.due.push(() =>
      giveTurn(runner, () => {
        goOn();
        return chain;
      }),
    );
    runner.turns.wake?.();
  });
}

/** When each stopped run may be tried again. Those whose time has come are forgotten, as after `cancel` and `retry`. */
export function restingUntil({ turns, clock, config: now }: Runner): number[] {
  for (const [run, { until, config, journal }] of turns.aside) {
    if (until === undefined) continue;
    const isDealtWith = journal && fingerprint(journal.path) !== journal.fingerprint;
    if (until <= clock.now() || isDealtWith || !Bun.deepEquals(config, now)) turns.aside.delete(run);
  }
  return [...turns.aside.values()].flatMap(({ until }) => until ?? []);
}

/** A message with the routine and tool of a run that stands aside would only wait as well, so it keeps its place. */
export function isHeldUp({ turns }: Runner, { message }: Job): boolean {
  const kindOf = (each: Message): string => `${fieldText(each, "routine")} ${fieldText(each, "tool")}`.toLowerCase();
  return [...turns.aside.keys()].some((run) => [run.job.message, run.message].map(kindOf).includes(kindOf(message)));
}
