import { type Clock, HOUR, MINUTE, SECOND, sleepUntil } from "../os/clock.ts";
import { currentBranch } from "../os/git.ts";
import { clockTime, isoTime } from "../os/time-text.ts";
import type { Problem } from "../os/user-error.ts";
import { clearPause, type Pause, savePause } from "../project/pause.ts";

/** When to try again, as `Pause.until`. `probes` counts the waits in a row that came before this one. */
export function retryTime(kind: Pause["kind"], resetAt: number | undefined, probes: number, now: number): string {
  if (kind === "outage") return isoTime(now + Math.min(5 * SECOND * 2 ** probes, 5 * MINUTE));
  if (resetAt === undefined || resetAt <= now) return isoTime(now + Math.min(MINUTE * 2 ** probes, HOUR));
  // A time on a whole minute has probably had its seconds dropped.
  return isoTime(resetAt + (resetAt % MINUTE === 0 ? MINUTE : 2 * SECOND));
}

interface WaitOptions {
  clock: Clock;
  signal: AbortSignal;
  cwd: string;
  /** Where the wait is saved, so that it survives a restart. Absent outside a run. */
  runDir?: string;
  /** When the first of these waits in a row began; together they may last `maxWaitS`. */
  since: number;
  maxWaitS: number;
  /** When the time budget ends. */
  deadline?: number;
  /** Called once the wait is accepted. */
  onStart?: () => void;
}

/**
 * Waits for the pause to pass. A returned problem says why the work must stop instead. After that, or after an abort
 * (which the caller checks for), the saved wait stays for the next start.
 */
export async function waitOut(pause: Pause, options: WaitOptions): Promise<Problem | undefined> {
  const { clock, signal, cwd, runDir } = options;
  const branch = pause.branch ?? currentBranch(cwd);
  const until = Date.parse(pause.until);
  const refusal = until > clock.now() ? tooLong(pause, options) : undefined;
  if (runDir) savePause(runDir, { ...pause, branch, refused: refusal && true });
  if (refusal) return refusal;
  options.onStart?.();
  await sleepUntil(clock, until, signal);
  if (signal.aborted) return undefined;
  const branchNow = currentBranch(cwd);
  if (branch !== undefined && branchNow !== branch) {
    const goOn = runDir ? `, or run \`decree retry ${runDir.split("/").at(-1)}\` to go on here` : "";
    return {
      cause: `the git branch changed from ${branch} to ${branchNow ?? "none"} during the wait`,
      next: `Switch back to ${branch} and run decree again${goOn}.`,
    };
  }
  if (runDir) clearPause(runDir);
  return undefined;
}

function tooLong(pause: Pause, { clock, since, maxWaitS, deadline }: WaitOptions): Problem | undefined {
  const until = Date.parse(pause.until);
  const pastBudget = deadline !== undefined && until > deadline;
  if (!pastBudget && until - since <= maxWaitS * SECOND) return undefined;
  const what = pause.kind === "limit" ? "the usage limit" : "the outage";
  return {
    cause: `waiting out ${what} would pass ${pastBudget ? "the time budget" : "max_wait_s"} (${pause.reason})`,
    next: `Come back after ${clockTime(until, clock.now())} and run decree again; it goes on where it stopped.`,
  };
}
