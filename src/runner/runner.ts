import type { Clock } from "../os/clock.ts";
import { childRunner } from "../os/standby.ts";
import { describeProblem, orProblem, type Problem } from "../os/user-error.ts";
import type { Config } from "../project/config-schema.ts";
import { chainNamer, type NewChain } from "../project/ids.ts";
import { type Journal, type JournalEntry, openJournal, slotOf, TREE_SLOT } from "../project/journal.ts";
import type { Project } from "../project/layout.ts";
import { type Budget, type Limits, openBudget } from "./budget.ts";
import { baseEnvironment, findBash, refuseNestedRunner } from "./environment.ts";
import { type Emit, Stopped } from "./events.ts";
import { type LedgerKeeper, openLedgerKeeper } from "./ledger-keeper.ts";
import { openTurns, type Turns } from "./turns.ts";

export interface RunnerOptions {
  project: Project;
  config: Config;
  clock: Clock;
  emit: Emit;
  /** Aborting ends the running child and leaves its message pending. */
  signal: AbortSignal;
  /** How others name this runner: `process`, `daemon`, `agent dev`. */
  command: string;
  /** From flags. They hold for the runner's whole life. */
  limits?: Limits;
  /** A daemon or an agent: config is reloaded, its budget is per day, and a stopped AI means backing off. */
  looping?: boolean;
  /** Runs beside others, without the lock and without follow-ups. */
  parallel?: boolean;
}

/** What every part of a run needs. */
export interface Runner extends RunnerOptions {
  bash: string;
  /** Runs a child in the project's root, with its `env` added to what every child gets. */
  runChild: ReturnType<typeof childRunner>;
  slot: string;
  journal: Journal;
  /** What the journal says now. */
  doing: JournalEntry;
  turns: Turns;
  ledger: LedgerKeeper;
  /** The migrations that had a dead letter when that folder was last read. */
  deadMigrations?: { folder: string; names: Set<string | undefined> };
  budget: Budget;
  newChain: NewChain;
  /** While true, no further run starts. */
  held: boolean;
  /** Aborting stops after the current run. Sources should wait on `idleSignal`, which either stop aborts. */
  quit: AbortController;
  idleSignal: AbortSignal;
  /** Called soon after a routine has deleted `state/`, to take any locks that were there again. */
  onStateLost?: () => void;
  /** Emits a warning unless the same one has been given before. */
  warnOnce(problem: Problem): void;
}

export function createRunner(options: RunnerOptions): Runner {
  const { project, emit } = options;
  refuseNestedRunner(project);
  const slot = options.parallel ? slotOf(options.command) : TREE_SLOT;
  const bash = findBash();
  const quit = new AbortController();
  const warned = new Set<string>();
  const warnOnce = (problem: Problem): void => {
    const text = describeProblem(problem);
    if (warned.has(text)) return;
    if (warned.size >= 10_000) warned.clear(); // A daemon's memory must stay flat.
    warned.add(text);
    emit({ type: "warning", problem });
  };
  return {
    ...options,
    bash,
    runChild: childRunner(bash, project.root, baseEnvironment(project)),
    slot,
    journal: openJournal(project, slot),
    doing: { pid: process.pid, command: options.command },
    turns: openTurns(),
    ledger: openLedgerKeeper(project, warnOnce),
    budget: openBudget(options),
    newChain: chainNamer(project),
    held: false,
    quit,
    idleSignal: AbortSignal.any([options.signal, quit.signal]),
    warnOnce,
  };
}

/** Changes what the journal says. */
export function noteDoing(runner: Runner, change: Partial<JournalEntry>): void {
  runner.journal.write(Object.assign(runner.doing, change));
}

/** For a write that follows finished work. If a full disk made it throw, that work would run again. */
export function tryOrWarn(runner: Runner, write: () => void): void {
  const { problem } = orProblem(write);
  if (problem) runner.warnOnce(problem);
}

export function stopIfSignalled({ signal }: Runner): void {
  if (signal.aborted) throw new Stopped({ kind: "signal", problem: { cause: `interrupted by ${signal.reason}` } });
}

/** Between runs, a request to quit counts too. */
export function stopIfAsked(runner: Runner): void {
  stopIfSignalled(runner);
  if (runner.quit.signal.aborted) throw new Stopped({ kind: "quit", problem: { cause: "you asked to quit" } });
}
