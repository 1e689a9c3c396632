import type { Problem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { findEdited, findWithoutReceipt, renamedFrom } from "../../sources/migrations/drift.ts";
import { readEach, reviewMigrations, stopBefore } from "../../sources/migrations/review.ts";

export interface MigrationFacts {
  total: number;
  processed: number;
  pending: string[];
  edited: string[];
  missing: string[];
  drafts: string[];
  /** Among the latest processed ones. */
  skipped: string[];
  no_receipt: string[];
  /** Where `process` will stop, and how many migrations it can run before that. */
  stop?: { after: number; problem: Problem };
  warnings: Problem[];
}

export const NO_MIGRATIONS: MigrationFacts = {
  total: 0,
  processed: 0,
  pending: [],
  edited: [],
  missing: [],
  drafts: [],
  skipped: [],
  no_receipt: [],
  warnings: [],
};

/** This many migrations on either side of the next one are read, so a long queue or history costs no more. */
const LOOK_AHEAD = 200;

export function readMigrationFacts(project: Project): MigrationFacts {
  const ledger = readLedger(project);
  const queue = listMigrations(project, ledger);
  const { all, pending, missing } = queue;
  const edited = findEdited(project, ledger, queue);
  const { read, broken } = readEach(project, pending.slice(0, LOOK_AHEAD));
  const oldNameOf = renamedFrom(project, ledger, missing);
  const stops = read.map((migration) => stopBefore(migration, oldNameOf(migration.name))?.problem);
  // A broken file stops the queue before anything runs, wherever it stands.
  const [after, problem] = broken[0] ? [0, broken[0]] : [stops.findIndex(Boolean), stops.find(Boolean)];
  const latest = all.filter(ledger.has).slice(-LOOK_AHEAD);
  return {
    ...{ total: all.length, processed: all.length - pending.length, pending, edited, missing },
    drafts: read.filter(({ draft }) => draft).map(({ name }) => name),
    skipped: latest.filter((name) => readReceipt(project, name)?.outcome === "skipped"),
    no_receipt: findWithoutReceipt(ledger, queue),
    stop: problem && { after, problem },
    warnings: [...ledger.warnings, ...reviewMigrations(project, ledger, queue, read, edited)],
  };
}
