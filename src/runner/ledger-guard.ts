// Someone's `git stash` or `git reset --hard` during a run takes uncommitted lines out of the ledger. Left so, finished
// migrations would run again; put back blindly, they would be called done with their work gone.
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { mayBeAfter, statIfReadable } from "../os/files.ts";
import { askGit, currentBranch } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import {
  addToLedger,
  backUp,
  committedNames,
  hasReceipt,
  type LedgerEntry,
  readBackup,
  readLedger,
  removeFromLedger,
  replaceBackup,
} from "../project/migrations/ledger.ts";
import { receiptName } from "../project/migrations/receipts.ts";
import { migrationOf } from "../runs/origin.ts";
import { isStillThere } from "../workspace/past-runs.ts";
import { type Stop, Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import type { Runner } from "./runner.ts";

/** Between runs the ledger is the person's to edit, so the backup follows it. */
export function acceptLedger(runner: Runner): void {
  const { project } = runner;
  const ledger = readLedger(project);
  if (!runner.lock.held?.checkout || runner.ledger === ledger) return;
  const known = readBackup(project);
  const entryOf = (name: string): LedgerEntry =>
    (ledger.receipts.has(receiptName(name)) && known.get(name)) || { name };
  replaceBackup(project, [...ledger.names].map(entryOf));
  runner.ledger = ledger;
}

/** A parallel agent does not have the checkout, so the ledger is not its to guard. */
const isLedgerUntouched = ({ parallel, project, ledger }: Runner): boolean =>
  parallel || readLedger(project) === ledger;

/**
 * Puts back the lines and receipts that have vanished since the run began, where their work is still in the tree, and
 * returns the migrations whose work is not. Without `wasAtWork`, a person may have removed a line to have it run again.
 */
export function guardLedger(run: Run, wasAtWork = true): string[] {
  const { runner, journal } = run;
  const { project } = runner;
  if (isLedgerUntouched(runner)) return [];
  if (wasAtWork) dropForgedLines(run);
  // Another branch rightly has another ledger.
  const branch = currentBranch(project.root);
  if (branch !== (journal.state.branch ?? branch)) return [];
  return withQueueLock(project, () => {
    const ledger = readLedger(project);
    const lacksReceipt = ({ name, receipt }: LedgerEntry): boolean =>
      !!receipt && !ledger.receipts.has(receiptName(name));
    const lost = [...readBackup(project).values()].filter(
      (entry) => (entry.branch ?? branch) === branch && (!ledger.has(entry.name) || lacksReceipt(entry)),
    );
    const vouchedFor = new Set<string>();
    const untouched = lost.length === 0 || isTreeUntouched(project, journal.state.startedAt, lost.some(lacksReceipt));
    const states = lost.toReversed().map((entry) => workOf(project, entry, vouchedFor, untouched));
    const { there = [], gone = [], unknown = [] } = Object.groupBy(lost, (_, at) => states.at(-1 - at) ?? "unknown");
    if (!wasAtWork) return gone.map(({ name }) => name);
    const restorable = there.filter(({ name }) => existsSync(`${project.migrations}/${name}`));
    addToLedger(project, restorable);
    if (restorable.length > 0) {
      const cause = `the ledger lost ${someOf(restorable.map(({ name }) => name))} during a run; the work is still here, so decree restored the ledger`;
      runner.warnOnce({
        file: ".decree/processed.md",
        cause,
        next: "To run a migration again, use `decree retry NAME`.",
      });
    }
    return [...gone, ...unknown].map(({ name }) => name);
  });
}

/** Takes out the lines that have appeared during the run with no receipt, whoever wrote them. */
export function dropForgedLines({ runner, journal }: Run): void {
  const { project } = runner;
  if (isLedgerUntouched(runner)) return;
  // A switch to another branch brings the lines that are committed there.
  const hasSwitched = (journal.state.branch ?? currentBranch(project.root)) !== currentBranch(project.root);
  const brought = hasSwitched ? committedNames(project) : new Set();
  withQueueLock(project, () => {
    const [ledger, known] = [readLedger(project), readBackup(project)];
    const forged = [...ledger.names].filter(
      (name) => !known.has(name) && !brought.has(name) && !hasReceipt(ledger, name),
    );
    removeFromLedger(project, forged);
    const text = `${someOf(forged)} appeared in the ledger during the run with no receipt, and was taken out. To pass over a migration, use \`decree skip\`.`;
    if (forged.length > 0) journal.append({ type: "flag", flag: { kind: "decree_files", text } });
  });
}

function workOf(
  project: Project,
  { receipt, changes = [] }: LedgerEntry,
  vouchedFor: Set<string>,
  untouched: boolean,
): "there" | "gone" | "unknown" {
  if (receipt?.outcome === "skipped") return "there";
  if (!receipt || (changes.length === 0 && !untouched)) return "unknown";
  const found = changes.toReversed().map((each) => isStillThere(project, each, vouchedFor));
  if (found.includes(false)) return "gone";
  return found.includes(undefined) ? "unknown" : "there";
}

/**
 * The evidence for a run that has no snapshots. Git has thrown nothing away if it has rewritten no tracked file since
 * then, nor changed a folder that holds one, which matters only if it has taken untracked files.
 */
function isTreeUntouched({ root }: Project, since: number, tookUntracked: boolean): boolean {
  const listed = (...args: string[]): string[] => askGit(root, ...args, "-z", "--", ":!.decree")?.split("\0") ?? [];
  const edited = new Set(listed("diff", "HEAD", "--name-only", "--relative"));
  const tracked = listed("ls-files");
  const paths = [
    ...tracked.filter((file) => file && !edited.has(file)),
    ...(tookUntracked ? tracked.map(dirname) : []),
  ];
  return [...new Set(paths)].every((path) => !mayBeAfter(statIfReadable(`${root}/${path}`)?.ctimeMs, since));
}

/** A migration builds on those before it, so without their work its own says nothing. */
export function stopIfWorkIsLost(run: Run): void {
  const lost = lostWork(run.runner, migrationOf(run.job.origin) ? guardLedger(run) : []);
  if (lost) throw new Stopped(lost);
}

/** Makes these migrations pending and says so. A daemon or an agent runs no migrations, and so need not stop. */
export function lostWork(runner: Runner, names: string[]): Stop | undefined {
  const { project } = runner;
  if (names.length === 0) return undefined;
  withQueueLock(project, () => {
    removeFromLedger(project, names.filter(readLedger(project).has));
    backUp(project, [], names);
  });
  for (const migration of names) runner.emit({ type: "migration_lost", migration });
  const problem = {
    cause: `the ledger lost ${someOf(names, 10)} during a run, and decree no longer finds that work in the working tree`,
    next: "If it is in a stash, bring it back with `git stash pop`. Otherwise `decree process` runs it again, unless you `decree skip` it.",
  };
  if (runner.looping) runner.warnOnce(problem);
  return runner.looping ? undefined : { kind: "pending", problem };
}
