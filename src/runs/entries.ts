// What a run's journal may hold. `state.ts` adds the entries up.
import type { ProcessTree } from "../os/process-tree.ts";
import type { Problem } from "../os/user-error.ts";
import type { GateSettings } from "../project/config/gate-settings.ts";
import type { Config } from "../project/config/schema.ts";
import type { LedgerEntry } from "../project/migrations/ledger.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { Identity } from "../project/queue/inbox.ts";
import type { AiCall } from "./calls.ts";
import type { Origin } from "./origin.ts";
import type { Changes, CheckStep, UnlandedWork } from "./record.ts";

/** One thing that happened to a run. `at` is in epoch milliseconds. */
export type Entry = { at: number } & Happening;

export type Happening =
  | ({ type: "opened" } & Opening)
  /** A runner has the run, for the first time or again. */
  | ({ type: "taken" } & Holder)
  | { type: "configured"; config: Config }
  /** A person has named other AI tools during a wait. */
  | { type: "tools_changed"; ai: Config["ai"] }
  | { type: "planned"; plan: Plan }
  | { type: "bound"; branch?: string }
  | { type: "attempt_started"; log: string }
  | { type: "child_started"; child: ProcessTree }
  | { type: "child_ended" }
  /** All that is known of an AI call so far. It replaces the earlier entries of that call. */
  | { type: "call"; call: AiCall }
  | { type: "wait_started"; wait: Wait }
  /** The time has come, and the run goes on once it no longer stands aside. */
  | { type: "wait_due" }
  | { type: "wait_ended" }
  /** It has no unfinished work in the checkout, and lets others go on; or it goes on again. */
  | { type: "aside"; aside: boolean }
  | { type: "follow_ups_held"; files: HeldFile[] }
  | { type: "git_hook"; wants: GitHookWish }
  | { type: "snapshots"; snapshots: Snapshots }
  | { type: "worktree"; worktree?: WorktreeState }
  /** The routine need not run again after a stop, and its gates have raised these flags. Without them, that is over. */
  | { type: "judging"; flags?: Flag[] }
  /** A person has edited the message or added a note, which neither finished work nor a waiting session has seen. */
  | { type: "reworded" }
  /** The routine is `decree develop`, which must change something. */
  | { type: "develops" }
  /** An AI call's changes to these protected files have been undone. */
  | { type: "undone"; paths: string[] }
  /** An AI's commands have written these files, by their absolute paths. */
  | { type: "written"; paths: string[] }
  /** The beforeEach hook has left these files so in the worktree, each as `<mode> <blob>` or empty if deleted. */
  | { type: "hook_files"; files: Record<string, string> }
  | { type: "flag"; flag: Flag }
  | { type: "note"; text: string }
  /** The routine and the gates are over. Nothing that happens afterwards changes the attempt's outcome. */
  | { type: "attempt_ended"; failure?: Failure }
  /** The day's budget has been charged for everything up to here. */
  | { type: "charged" }
  /** The runner has let go of the run. For a `crashed` one, the next runner writes this. */
  | { type: "stopped"; problem?: Problem; crashed?: boolean }
  /** A person has run `decree retry`: the wait is over, and the settings are read again. */
  | { type: "woken" }
  /** A person has run `decree cancel`. */
  | { type: "cancelled" }
  /** The queue and the ledger agree with `run.json`, and only onDeadLetter is left. */
  | { type: "finished" };

export interface Opening extends Identity {
  origin: Origin;
  /** How many attempt logs an earlier run under this id left. */
  earlierLogs: number;
  /** 1.0 began it, and its journal has no snapshot of what it changed then. */
  hasUnseenWork?: boolean;
}

export interface Holder {
  pid: number;
  /** `process`, `daemon`, `agent dev`. */
  command: string;
  /** It runs beside the holder of the checkout's lock. */
  parallel?: boolean;
  /** Set if it keeps a budget: its name there, and the cost limits of its flag and of the config. */
  budget?: { runner?: string; ownUsd?: number; sharedUsd?: number };
  /** The device and inode of each file that its own output goes to. */
  outputs?: string[];
  inboxName: string;
  /** The text of the message, and of the files that the rest of its chain needs, by their paths in `.decree/`. */
  message: string;
  chainFiles?: Record<string, string>;
}

/** A run's own settings, once its routine is known. */
export interface Plan extends GateSettings {
  routine: string;
  maxAttempts: number;
  timeoutS?: number;
  retryDelayS: number;
  /** Empty for none. */
  check: string;
  /** The check of its routine or of the config, which a message's own may have replaced. */
  projectCheck?: string;
  /** The step has no check of its own, so `check` is an earlier step's, and judges only what the chain lands. */
  inheritsCheck?: CheckStep;
  workspace?: "worktree" | "checkout";
}

/** How a run's work stands in its worktree. */
export interface WorktreeState {
  top: string;
  /** The commit that the work builds on: the branch's, or for a task, `board.tip` with a copy of the board. */
  base: string;
  board?: BoardPlace & { tip: string };
  /** What the run began with: the base, or the work of its chain's earlier steps. */
  start: string;
  earlier?: UnlandedWork;
  /** The folder has been brought to `start`. */
  opened?: boolean;
  /** The project's check failed before any work. */
  startedRed?: boolean;
  /** The commit that has all the work. Absent while the routine may have changed files since. */
  saved?: string;
  changes?: Changes;
  /** The saved work has passed every gate, and only its landing is left. */
  checked?: boolean;
  /** How often a landing has sent it back to the routine, why it last did, and the files that then had conflicts. */
  returns?: number;
  returned?: string;
  conflicts?: string[];
  landing?: Landing;
  /** The landing has begun to write in the checkout. */
  begunLanding?: boolean;
  /** There is no commit if there was nothing to land. */
  landed?: { commit?: string };
}

/** Where a task's board is, from the repository's top: its files, and the folder in which the CLI finds it. */
export interface BoardPlace {
  paths: string[];
  root: string;
}

/** The move of the branch from one commit to the next. `own` has the paths that were taken from the checkout. */
export interface Landing {
  from: string;
  to: string;
  own: string[];
  /** The changes to the board, from the checkout's versions. Those that git ignores are not in the commit. */
  board?: { path: string; before: string; after: string }[];
  entry?: LedgerEntry;
  /** The ledger's entry of that name before, if it had one. */
  replaces?: LedgerEntry;
}

export interface Failure {
  /** `beforeEach`, `routine`, or the name of a gate. */
  stage: string;
  exitCode: number;
  reason: string;
}

/** The failure of a stage that has no exit code of its own. */
export const failureAt = (stage: string, reason: string): Failure => ({ stage, exitCode: 1, reason });

export interface Wait {
  /** `checkout`: the run is paused until a person clears its way, and `until` is only when to look again. */
  kind: "limit" | "outage" | "retry" | "checkout";
  /** The tool's own words, or why the last attempt failed, on one line. */
  reason: string;
  /** When to try again, in ISO 8601. */
  until: string;
  /** When to try all the same, in epoch milliseconds, in case that is wrong. */
  probeAt?: number;
  /** The AI session to resume, and a hash of the prompt that it belongs to. */
  session?: string;
  promptSum?: string;
  /** When the call that waits began, in epoch milliseconds. */
  callStart?: number;
  /** It would take too long, so nobody is waiting it out. */
  refused?: boolean;
}

/** A follow-up that a waiting AI session has written: its name in the outbox, and its content. */
export interface HeldFile {
  name: string;
  text: string;
}

/** `baseline`: take snapshots, and roll back before the last attempt. `rollback`: also roll back if the run dies. */
export type GitHookWish = "baseline" | "rollback";

/** What the checkout must remember of a run's snapshots. */
export interface Snapshots {
  changes?: Changes;
  /** The number of the file, in the run's private folder, that has its change log. Absent before the baseline. */
  revision?: number;
  /** The device and inode of each file that the runner's own output goes to. */
  outputs?: string[];
  /** Whether a snapshot has ever failed, and whether the latest did. */
  failed?: "earlier" | "last";
}
