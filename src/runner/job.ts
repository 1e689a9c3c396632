import type { AiOptions } from "../ai/tools.ts";
import type { TaskView } from "../gates/gate.ts";
import type { Env } from "../os/child.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import type { LedgerEntry } from "../project/migrations/ledger.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { Identity } from "../project/queue/inbox.ts";
import type { AttemptLog } from "../runs/attempt-log.ts";
import type { BoardPlace, Failure, Plan, Wait } from "../runs/entries.ts";
import type { Journal } from "../runs/journal.ts";
import type { Origin } from "../runs/origin.ts";
import type { QueuedFile } from "../runs/queue.ts";
import type { RunRecord } from "../runs/record.ts";
import type { Repository } from "../workspace/repository.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Worktree } from "../workspace/worktree.ts";
import type { Runner } from "./runner.ts";

/** Where jobs come from. `process`, `daemon`, `routine` and `agent` each have their own. */
export interface Source {
  /** Called once before beforeAll, with the checkout's lock held and any crash put right. */
  prepare?(): void;
  /** Called without the lock. Resolves once there may be work, or to false if there will be no more. */
  waitForWork(): boolean | Promise<boolean>;
  /** Called with the checkout's lock and the queue's held. Undefined gives them back and leads to `waitForWork`. */
  next(): Job | undefined;
  /** Whether nothing is left, so that a pause has nothing to hold. */
  isFinished?(): boolean;
  /** If it says no, `next` is called without the checkout's lock. */
  needsCheckout?(): boolean;
  /** Another project whose runners choose among the same jobs. `next` is called with its queue's lock held too. */
  sharesWith?: Project;
  /** Whether its other jobs may run while one waits for its AI. */
  overtakes?: boolean;
  /** Takes note of a migration's run that has died, so that the work goes on. Without it, that ends the work. */
  passOver?(run: Run): void;
  [Symbol.dispose]?(): void;
}

/** A message and its origin, ready to run. */
export interface Job {
  message: Message;
  origin: Origin;
  /** The name part of a new chain's id. */
  name: string;
  /** Its file in the inbox, if it has one. It gets one when it is cut off. */
  file?: QueuedFile;
  /** For a migration: its place in the queue. */
  place?: { index: number; total: number };
  /** What a person should know if it runs in the checkout. */
  checkoutFlag?: Flag;
  /** The follow-ups of its chain that wait behind it, in run order. */
  waiting?: QueuedFile[];
  /** For a follow-up: the lowest seq that may be free. */
  firstFreeSeq?: number;
  /** Takes the place of a routine. */
  work?: Work;
}

/** What a run's attempts do: a routine, or whatever a source brings in its place. */
export interface Work {
  /** What is absent comes from the config. */
  settings: Partial<Plan> & Pick<Plan, "routine">;
  /** The file that the settings are from, if that is not the config. */
  settingsFile?: string;
  /** Called before the run gets a worktree. Resolves to the board that it needs a copy of, if it can have one. */
  takeBoard?(run: Run, repo: Repository): Promise<BoardPlace | undefined>;
  /** Why the work cannot land until a person acts. */
  obstacle?(run: Run): Problem | undefined;
  /** Whether the run has left its task to someone else, unfinished. */
  isHandOver?(run: Run): Promise<boolean>;
  /** Asked before each start. */
  command(run: Run): Command | Promise<Command>;
  /** Whether it is likely to call an AI, which makes a failed attempt costly. */
  callsAi?(): boolean;
  /** False for a script that never asks what went wrong, and so would only make its change a second time. */
  mends?(): boolean;
  retryDelayS?(failures: number): number;
  /** For an undo: the migration, with the receipt that it gets. */
  undoes?: LedgerEntry;
  /** For an agent's run: what the task gate judges. */
  task?: TaskView;
  /** How its AI CLI is started, which holds for its reviewer's too. */
  aiOptions?: AiOptions;
  afterFailure?(failure: Failure): void | Promise<void>;
  /** Once the run is recorded as done, while its message in the inbox keeps others off its task. A crash may skip it. */
  afterSuccess?(record: RunRecord): Promise<void>;
  /** Once its message has left the inbox, with the lock still held. A crash may skip it. */
  afterRun?(record: RunRecord): void | Promise<void>;
}

export interface Command {
  argv: string[];
  env?: Env;
  input?: string;
}

/** A job that has its id, its folder and its journal. All that must outlast the process is in the journal. */
export interface Run extends Identity {
  runner: Runner;
  job: Job;
  dir: string;
  /** With its header completed. */
  message: Message;
  journal: Journal;
  workspace: Workspace;
  /** The same as `workspace`, if that is a worktree. */
  worktree?: Worktree;
  /** The log that is being written, if one is. */
  log?: AttemptLog;
  /** When the routine started, until the log has the line for its end. */
  routineStartedAt?: number;
  /** The wait that has just ended. The next start resumes its session. */
  waited?: Wait;
  /** Hears that its journal has grown. */
  onEntry?(): void;
}
