import type { Env } from "../os/child.ts";
import type { Problem } from "../os/user-error.ts";
import type { AiCall, CallMark } from "../project/ai-calls.ts";
import type { Identity } from "../project/ids.ts";
import type { Message } from "../project/message.ts";
import type { Progress, RunRecord } from "../project/run-record.ts";
import type { Runner } from "./runner.ts";

/** Where work comes from. `process`, `daemon`, `routine` and `agent` differ in nothing else. */
export interface Source {
  /** Called without the lock. Resolves once there may be work, or to false if there will be no more. */
  waitForWork(runner: Runner): boolean | Promise<boolean>;
  /** Called with the lock held. Undefined gives the lock back and leads to `waitForWork`. */
  next(runner: Runner): Job | undefined | Promise<Job | undefined>;
}

/** A message that is ready to run. */
export interface Job {
  message: Message;
  /** The name part of a new chain's id. */
  name: string;
  /** Its file in the inbox, if it has one. It gets one when it is cut off. */
  inboxName?: string;
  /** Why the file cannot run. It is dead-lettered whole. */
  broken?: Problem;
  /** For a pending migration: its place in the queue and its content hash. Its death stops the queue. */
  migration?: { index: number; total: number; sum: string };
  /** For a follow-up that a source found in the inbox: the other files of its chain there, in run order. */
  otherSteps?: string[];
  /** For a follow-up: the lowest seq that may be free, and the steps of its chain that wait behind it. */
  step?: { seq: number; waiting: FollowUp[] };
  /** Takes the place of a routine. */
  work?: Work;
}

/** A step that waits in the inbox. */
export interface FollowUp {
  inboxName: string;
  message: Message;
}

/** What a run's attempts do: a routine, or whatever a source brings in its place. */
export interface Work {
  /** Shown and recorded as the routine. */
  name: string;
  /** Asked before each start. `run.progress.attempt_log` has the earlier failures. */
  command(run: Run): Command | Promise<Command>;
  /** Each falls back to the config's. An empty check means none. */
  maxAttempts?: number;
  timeoutS?: number;
  check?: string;
  retryDelayS?(failures: number): number;
  /** Is it really done? Asked after the command and the check have passed; an answer is the reason why not. */
  objection?(run: Run): string | undefined | Promise<string | undefined>;
  /** After each failed attempt, before it is recorded. */
  afterFailure?(run: Run, failure: Failure): void | Promise<void>;
  /** After the commit point, with the lock still held. A crash may skip it. */
  settle?(run: Run, record: RunRecord): void | Promise<void>;
}

export interface Command {
  argv: string[];
  env?: Env;
  input?: string;
}

export interface Failure {
  stage: "beforeEach" | "routine" | "check" | "objection";
  exitCode: number;
  reason: string;
}

/** A job that has its id and its folder. */
export interface Run extends Identity {
  job: Job;
  dir: string;
  inboxName: string;
  /** With its header completed. */
  message: Message;
  trigger: string;
  progress: Progress;
  /** The message's variables, which its routine, check and hooks get. */
  env: Env;
  openedAt: number;
  /** Whether its folder was there already. */
  resumed: boolean;
  /** Its `decree ai` calls, up to the end of its last step. A routine may have deleted their files. */
  calls: AiCall[];
  lastCall: CallMark;
  /** Set after a wait, for the first start that follows it. */
  resumeEnv?: Env;
}

/** What it takes to follow a step's AI calls. A hook may run for a run that a killed runner has already committed. */
export type CallingRun = Pick<Run, "id" | "dir" | "message" | "progress" | "calls" | "lastCall">;

/** A `Work` with every setting decided. */
export interface Plan {
  work: Work;
  maxAttempts: number;
  timeoutMs?: number;
  check: string;
}
