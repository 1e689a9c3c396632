/** Time as a value, so that a test can pass a five-hour wait in an instant. */
export interface Clock {
  now(): number;
  /** Resolves early, without an error, when `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export const SECOND = 1000;
export const MINUTE: number = 60 * SECOND;
export const HOUR: number = 60 * MINUTE;
export const DAY: number = 24 * HOUR;

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.max(0, ms));
      signal?.addEventListener("abort", wake);
    }),
};

/** Sleeps in steps, because timers stand still while a laptop sleeps. A clock that is set back makes it no longer. */
export async function sleepUntil(
  clock: Clock,
  until: number,
  signal?: AbortSignal,
  isOver?: () => boolean,
): Promise<void> {
  for (let left = until - clock.now(); left > 0 && !signal?.aborted; ) {
    const step = Math.min(left, 2 * SECOND);
    await clock.sleep(step, signal);
    if (isOver?.()) return;
    left = Math.min(left - step, until - clock.now());
  }
}
