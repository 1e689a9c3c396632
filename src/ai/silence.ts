import { MINUTE, SECOND } from "../os/clock.ts";
import { readNotice } from "./notices.ts";
import type { Turn } from "./transcript.ts";

interface SilenceWatch {
  /** Aborts when the tool has been silent for too long. */
  signal: AbortSignal;
  reset(): void;
  stop(): void;
}

const TICK_MS = 100;

/** Counts ticks and not the time of day, so that a laptop's sleep is no silence. An `idleMs` of 0 is no limit. */
export function watchSilence(turn: Turn, idleMs: number): SilenceWatch {
  const controller = new AbortController();
  let silentMs = 0;
  let allowedMs: number | undefined;
  const timer = setInterval(() => {
    allowedMs ??= Math.min(patienceMs(turn), idleMs || Infinity);
    silentMs += TICK_MS;
    if (silentMs > allowedMs) controller.abort();
  }, TICK_MS);
  return {
    signal: controller.signal,
    reset() {
      [silentMs, allowedMs] = [0, undefined];
    },
    stop: () => clearInterval(timer),
  };
}

/** At some points of a turn, silence means that nothing more is coming. */
function patienceMs({ finished, outcome, retrying, hasBackgroundWork }: Turn): number {
  if (hasBackgroundWork) return Infinity;
  if (finished) return 10 * SECOND;
  if (retrying?.silently) {
    return readNotice(retrying.error.text, Date.now())?.kind === "limit" ? 10 * SECOND : 2 * MINUTE;
  }
  return outcome === "succeeded" ? 2 * MINUTE : Infinity;
}
