import { SECOND } from "../os/clock.ts";
import { keepAwake } from "../os/keep-awake.ts";
import type { RunEvent } from "../runner/events.ts";

/** Short runs, and short gaps between runs, change nothing. */
const AFTER_MS = 3 * SECOND;

/** Keeps the machine awake while a run, with any wait inside it, goes on for long. */
export function awakeKeeper(wanted: () => boolean): { show(event: RunEvent): void; close(): void } {
  let running = false;
  let timer: Timer | undefined;
  let release: (() => void) | undefined;
  const letGo = (): void => {
    release?.();
    release = undefined;
  };
  const decide = (): void => {
    timer = undefined;
    if (!running || !wanted()) letGo();
    else release ??= keepAwake("decree is running work");
  };
  return {
    show(event) {
      const betweenRuns = event.type === "run_finished" || (event.type === "wait_started" && event.id === undefined);
      if (event.type !== "run_started" && !betweenRuns) return;
      running = !betweenRuns;
      timer ??= setTimeout(decide, AFTER_MS);
    },
    close() {
      clearTimeout(timer);
      letGo();
    },
  };
}
