import type { ProcessTree } from "../os/process-tree.ts";
import { isoTime } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Config } from "../project/config/schema.ts";
import type { Flag } from "../project/migrations/ledger.ts";
import type { Identity } from "../project/queue/inbox.ts";
import type { AiCall } from "./calls.ts";
import type { Origin } from "./origin.ts";
import type { AttemptRecord, Changes } from "./run-folder.ts";

/** One thing that happened to a run. `at` is in epoch milliseconds. */
export type Entry = { at: number } & Happening;

export type Happening =
  | ({ type: "opened" } & Opening)
  /** A runner has the run, for the first time or again. */
  | ({ type: "taken" } & Holder)
  | { type: "configured"; config: Config }
  | { type: "planned"; plan: Plan }
  | { type: "bound"; branch?: string }
  | { type: "attempt_started"; log: string }
  | { type: "child_started"; child: ProcessTree }
  | { type: "child_ended" }
  /** All that is known of an AI call so far. It replaces the earlier entries of that call. */
  | { type: "call"; call: AiCall }
  | { type: "wait_started"; wait: Wait }
  | { type: "wait_ended" }
  | { type: "follow_ups_held"; files: HeldFile[] }
  | { type: "git_hook"; wants: GitHookWish }
  | { type: "snapshots"; snapshots: Snapshots }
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
  /** The queue and the ledger agree with `run.json`, and only onDeadLetter is left. */
  | { type: "finished" };

export interface Opening extends Identity {
  origin: Origin;
  /** How many attempt logs an earlier run under this id left. */
  earlierLogs: number;
}

export interface Holder {
  pid: number;
  /** `process`, `daemon`, `agent dev`. */
  command: string;
  /** It runs beside the holder of the checkout's lock. */
  parallel?: boolean;
  /** It keeps a day's budget. */
  daily?: boolean;
  inboxName: string;
  /** The text of the message, and of the files that the rest of its chain needs, by their paths in `.decree/`. */
  message: string;
  chainFiles?: Record<string, string>;
}

/** A run's own settings, once its routine is known. */
export interface Plan {
  routine: string;
  maxAttempts: number;
  timeoutS?: number;
  retryDelayS: number;
  /** Empty for none. */
  check: string;
}

export interface Failure {
  /** `beforeEach`, `routine`, or the name of a gate. */
  stage: string;
  exitCode: number;
  reason: string;
}

export interface Wait {
  kind: "limit" | "outage" | "retry";
  /** The tool's own words, or why the last attempt failed, on one line. */
  reason: string;
  /** When to try again, in ISO 8601. */
  until: string;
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

export interface Spent {
  ms: number;
  usd: number;
}

export interface RunState extends Opening {
  startedAt: number;
  /** The runner that took it last. */
  holder: Holder;
  /** Whether that runner has yet to let go of it. If its journal is not locked all the same, the runner has crashed. */
  taken: boolean;
  config?: Config;
  plan?: Plan;
  /** It outlasts the plan, so that new settings do not route the message again. */
  routine?: string;
  /** The git branch on which it may go on. */
  branch?: string;
  /** The attempts that count, and the last one's failure. */
  attempts: AttemptRecord[];
  failure?: Failure;
  /** `begun`: it has started a process, so a crash has cut something off. */
  current?: { number: number; log: string; startedAt: number; begun?: boolean };
  /** The next attempt goes on from one that was stopped before it had an outcome. */
  resumes?: boolean;
  child?: ProcessTree;
  calls: AiCall[];
  wait?: Wait;
  heldFiles: HeldFile[];
  gitHooks: GitHookWish[];
  snapshots?: Snapshots;
  flags: Flag[];
  spent: Spent;
  charged: Spent;
  /** Since when none of its processes has been at work. Undefined while one is, and after a crash in an attempt. */
  idleSince?: number;
  /** Why its AI could not go on, such as being logged out. */
  stopped?: Problem;
  finished: boolean;
}

export const CRASH: Failure = { stage: "routine", exitCode: 137, reason: "decree was killed during this attempt" };

/** The only reader of a run's journal. Undefined for one that was cut off before its run had been taken. */
export function stateOf(entries: readonly Entry[]): RunState | undefined {
  const [opened, taken] = entries;
  if (opened?.type !== "opened" || taken?.type !== "taken") return undefined;
  const { id, chain, seq, origin, earlierLogs, at: startedAt } = opened;
  const state: RunState = {
    ...{ id, chain, seq, origin, earlierLogs, startedAt, holder: taken, taken: true, finished: false },
    ...{ attempts: [], calls: [], heldFiles: [], gitHooks: [], flags: [] },
    spent: { ms: 0, usd: 0 },
    charged: { ms: 0, usd: 0 },
  };
  for (const entry of entries) apply(state, entry);
  return state;
}

function apply(state: RunState, entry: Entry): void {
  switch (entry.type) {
    case "taken":
      Object.assign(state, { holder: entry, taken: true, stopped: undefined, charged: { ...state.spent } });
      break;
    case "configured":
      Object.assign(state, { config: entry.config, plan: undefined, gitHooks: [] });
      break;
    case "planned":
      Object.assign(state, { plan: entry.plan, routine: entry.plan.routine });
      break;
    case "bound":
      state.branch = entry.branch;
      break;
    case "attempt_started":
      state.current = { number: state.attempts.length + 1, log: entry.log, startedAt: entry.at };
      state.idleSince = state.wait = undefined;
      break;
    case "child_started":
      state.child = entry.child;
      if (state.current) state.current.begun = true;
      break;
    case "child_ended":
      state.child = undefined;
      break;
    case "call":
      addCall(state, entry.call);
      break;
    case "wait_started":
      state.wait = entry.wait;
      state.idleSince ??= entry.at;
      break;
    case "wait_ended":
      state.wait = undefined;
      if (state.current) state.idleSince = undefined;
      break;
    case "follow_ups_held":
      state.heldFiles = entry.files;
      break;
    case "git_hook":
      state.gitHooks.push(entry.wants);
      break;
    case "snapshots":
      state.snapshots = entry.snapshots;
      break;
    case "flag":
      if (!state.flags.some(({ text }) => text === entry.flag.text)) state.flags.push(entry.flag);
      break;
    case "attempt_ended":
      countAttempt(state, entry.failure, entry.at);
      break;
    case "charged":
      state.charged = { ...state.spent };
      break;
    case "stopped":
      stop(state, entry);
      break;
    case "woken":
      state.wait &&= { ...state.wait, until: isoTime(entry.at) };
      state.config = undefined;
      break;
    case "finished":
      state.finished = true;
      break;
  }
}

function addCall({ calls, spent }: RunState, call: AiCall): void {
  const at = calls.findLastIndex(({ id }) => id === call.id);
  spent.usd += (call.cost_usd ?? 0) - (calls[at]?.cost_usd ?? 0);
  calls[at < 0 ? calls.length : at] = call;
}

function countAttempt(state: RunState, failure: Failure | undefined, at: number): void {
  if (!state.current) return;
  const { number: attempt, log, startedAt } = state.current;
  const outcome = { exit_code: failure?.exitCode ?? 0, reason: failure?.reason };
  state.attempts.push({ attempt, log, ...outcome, start: isoTime(startedAt), end: isoTime(at) });
  Object.assign(state, { failure, wait: undefined, heldFiles: [], resumes: false });
  leaveAttempt(state, at);
}

function leaveAttempt(state: RunState, at: number): void {
  state.spent.ms += Math.max(0, at - (state.current?.startedAt ?? at));
  state.current = undefined;
}

/** A crash in an attempt counts as a failure, so that a message which keeps killing the runner ends as a dead letter. */
function stop(state: RunState, { at, problem, crashed }: Entry & { type: "stopped" }): void {
  if (crashed && state.current?.begun && !state.wait) countAttempt(state, CRASH, at);
  else state.idleSince ??= at;
  state.resumes ||= state.current?.begun;
  leaveAttempt(state, at);
  if (state.wait?.kind === "retry") state.wait = undefined;
  Object.assign(state, { taken: false, child: undefined, stopped: problem });
}

export function hasPassed({ attempts, failure }: RunState): boolean {
  return attempts.length > 0 && failure === undefined;
}

/** A beforeEach hook that fails ends the run at once. */
export function needsAttempt(state: RunState): boolean {
  const { attempts, failure, plan } = state;
  return !hasPassed(state) && failure?.stage !== "beforeEach" && attempts.length < (plan?.maxAttempts ?? 0);
}

/** The last attempt starts afresh, unless it is also the first, or has done some of its work already. */
export function startsAfresh({ attempts, plan, resumes }: RunState): boolean {
  return attempts.length > 0 && attempts.length + 1 === plan?.maxAttempts && !resumes;
}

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
