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
  async sleep(ms, signal) {
    // Loaded on demand, since most commands never sleep. It rejects only for an abort.
    const timers = require("node:timers/promises") as typeof import("node:timers/promises");
    await timers.setTimeout(Math.max(0, ms), undefined, { signal }).catch(() => {});
  },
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

const UNITS: Record<string, number> = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND };
const two = (n: number): string => String(n).padStart(2, "0");

/** A run asks for the same second many times over. */
let last = { second: Number.NaN, text: "" };

/** `2027-01-02T09:16:48+01:00` */
export function isoTime(ms: number): string {
  const second = Math.floor(ms / SECOND);
  if (second === last.second) return last.text;
  const offset = -new Date(ms).getTimezoneOffset();
  const size = Math.abs(offset);
  const local = new Date(ms + offset * MINUTE).toISOString().slice(0, 19);
  last = { second, text: `${local}${offset < 0 ? "-" : "+"}${two(Math.floor(size / 60))}:${two(size % 60)}` };
  return last.text;
}

/** `2027-01-02T09:16:48`, in local time. */
export function localTime(ms: number): string {
  return isoTime(ms).slice(0, 19);
}

/** `2027-01-02`, in local time. */
export function localDate(ms: number): string {
  return isoTime(ms).slice(0, 10);
}

/** `17:05` for a time today, else `2027-01-06 17:05`. */
export function clockTime(ms: number, now: number): string {
  const [date, time = ""] = localTime(ms).split("T");
  return `${localTime(now).startsWith(`${date}T`) ? "" : `${date} `}${time.slice(0, 5)}`;
}

/** As people say it, in the two largest units: `45s`, `2m 5s`, `1h`, `3d 4h`. */
export function formatDuration(ms: number): string {
  const units = Object.entries(UNITS).filter(([unit]) => unit !== "w");
  const parts = units.map(([unit, size], at) => `${Math.floor((ms % (units[at - 1]?.[1] ?? Infinity)) / size)}${unit}`);
  const first = units.findIndex(([, size]) => ms >= size);
  return first < 0
    ? "0s"
    : parts
        .slice(first, first + 2)
        .filter((part) => !part.startsWith("0"))
        .join(" ");
}

/** `0s`, `2m05s`, `182m00s`: the form in the lines that scripts read. */
export function fixedDuration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / SECOND));
  const minutes = Math.floor(seconds / 60);
  return minutes === 0 ? `${seconds}s` : `${minutes}m${two(seconds % 60)}s`;
}

/** Reads `90s`, `8h`, `1h30m` or `30d` as milliseconds. */
export function parseDuration(text: string): number | undefined {
  const tidy = text.toLowerCase().replaceAll(" ", "");
  if (!/^(\d+(\.\d+)?[wdhms])+$/.test(tidy)) return undefined;
  const parts = [...tidy.matchAll(/([\d.]+)(\D)/g)];
  return parts.reduce((total, [, amount, unit = ""]) => total + Number(amount) * (UNITS[unit] ?? 0), 0);
}
