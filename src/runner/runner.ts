import type { Env } from "../os/child.ts";
import { fingerprint, statOf } from "../os/files.ts";
import type { Lock } from "../os/lock.ts";
import { maskEnvFiles } from "../os/secrets.ts";
import type { Clock } from "../os/time.ts";
import { describeProblem, orProblem, type Problem } from "../os/user-error.ts";
import { settlesAt } from "../os/watch.ts";
import type { Config } from "../project/config/schema.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import type { Ledger } from "../project/migrations/ledger.ts";
import { loadSyncedConfig } from "../project/routines/registry.ts";
import { chainNamer, type NewChain } from "../runs/new-ids.ts";
import { baseEnvironment, findBash, refuseNestedRunner } from "./environment.ts";
import { type Emit, Stopped } from "./events.ts";

export interface Limits {
  runs?: number;
  ms?: number;
  usd?: number;
}

export interface RunnerOptions {
  project: Project;
  /** For the runs that start next. Each run keeps the one that it started with. */
  config: Config;
  clock: Clock;
  emit: Emit;
  /** Aborting ends the running children and leaves their messages pending. */
  signal: AbortSignal;
  /** How others name this runner: `process`, `daemon`, `agent dev`. */
  command: string;
  /** From flags. They hold for the runner's whole life. */
  limits?: Limits;
  /** A daemon or an agent: config is reloaded, its budget is per day, and a stopped AI means backing off. */
  looping?: boolean;
  /** Runs beside others, without the checkout's lock and without follow-ups. */
  parallel?: boolean;
  /** A person is watching at a terminal. */
  attended?: boolean;
}

/** What a process's runs share. It knows of no run in particular, so it can hold several. */
export interface Runner extends RunnerOptions {
  bash: string;
  /** The environment that every child starts from. */
  env: Env;
  startedAt: number;
  newChain: NewChain;
  /** The checkout's lock. Whenever `times` grows, another runner may have changed anything. */
  lock: { held?: { checkout?: Lock; ticket?: Lock }; times: number };
  /** The ledger as it stood before the latest run. */
  ledger?: Ledger;
  /**
   * The ledger's size when the checkout was last found to hide no earlier work, and whether each tried check was red.
   */
  worktrees: { ledgerSize?: number; redChecks: Map<string, boolean>; trial?: Promise<unknown> };
  /** While true, no further run starts. */
  held: boolean;
  /** Aborting stops after the current run. Sources should wait on `idleSignal`, which either stop aborts. */
  quit: AbortController;
  idleSignal: AbortSignal;
  /** Aborts `signal` from inside, with the error that the runner cannot go on after. */
  halt: AbortController;
  schedule: Schedule;
  /** One for each of its runs, called when `cancel` may have been run. */
  cancelWatchers: Set<() => void>;
  /** Emits a warning unless the same one has been given before. */
  warnOnce(problem: Problem): void;
}

/** One chain at a time works in a runner, however many wait. */
export interface Schedule {
  /** The chain that works now, if the runner can go on without it, and the call by which it stands aside. */
  current?: { chain: Promise<boolean>; release(): void };
  /**
   * The runs that stand aside. One that has been stopped rests until a time, or until the config or its journal
   * changes.
   */
  aside: Map<{ message: Message; job: { message: Message } }, Aside>;
  /** Each lets a run whose wait is over go on, and resolves when that run has ended or stands aside again. */
  due: (() => Promise<boolean>)[];
  /** Ends the sleep of an idle source. */
  wake?(): void;
}

type Aside = {
  chain?: Promise<unknown>;
  until?: number;
  config?: Config;
  journal?: { path: string; fingerprint: string };
};

export function createRunner(options: RunnerOptions): Runner {
  const { project, emit } = options;
  refuseNestedRunner(project);
  maskEnvFiles([`${project.root}/.env`, `${project.root}/.env.local`]);
  const [quit, halt] = [new AbortController(), new AbortController()];
  const signal = AbortSignal.any([options.signal, halt.signal]);
  const warned = new Set<string>();
  return {
    ...options,
    bash: findBash(),
    env: baseEnvironment(project),
    startedAt: options.clock.now(),
    newChain: chainNamer(project),
    lock: { times: 0 },
    worktrees: { redChecks: new Map() },
    held: false,
    quit,
    signal,
    halt,
    idleSignal: AbortSignal.any([signal, quit.signal]),
    schedule: { aside: new Map(), due: [] },
    cancelWatchers: new Set(),
    warnOnce(problem) {
      const text = describeProblem(problem);
      if (warned.has(text)) return;
      if (warned.size >= 10_000) warned.clear(); // A daemon's memory must stay flat.
      warned.add(text);
      emit({ type: "warning", problem });
    },
  };
}

/** For a write that follows finished work. If a full disk made it throw, that work would run again. */
export function tryOrWarn(runner: Runner, write: () => void): void {
  const { problem } = orProblem(write);
  if (problem) runner.warnOnce(problem);
}

export function stopIfSignalled({ signal }: Runner): void {
  if (signal.reason instanceof Error) throw signal.reason;
  if (signal.aborted) throw new Stopped({ kind: "signal", problem: { cause: `interrupted by ${signal.reason}` } });
}

/** Between runs, a request to quit counts too. */
export function stopIfAsked(runner: Runner): void {
  stopIfSignalled(runner);
  if (runner.quit.signal.aborted) throw new Stopped({ kind: "quit", problem: { cause: "you asked to quit" } });
}

/** Returns a function that takes up edits to the config. A bad edit is reported once, and the last good one stays. */
export function configReloader(runner: Runner): () => void {
  const { project } = runner;
  let seen = "";
  return () => {
    const stat = statOf(project.config);
    const now = fingerprint(project.config) + fingerprint(project.routines);
    // An editor in mid-save leaves no file, or part of one. That must not come into force, nor be written over.
    const settled = stat !== undefined && settlesAt(project.config, Date.now()) === undefined;
    if (now === seen || (!settled && !stat?.size)) return;
    if (settled) seen = now;
    const { value, problem } = orProblem(() => loadSyncedConfig(project, { save: settled }));
    if (problem && settled) {
      runner.warnOnce({ ...problem, next: "The last good config stays in force until this is corrected." });
    }
    if (problem) return;
    runner.config = value.config;
    value.warnings.forEach(runner.warnOnce);
  };
}

/** A view of the runner with some fields of its own. All the others stay shared, for writing too. */
export function withOwn(runner: Runner, own: Partial<Runner>): Runner {
  return new Proxy(runner, { get: (shared, key: keyof Runner) => (key in own ? own : shared)[key] });
}
