import { shellWord } from "../os/text.ts";
import { type Problem, problemOrThrow } from "../os/user-error.ts";
import type { Hook } from "../project/config/schema.ts";
import type { RunRecord } from "../runs/record.ts";

export type WaitKind = "limit" | "outage" | "retry" | "checkout" | "lock" | "budget" | "backoff" | "hold" | "idle";

/** All that the runner and its sources have to say. With `--json`, each is one line. */
export type RunEvent = Occurrence & {
  /** Whose it is, where several workers share the process. */
  worker?: string;
};

type Occurrence =
  /** Work that is counted is about to start: migration 3 of 10. */
  | { type: "migration_started"; migration: string; index: number; total: number }
  | { type: "run_started"; id: string; trigger: string; migration?: string; task?: string }
  | { type: "attempt_started"; id: string; routine: string; attempt: number; max_attempts: number }
  | { type: "check_started"; id: string; command: string }
  /** What a child printed. `hook` is set for a hook's output. */
  | { type: "output"; id?: string; hook?: Hook; chunk: Uint8Array }
  | { type: "attempt_failed"; id: string; attempt: number; max_attempts: number; reason: string; blocked?: true }
  /** `until` is ISO 8601. A wait lasts until `wait_ended`, or until another starts. */
  | { type: "wait_started"; kind: WaitKind; reason: string; id?: string; until?: string }
  /** A run cannot go on until a person clears its way. */
  | { type: "paused"; id: string; reason: string }
  | { type: "wait_ended"; kind: WaitKind; id?: string; migration?: string }
  /** What the current run has cost so far. */
  | { type: "cost_changed"; id: string; cost_usd: number; cost_is_estimate: boolean; unpriced_tokens?: number }
  /** A commit is on the branch. */
  | { type: "landed"; id: string; commit: string; branch?: string }
  | { type: "run_finished"; record: RunRecord }
  /** A migration's chain has ended, and its name is in the ledger. */
  | { type: "migration_recorded"; migration: string }
  /** A migration's line and its work have both vanished, so it is pending again. */
  | { type: "migration_lost"; migration: string }
  | { type: "follow_up_refused"; id: string; file: string; reason: string }
  | { type: "cron_fired"; file: string; id: string }
  /** How an agent's board stands. */
  | { type: "tasks_counted"; done: number; left: number }
  | { type: "note"; text: string }
  | { type: "warning"; problem: Problem }
  | { type: "stopped"; stop: Stop };

/** For an `output` event, a returned promise is back-pressure. */
export type Emit = (event: RunEvent) => unknown;

/** Why work ended before the queue did. */
export interface Stop {
  /**
   * `signal`: told to stop. `quit`: asked to stop after the current run. `ai`: the tool cannot work.
   * `setup`: a worktree cannot be made, set up or landed from.
   * `paused`: a run waits for the checkout to be put right. `cancelled`: a migration was.
   * `pending`: something else needs a person first (a draft). `failed`: an error or a dead letter holds the queue.
   */
  kind: "signal" | "quit" | "budget" | "ai" | "setup" | "paused" | "cancelled" | "pending" | "failed";
  problem: Problem;
}

/**
 * What a person is told of a pause that a live runner waits out. The journal outlives the runner, and leaves it out.
 */
export const GOES_ON = "decree then goes on by itself.";

/** Unwinds a run to the top of the runner, leaving its message pending. */
export class Stopped extends Error {
  constructor(readonly stop: Stop) {
    super(stop.problem.cause);
  }
}

export const setupStop = (problem: Problem): Stopped => new Stopped({ kind: "setup", problem });

/** Runs git's part of a run. If git fails, that says nothing about the work, which is kept. */
export async function withGit<T>(doing: string, steps: () => Promise<T>): Promise<T> {
  try {
    return await steps();
  } catch (error) {
    const problem = problemOrThrow(error);
    const next = problem.next ?? "Put that right, then run decree again. Any work so far is kept.";
    throw setupStop({ ...problem, cause: `could not ${doing}: ${problem.cause}`, next });
  }
}

/** Whether the error is a stop that a person can put right while decree runs. */
export const needsPerson = (error: unknown): boolean =>
  error instanceof Stopped && ["ai", "setup"].includes(error.stop.kind);

/** What a dead or a refused follow-up of a migration does to the queue. A refused one has its parent's log. */
export function heldByFollowUp(name: string, migration: string, refusedBy?: string): Stop {
  const word = shellWord(name);
  const fate = refusedBy ? "was refused; that migration" : "is a dead letter; the rest of its chain";
  const cause = `${name}, a follow-up of ${migration}, ${fate} and later migrations wait for it`;
  const next = `Read \`decree log ${shellWord(refusedBy ?? name)}\`, then run \`decree retry ${word}\` or \`decree skip ${word}\`.`;
  return { kind: "failed", problem: { cause, next } };
}
