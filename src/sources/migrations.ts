import { sleepUntil } from "../os/clock.ts";
import { fingerprint } from "../os/files.ts";
import { renamedFrom, sumOfFile } from "../project/drift.ts";
import { ORIGIN } from "../project/inbox.ts";
import { stemOf } from "../project/layout.ts";
import { type Ledger, removeConflictMarkers, withLedgerLock } from "../project/ledger.ts";
import { fieldText, withFields } from "../project/message.ts";
import { listMigrations, type Migration, readMigration } from "../project/migrations.ts";
import { Stopped } from "../runner/events.ts";
import type { Job, Source } from "../runner/job.ts";
import type { Runner } from "../runner/runner.ts";
import { inboxReader } from "./inbox.ts";
import { fateOfLeftover } from "./leftovers.ts";
import { type Blockers, blockedChains, reviewMigrations, reviewUnlisted, stopBefore } from "./migration-review.ts";

/** The pending migrations, listed again only when the folder or the ledger has changed. */
interface Pending {
  ledger: Ledger;
  folder: string;
  /** With the next at the end. */
  names: string[];
  oldNameOf: ReturnType<typeof renamedFrom>;
}

/** Checks the migrations before anything runs: a broken one throws, and anything else of note is a warning. */
export function checkMigrations(runner: Runner): void {
  const { project } = runner;
  const ledger = runner.ledger.current();
  const queue = listMigrations(project, ledger);
  for (const name of queue.pending) readMigration(project, name);
  for (const problem of [...reviewMigrations(project, ledger, queue), ...reviewUnlisted(ledger, queue)]) {
    runner.warnOnce(problem);
  }
  if (ledger.warnings.length > 0) withLedgerLock(project, () => removeConflictMarkers(project));
  // Lines written by hand or by the Rust decree have no hash yet, and edits can be noticed only from now on.
  const unhashed = queue.all.filter((name) => ledger.names.has(name) && !ledger.sums.has(name));
  runner.ledger.update(unhashed.map((name) => ({ name, sum: sumOfFile(project, name) })));
}

/** The source of `process`: unfinished chains, then the inbox, then the next migration. */
export function migrationSource(): Source {
  let pending: Pending | undefined;
  let blockers = { turn: -1, chains: new Map() as Blockers };
  let started = 0;
  let begun = false;

  const pendingNow = ({ project, ledger: keeper }: Runner): Pending => {
    const [ledger, folder] = [keeper.current(), fingerprint(project.migrations)];
    while (pending && ledger.names.has(pending.names.at(-1) ?? "")) pending.names.pop();
    if (pending?.ledger !== ledger || pending.folder !== folder || pending.names.length === 0) {
      const queue = listMigrations(project, ledger);
      pending = { ledger, folder, names: queue.pending.reverse(), oldNameOf: renamedFrom(ledger, queue.missing) };
    }
    return pending;
  };

  // A follow-up that dies in our own turn stops us at once, so only another's turn can add a blocker.
  const blockersNow = ({ project, turns }: Runner): Blockers => {
    if (blockers.turn !== turns.count || blockers.chains.size > 0) {
      blockers = { turn: turns.count, chains: blockedChains(project) };
    }
    return blockers.chains;
  };

  /** The next migration, or what stands in its way. */
  const nextMigration = (runner: Runner): Migration | Stopped | undefined => {
    const [blocked] = blockersNow(runner).values();
    if (blocked) return blocked;
    const { names, oldNameOf } = pendingNow(runner);
    const name = names.at(-1);
    if (name === undefined) return undefined;
    const migration = readMigration(runner.project, name);
    const stop = stopBefore(migration, oldNameOf(name, migration.sum));
    return stop ? new Stopped(stop) : migration;
  };

  const counted = (job: Job, { sum }: Migration): Job => {
    const total = started + (pending?.names.length ?? 0);
    return { ...job, migration: { index: ++started, total, sum } };
  };

  const inbox = inboxReader({
    take(job, runner) {
      if (job.message.fields.has(ORIGIN)) {
        return blockersNow(runner).has(fieldText(job.message, "chain")) ? undefined : job;
      }
      const name = fieldText(job.message, "migration");
      if (name === undefined) return job;
      const fate = fateOfLeftover(runner, job, name);
      if (fate !== "resume") return fate === "run" ? job : undefined;
      const due = nextMigration(runner);
      return due && !(due instanceof Stopped) && due.name === name ? counted(job, due) : undefined;
    },
  });

  return {
    async waitForWork(runner) {
      const readyAt = begun ? inbox.readyAt() : 0;
      begun = true;
      if (readyAt !== undefined) await sleepUntil(runner.clock, readyAt, runner.idleSignal);
      return readyAt !== undefined;
    },
    next(runner) {
      const queued = inbox.next(runner);
      if (queued || inbox.readyAt() !== undefined) return queued;
      const migration = nextMigration(runner);
      if (migration instanceof Stopped) throw migration;
      if (!migration) return undefined;
      const header = { id: undefined, chain: undefined, seq: undefined, trigger: undefined, migration: migration.name };
      return counted({ name: stemOf(migration.name), message: withFields(migration.message, header) }, migration);
    },
  };
}
