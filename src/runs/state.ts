import type { ProcessTree } from "../os/process-tree.ts";
import { isoTime } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Config } from "../project/config/schema.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { AiCall } from "./calls.ts";
import type {
  Entry,
  Failure,
  GitHookWish,
  HeldFile,
  Holder,
  Opening,
  Plan,
  Snapshots,
  Wait,
  WorktreeState,
} from "./entries.ts";
import type { AttemptRecord } from "./record.ts";

interface Spent {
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
  /**
   * Set once the work has come to its commit, or in the checkout to its review. It then goes on without its routine.
   */
  judging?: { flags: Flag[] };
  child?: ProcessTree;
  calls: AiCall[];
  written?: string[];
  hookFiles?: Record<string, string>;
  wait?: Wait;
  isDue?: boolean;
  aside?: boolean;
  /** When it last stood aside, so that no earlier change in the checkout is its own. */
  untouchedAt?: number;
  heldFiles: HeldFile[];
  gitHooks: GitHookWish[];
  snapshots?: Snapshots;
  worktree?: WorktreeState;
  /** The commit on which its work began, before any rebase. */
  firstBase?: string;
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
  const { id, chain, seq, origin, earlierLogs, hasUnseenWork, at: startedAt } = opened;
  const state: RunState = {
    id,
    chain,
    seq,
    origin,
    earlierLogs,
    hasUnseenWork,
    startedAt,
    holder: taken,
    taken: true,
    finished: false,
    attempts: [],
    calls: [],
    heldFiles: [],
    gitHooks: [],
    flags: [],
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
      return { worktree: entry.worktree, firstBase: state.firstBase ?? entry.worktree?.base };
    case "judging":
      return { judging: entry.flags && { flags: entry.flags } };
    case "reworded":
      return { judging: undefined, wait: wait && { ...wait, session: undefined, promptSum: undefined } };
    case "develops":
      return { current: current && { ...current, develops: true } };
    case "undone":
      return { current: current && { ...current, undone: [...(current.undone ?? []), ...entry.paths] } };
    case "written":
      return { written: [...(state.written ?? []), ...entry.paths] };
    case "hook_files":
      return { hookFiles: { ...state.hookFiles, ...entry.files } };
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
    judging: undefined,
    ...leaveAttempt(state, at),
  };
}

function leaveAttempt({ spent, current }: RunState, at: number): Partial<RunState> {
  return { spent: { ...spent, ms: spent.ms + Math.max(0, at - (current?.startedAt ?? at)) }, current: undefined };
}

/**
 * A crash in an attempt counts as a failure, so that a message which keeps killing the runner ends as a dead letter.
 */
function stop(state: RunState, { at, problem, crashed }: Entry & { type: "stopped" }): Partial<RunState> {
  const { current, wait, resumes, worktree, judging, heldFiles, idleSince = at } = state;
  const released = { taken: false, child: undefined, stopped: problem };
  if (crashed && current?.begun && !wait && !worktree?.checked) {
    // Nobody else has touched a worktree, so a routine that had passed there does not make its change again.
    const passed = worktree && judging && { judging, heldFiles };
    return { ...countAttempt(state, CRASH, at), ...passed, ...released };
  }
  const left = { idleSince, resumes: resumes || current?.begun, wait: wait?.kind === "retry" ? undefined : wait };
  return { ...leaveAttempt(state, at), ...left, ...released };
}

export function hasPassed({ attempts, failure }: RunState): boolean {
  return attempts.length > 0 && failure === undefined;
}

/** Whether the attempt goes on from its gates or its landing, with no further start of its routine. */
export const isPastRoutine = ({ judging, worktree }: RunState): boolean => Boolean(judging || worktree?.checked);

/** For a step with no check of its own: whether the chain's work, or its base, has changed since its check passed. */
export function hasUncheckedWork({ plan, worktree }: RunState): boolean {
  const { changes, earlier, base } = worktree ?? {};
  return Boolean(plan?.inheritsCheck && (changes || earlier?.unchecked || base !== earlier?.base));
}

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

/**
 * The last attempt starts afresh, unless it is also the first, has done some work already, or only the review objected.
 */
export function startsAfresh(state: RunState): boolean {
  const { attempts, plan, resumes, failure } = state;
  if (failure?.stage === "review" || resumes || isPastRoutine(state)) return false;
  return attempts.length > 0 && attempts.length + 1 === plan?.maxAttempts;
}

/** Whether the run is paused for the checkout, and it is not yet time to look again. */
export function staysPaused({ wait }: RunState, now: number): boolean {
  return wait?.kind === "checkout" && Date.parse(wait.until) > now;
}
