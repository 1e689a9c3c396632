import { existsSync } from "node:fs";
import { fingerprint, readText, removeFile } from "../os/files.ts";
import { someOf } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import {
  addToLedger,
  type Ledger,
  type LedgerEntry,
  readLedger,
  reopenedFile,
  withLedgerLock,
} from "../project/ledger.ts";

/** The runner's copy of the ledger, read again only when the files change. */
export interface LedgerKeeper {
  /** Between runs. The object is a new one whenever someone else has changed the ledger. */
  current(): Ledger;
  /**
   * After a run: adds the entries, and puts back any lines that the run took out. A routine's `git stash` or
   * `git reset --hard` would otherwise make finished migrations run again.
   */
  update(entries: LedgerEntry[]): void;
  /** Whether it was this runner that added the name. */
  recordedHere(name: string): boolean;
}

export function openLedgerKeeper(project: Project, warn: (problem: Problem) => void): LedgerKeeper {
  let ledger: Ledger | undefined;
  let seen = "";
  const recorded = new Set<string>();
  const stateOfFiles = (): string => fingerprint(project.ledger) + fingerprint(project.sums);
  const reread = (): { fresh: Ledger; reopened: string[] } => {
    const reopened = readText(reopenedFile(project))?.split("\n") ?? [];
    removeFile(reopenedFile(project));
    seen = stateOfFiles();
    ledger = readLedger(project);
    ledger.warnings.forEach(warn);
    return { fresh: ledger, reopened };
  };
  const restore = (before: Ledger | undefined): Ledger => {
    const { fresh, reopened } = reread();
    const kept = [...(before?.names ?? [])].filter(
      (name) => !reopened.includes(name) && existsSync(`${project.migrations}/${name}`),
    );
    const lost = kept.filter((name) => !fresh.names.has(name));
    const incomplete = kept.filter((name) => !fresh.names.has(name) || !fresh.sums.has(name));
    addToLedger(
      project,
      fresh,
      incomplete.map((name) => ({ name, sum: before?.sums.get(name)?.at(-1) })),
    );
    if (lost.length > 0) {
      const cause = `the ledger lost ${someOf(lost)} during the run, so decree put that back`;
      warn({ file: ".decree/processed.md", cause, next: "To run a migration again, use `decree retry NAME`." });
    }
    return fresh;
  };
  return {
    current: () => (ledger && seen === stateOfFiles() ? ledger : withLedgerLock(project, reread).fresh),
    update(entries) {
      if (entries.length === 0 && seen === stateOfFiles()) return;
      withLedgerLock(project, () => {
        const fresh = ledger && seen === stateOfFiles() ? ledger : restore(ledger);
        for (const { name } of entries) if (!fresh.names.has(name)) recorded.add(name);
        addToLedger(project, fresh, entries);
        seen = stateOfFiles();
      });
    },
    recordedHere: (name) => recorded.has(name),
  };
}
