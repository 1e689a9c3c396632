import { orProblem, type Problem } from "../../os/user-error.ts";
import { findEdited, renamedFrom } from "../../project/drift.ts";
import type { Project } from "../../project/layout.ts";
import { readLedger } from "../../project/ledger.ts";
import { listMigrations, readMigration } from "../../project/migrations.ts";

export interface MigrationFacts {
  total: number;
  processed: number;
  pending: string[];
  edited: string[];
  missing: string[];
  drafts: string[];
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
  warnings: [],
};

/** Drafts, renames and broken files are looked for among this many pending migrations, so a long queue costs no more. */
const LOOK_AHEAD = 200;

export function readMigrationFacts(project: Project): MigrationFacts {
  const ledger = readLedger(project);
  const queue = listMigrations(project, ledger);
  const { all, pending, missing } = queue;
  const edited = findEdited(project, ledger, queue);
  const counts = { total: all.length, processed: all.length - pending.length };
  const facts: MigrationFacts = { ...counts, pending, edited, missing, drafts: [], warnings: ledger.warnings };
  if (pending.length + edited.length + missing.length === 0) return facts;

  const review = require("../../sources/migration-review.ts") as typeof import("../../sources/migration-review.ts");
  facts.warnings.push(...review.reviewMigrations(project, ledger, queue, edited));
  const oldNameOf = renamedFrom(ledger, missing);
  const read = pending.slice(0, LOOK_AHEAD).map((name) => orProblem(() => readMigration(project, name)));
  for (const [after, { value: migration }] of read.entries()) {
    if (migration?.draft) facts.drafts.push(migration.name);
    const problem = migration && review.stopBefore(migration, oldNameOf(migration.name, migration.sum))?.problem;
    if (problem) facts.stop ??= { after, problem };
  }
  // A broken file stops the queue before anything runs, wherever it stands.
  const broken = read.find(({ problem }) => problem)?.problem;
  return broken ? { ...facts, stop: { after: 0, problem: broken } } : facts;
}
