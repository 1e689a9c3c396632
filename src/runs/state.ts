import type { ProcessTree } from "../os/process-tree.ts";
import { isoTime } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { GateSettings } from "../project/config/gate-settings.ts";
import type { Config } from "../project/config/schema.ts";
import type { LedgerEntry } from "../project/migrations/ledger.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { Identity } from "../project/queue/inbox.ts";
import type { AiCall } from "./calls.ts";
import type { Origin } from "./origin.ts";
import type { AttemptRecord, Changes, UnlandedWork } from "./record.ts";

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
  /** It has no unfinished work in the checkout, and lets others go on; or it has its turn again. */
  | { type: "aside"; aside: boolean }
  | { type: "follow_ups_held"; files: HeldFile[] }
  | { type: "git_hook"; wants: GitHookWish }
  | { type: "snapshots"; snapshots: Snapshots }
  | { type: "worktree"; worktree?: WorktreeState }
  | { type: "in_review"; inReview: boolean }
  /** The routine is `decree develop`, which must change something. */
  | { type: "develops" }
  /** An AI call's changes to these protected files have been undone. */
  | { type: "undone"; paths: string[] }
  /** An AI's commands have written these files, by their absolute paths. */
  | { type: "written"; paths: string[] }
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

export interface Spent {
  ms: number;
  usd: number;
}

export interface RunState extends Opening {
  startedAt: number;
  /** The runner that took it last. */
  holder: Holder & { at?: number };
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
  current?: { number: number; log: string; startedAt: number; begun?: boolean; develops?: boolean; undone?: string[] };
  /** The next attempt goes on from one that was stopped before it had an outcome. */
  resumes?: boolean;
  /** The attempt has come as far as its review, so after a stop it goes on without its routine. */
  inReview?: boolean;
  child?: ProcessTree;
  calls: AiCall[];
  written?: string[];
  wait?: Wait;
  isDue?: boolean;
  aside?: boolean;
  /** When it last stood aside, so that no earlier change in the checkout is its own. */
  untouchedAt?: number;
  heldFiles: HeldFile[];
  gitHooks: GitHookWish[];
  snapshots?: Snapshots;
  worktree?: WorktreeState;
  flags: Flag[];
  spent: Spent;
  charged: Spent;
  /** Since when none of its processes has been at work. Undefined while one is, and after a crash in an attempt. */
  idleSince?: number;
  /** Why its AI could not go on, such as being logged out. */
  stopped?: Problem;
  cancelled?: boolean;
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
  return entries.reduce(withEntry, state);
}

export function withEntry(state: RunState, entry: Entry): RunState {
  return { ...state, ...changesBy(entry, state) };
}

function changesBy(entry: Entry, state: RunState): Partial<RunState> {
  const { current, idleSince, wait, flags, spent } = state;
  switch (entry.type) {
    case "taken":
      return { holder: entry, taken: true, stopped: undefined, charged: spent, ...(state.aside && back(entry.at)) };
    case "configured": {
      // Other tools may be able to work at once.
      const isOver = wait?.kind === "limit" && state.config && !Bun.deepEquals(state.config.ai, entry.config.ai);
      return {
        config: entry.config,
        plan: undefined,
        gitHooks: [],
        ...(isOver && { wait: { ...wait, until: isoTime(entry.at) } }),
      };
    }
    case "tools_changed":
      return { config: state.config && { ...state.config, ai: entry.ai } };
    case "planned":
      return { plan: entry.plan, routine: entry.plan.routine };
    case "bound":
      return { branch: entry.branch };
    case "attempt_started": {
      const number = state.attempts.length + 1;
      return { current: { number, log: entry.log, startedAt: entry.at }, idleSince: undefined, wait: undefined };
    }
    case "child_started":
      return { child: entry.child, current: current && { ...current, begun: true } };
    case "child_ended":
      return { child: undefined };
    case "call":
      return withCall(state, entry.call);
    case "wait_started":
      return { wait: entry.wait, isDue: false, idleSince: idleSince ?? entry.at };
    case "wait_due":
      return { isDue: true };
    case "aside":
      // A call whose wait has just ended may be at work again.
      if (entry.aside && state.child && (state.isDue || !wait)) return {};
      return entry.aside ? { aside: true } : back(entry.at);
    case "wait_ended":
      return { wait: undefined, idleSince: current ? undefined : idleSince };
    case "follow_ups_held":
      return { heldFiles: entry.files };
    case "git_hook":
      return { gitHooks: [...state.gitHooks, entry.wants] };
    case "snapshots":
      return { snapshots: entry.snapshots };
    case "worktree":
      return { worktree: entry.worktree };
    case "in_review":
      return { inReview: entry.inReview };
    case "develops":
      return { current: current && { ...current, develops: true } };
    case "undone":
      return { current: current && { ...current, undone: [...(current.undone ?? []), ...entry.paths] } };
    case "written":
      return { written: [...(state.written ?? []), ...entry.paths] };
    case "flag":
      return flags.some(({ text }) => text === entry.flag.text) ? {} : { flags: [...flags, entry.flag] };
    case "attempt_ended":
      return countAttempt(state, entry.failure, entry.at);
    case "charged":
      return { charged: spent };
    case "stopped":
      return stop(state, entry);
    case "woken":
      return { wait: wait && { ...wait, until: isoTime(entry.at) }, config: undefined };
    case "cancelled":
      return { cancelled: true };
    case "finished":
      return { finished: true };
    default:
      return {};
  }
}

const back = (at: number): Partial<RunState> => ({ aside: false, untouchedAt: at });

function withCall({ calls, spent }: RunState, call: AiCall): Partial<RunState> {
  const at = calls.findLastIndex(({ id }) => id === call.id);
  const usd = spent.usd + (call.cost_usd ?? 0) - (calls[at]?.cost_usd ?? 0);
  return { calls: at < 0 ? [...calls, call] : calls.with(at, call), spent: { ...spent, usd } };
}

function countAttempt(state: RunState, failure: Failure | undefined, at: number): Partial<RunState> {
  if (!state.current) return {};
  const { number: attempt, log, startedAt } = state.current;
  const outcome = { exit_code: failure?.exitCode ?? 0, reason: failure?.reason };
  const attempts = [...state.attempts, { attempt, log, ...outcome, start: isoTime(startedAt), end: isoTime(at) }];
  const worktree = state.worktree && { ...state.worktree, returned: undefined };
  return {
    attempts,
    failure,
    worktree,
    wait: undefined,
    heldFiles: [],
    resumes: false,
    inReview: false,
    ...leaveAttempt(state, at),
  };
}

function leaveAttempt({ spent, current }: RunState, at: number): Partial<RunState> {
  return { spent: { ...spent, ms: spent.ms + Math.max(0, at - (current?.startedAt ?? at)) }, current: undefined };
}

/** A crash in an attempt counts as a failure, so that a message which keeps killing the runner ends as a dead letter. */
function stop(state: RunState, { at, problem, crashed }: Entry & { type: "stopped" }): Partial<RunState> {
  const { current, wait, resumes, idleSince = at } = state;
  const released = { taken: false, child: undefined, stopped: problem };
  if (crashed && current?.begun && !wait && !state.worktree?.checked)
    return { ...countAttempt(state, CRASH, at), ...released };
  const left = { idleSince, resumes: resumes || current?.begun, wait: wait?.kind === "retry" ? undefined : wait };
  return { ...leaveAttempt(state, at), ...left, ...released };
}

export function hasPassed({ attempts, failure }: RunState): boolean {
  return attempts.length > 0 && failure === undefined;
}

/** Whether the attempt goes on from its review or its landing, with no further start of its routine. */
export const isPastRoutine = ({ inReview, worktree }: RunState): boolean => Boolean(inReview || worktree?.checked);

/** `cancel` comes too late for a run that has passed, or whose landing has begun to write. */
export function isCancelled(state: RunState): boolean {
  const { cancelled = false, worktree } = state;
  return cancelled && !hasPassed(state) && !worktree?.begunLanding && !worktree?.landed;
}

/** A beforeEach hook that fails ends the run at once, and so does an AI that is blocked. */
export function needsAttempt(state: RunState): boolean {
  const { attempts, failure, plan } = state;
  return (
    !hasPassed(state) &&
    !["beforeEach", "blocked"].includes(failure?.stage ?? "") &&
    attempts.length < (plan?.maxAttempts ?? 0)
  );
}

/** The last attempt starts afresh, unless it is also the first, has done some work already, or only the review objected. */
export function startsAfresh({ attempts, plan, resumes, worktree, failure }: RunState): boolean {
  if (failure?.stage === "review") return false;
  return attempts.length > 0 && attempts.length + 1 === plan?.maxAttempts && !resumes && !worktree?.checked;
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

/** The failure of a stage that has no exit code of its own. */
export const failureAt = (stage: string, reason: string): Failure => ({ stage, exitCode: 1, reason });
