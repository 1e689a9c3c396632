import { currentBranch } from "../os/git.ts";
import { shellWord } from "../os/text.ts";
import { type Clock, clockTime, HOUR, isoTime, MINUTE, SECOND, sleepUntil, systemClock } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Journal } from "../runs/journal.ts";
import { migrationOf } from "../runs/origin.ts";
import type { Wait } from "../runs/state.ts";

/** When to try again, as `Wait.until`. `probes` counts the waits in a row that came before this one. */
export function retryTime(kind: Wait["kind"], resetAt: number | undefined, probes: number, now: number): string {
  if (kind === "outage") return isoTime(now + Math.min(5 * SECOND * 2 ** probes, 5 * MINUTE));
  if (resetAt === undefined || resetAt <= now) return isoTime(now + Math.min(MINUTE * 2 ** probes, HOUR));
  // A time on a whole minute has probably had its seconds dropped.
  return isoTime(resetAt + (resetAt % MINUTE === 0 ? MINUTE : 2 * SECOND));
}

/** The run that an AI call is part of. Its workspace pauses for a wait, so that what changes meanwhile is not its work. */
export interface CallingRun {
  journal: Journal;
  workspace: { pause(): Promise<void>; resume(): Promise<void> };
}

interface WaitOptions {
  clock: Clock;
  signal: AbortSignal;
  cwd: string;
  run?: CallingRun;
  /** When the first of these waits in a row began; together they may last `maxWaitS`. */
  since: number;
  maxWaitS: number;
  /** When the time budget ends. */
  deadline?: number;
  /** Called once the wait is accepted. */
  onStart?: () => void;
}

/**
 * Waits until the limit or the outage should be over. A returned problem says why the work must stop instead. After
 * that, or after an abort (which the caller checks for), the wait stays in the journal for the next start.
 */
export async function waitOut(wait: Wait, options: WaitOptions): Promise<Problem | undefined> {
  const { clock, signal, cwd, run } = options;
  const branch = run?.journal.state.worktree ? undefined : currentBranch(cwd);
  const until = Date.parse(wait.until);
  const refusal = until > clock.now() ? tooLong(wait, options) : undefined;
  await run?.workspace.pause();
  // A routine may switch branch, and its run goes with it, unless a ledger line belongs on the first.
  if (run && !run.journal.state.worktree && !migrationOf(run.journal.state.origin))
    run.journal.append({ type: "bound", branch });
  run?.journal.append({ type: "wait_started", wait: { ...wait, refused: refusal && true } });
  run?.journal.sync();
  if (refusal) return refusal;
  options.onStart?.();
  await sleepUntil(clock, until, signal);
  if (run) await waitForTurn(run.journal, signal);
  if (signal.aborted) return undefined;
  const moved = otherBranch(cwd, branch, run?.journal.state.id, "during the wait");
  if (moved) return moved;
  run?.journal.append({ type: "wait_ended" });
  if (run?.journal.state.current) await run.workspace.resume();
  return undefined;
}

/** Tells the runner that the wait is over, and resolves once the run no longer stands aside for others. */
export async function waitForTurn(journal: Journal, signal: AbortSignal): Promise<void> {
  if (!signal.aborted) journal.append({ type: "wait_due" });
  for (let polls = 1; journal.state.aside && !signal.aborted; journal.refresh()) {
    await systemClock.sleep(Math.min(polls++, 200), signal);
  }
}

/** Why work that belongs on `branch` cannot go on now, if it cannot. `name` is what `decree retry` knows it by. */
export function otherBranch(cwd: string, branch?: string, name?: string, when?: string): Problem | undefined {
  const now = branch && currentBranch(cwd);
  if (now === branch) return undefined;
  const goOn = name ? `If its work belongs here, run \`decree retry ${shellWord(name)}\`. Otherwise switch` : "Switch";
  return {
    cause: `the git branch changed from ${branch} to ${now ?? "none"} ${when ?? `since ${name} began`}`,
    next: `${goOn} back to ${branch} and run decree again.`,
  };
}

function tooLong(wait: Wait, { clock, since, maxWaitS, deadline }: WaitOptions): Problem | undefined {
  const until = Date.parse(wait.until);
  const pastBudget = deadline !== undefined && until > deadline;
  if (!pastBudget && until - since <= maxWaitS * SECOND) return undefined;
  const what = wait.kind === "limit" ? "the usage limit" : "the outage";
  return {
    cause: `waiting out ${what} would pass ${pastBudget ? "the time budget" : "max_wait_s"} (${wait.reason})`,
    next: `Come back after ${clockTime(until, clock.now())} and run decree again; it goes on where it stopped.`,
  };
}
