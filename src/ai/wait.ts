import { currentBranch } from "../os/git.ts";
import { shellWord } from "../os/text.ts";
import { type Clock, clockTime, HOUR, MINUTE, SECOND, sleepUntil, systemClock } from "../os/time.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { settlesAt } from "../os/watch.ts";
import { parseConfig, readConfigText } from "../project/config/load.ts";
import type { Config } from "../project/config/schema.ts";
import type { Project } from "../project/layout.ts";
import { configSavedAt } from "../project/routines/registry.ts";
import type { Wait } from "../runs/entries.ts";
import type { Journal } from "../runs/journal.ts";
import { migrationOf } from "../runs/origin.ts";
import { namesOtherTools } from "./tools.ts";

/**
 * When a tool should be back, and when to try it. `probes` counts the tries in a row that came before this one. A reset
 * that was read from a sentence may be a day out, and even an `exact` one may be lifted early, so neither is relied on.
 */
export function retryTimes(
  { kind, resetAt, exact }: { kind: string; resetAt?: number; exact?: boolean },
  probes: number,
  now: number,
): { until: number; probeAt: number } {
  const [first, longest] = kind === "outage" ? [5 * SECOND, 5 * MINUTE] : [MINUTE, HOUR];
  const next = toSecond(now + Math.min(first * 2 ** probes, longest));
  if (resetAt === undefined || resetAt <= now) return { until: next, probeAt: next };
  // A time on a whole minute has probably had its seconds dropped.
  const until = toSecond(resetAt + (resetAt % MINUTE === 0 ? MINUTE : 2 * SECOND));
  const probeAt = exact ? now + HOUR : next;
  return { until, probeAt: probeAt + 2 * MINUTE < until ? probeAt : until };
}

/** A wait is recorded in whole seconds. */
const toSecond = (ms: number): number => ms - (ms % SECOND);

/** The run that an AI call is part of. Its workspace is told of a wait, since changes during one are not its work. */
export interface CallingRun {
  journal: Journal;
  workspace: { stopWork(): Promise<void>; startWork(): Promise<void> };
}

interface WaitOptions {
  clock: Clock;
  signal: AbortSignal;
  cwd: string;
  project?: Project;
  run?: CallingRun;
  /** When the first of these waits in a row began; together they may last `maxWaitS`. */
  since: number;
  maxWaitS: number;
  /** When the time budget ends. */
  deadline?: number;
  /** Called once the wait is accepted. */
  onStart?: () => void;
  /** Asked every two seconds. */
  isOver?: () => boolean;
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
  await run?.workspace.stopWork();
  // A routine may switch branch, and its run goes with it, unless a ledger line belongs on the first.
  if (run && !run.journal.state.worktree && !migrationOf(run.journal.state.origin))
    run.journal.append({ type: "bound", branch });
  run?.journal.append({ type: "wait_started", wait: { ...wait, refused: refusal && true } });
  run?.journal.sync();
  if (refusal) return refusal;
  options.onStart?.();
  const hasNewTools = watchTools(options);
  // `decree retry` says that the time has come.
  const isWoken = (): boolean => {
    run?.journal.refresh();
    return run?.journal.state.isDue === true;
  };
  const isOver = (): boolean => isWoken() || hasNewTools() || !!options.isOver?.();
  await sleepUntil(clock, Math.min(until, wait.probeAt ?? until), signal, isOver);
  if (run) await waitWhileAside(run.journal, signal);
  if (signal.aborted) return undefined;
  const moved = otherBranch(cwd, branch, run?.journal.state.id, "during the wait");
  if (moved) return moved;
  run?.journal.append({ type: "wait_ended" });
  if (run?.journal.state.current) await run.workspace.startWork();
  return undefined;
}

/**
 * Gives the function that takes up a person's choice of other tools. Only a config that was saved while the run stood
 * still counts, so the run cannot have written it.
 */
function watchTools({ project, run, since }: WaitOptions): () => boolean {
  let seenAt = since;
  return () => {
    const frozen = run?.journal.state.config;
    if (!project || !frozen) return false;
    const savedAt = orProblem(() => configSavedAt(project)).value ?? 0;
    if (savedAt <= seenAt || settlesAt(project.config, Date.now()) !== undefined) return false;
    seenAt = savedAt;
    const read = (text?: string): Config | undefined => (text?.trim() ? parseConfig(text).config : undefined);
    const { ai } = orProblem(() => read(readConfigText(project))).value ?? frozen;
    if (!namesOtherTools(frozen, { ...frozen, ai })) return false;
    const text = "The config now names another AI tool or model, so the wait is over.";
    run.journal.append({ type: "tools_changed", ai: { ...ai, allow: frozen.ai.allow } }, { type: "note", text });
    return true;
  };
}

/** Tells the runner that the wait is over, and resolves once the run no longer stands aside for others. */
export async function waitWhileAside(journal: Journal, signal: AbortSignal): Promise<void> {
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
