import { existsSync } from "node:fs";
import { fingerprint } from "../os/files.ts";
import { someOf } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import {
  addToLedger,
  type Ledger,
  type LedgerEntry,
  ledgerCopy,
  readLedger,
  readLedgerCopy,
  saveLedgerCopy,
  withLedgerLock,
} from "../project/ledger.ts";

/**
 * The runner's view of the ledger, read again only when the files change. It also guards the ledger against the runs
 * themselves: a routine's `git stash` or `git reset --hard` would otherwise make finished migrations run again.
 */
export interface LedgerKeeper {
  /** Between runs. The object is a new one whenever someone else has changed the ledger. */
  current(): Ledger;
  /** Before a run: makes sure that there is a private copy. True if it had to make one. */
  guard(): boolean;
  /** During a run that has deleted the copy: makes it again, from memory. */
  guardAgain(): void;
  /** After a run: puts back any lines that it took out, and adds the entries. */
  update(entries: LedgerEntry[]): void;
  /** After a crash in a run: puts back any lines that it took out. */
  repair(): void;
  /** Whether it was this runner that added the name. */
  recordedHere(name: string): boolean;
}

export function openLedgerKeeper(project: Project, warn: (problem: Problem) => void): LedgerKeeper {
  let ledger: Ledger | undefined;
  let seen = "";
  let copied: Ledger | undefined;
  const recorded = new Set<string>();
  const stateOfFiles = (): string => fingerprint(project.ledger) + fingerprint(project.sums);
  const ifUnchanged = (): Ledger | undefined => (seen === stateOfFiles() ? ledger : undefined);
  const reread = (): Ledger => {
    seen = stateOfFiles();
    ledger = readLedger(project);
    ledger.warnings.forEach(warn);
    return ledger;
  };
  const restore = (): Ledger => {
    const [before, fresh] = [ledger, reread()];
    // The copy knows what `skip` and `retry` did meanwhile. Memory stands in if the run deleted that too.
    const wanted = [...new Set(readLedgerCopy(project) ?? before?.names)].filter(
      (name) => !(fresh.names.has(name) && fresh.sums.has(name)) && existsSync(`${project.migrations}/${name}`),
    );
    const lost = wanted.filter((name) => !fresh.names.has(name));
    addToLedger(
      project,
      fresh,
      wanted.map((name) => ({ name, sum: before?.sums.get(name)?.at(-1) })),
    );
    if (lost.length > 0) {
      const cause = `the ledger lost ${someOf(lost)} during a run, so decree put that back`;
      warn({ file: ".decree/processed.md", cause, next: "To run a migration again, use `decree retry NAME`." });
    }
    return fresh;
  };
  return {
    current: () => ifUnchanged() ?? withLedgerLock(project, reread),
    guard() {
      if (copied && copied === ifUnchanged() && existsSync(ledgerCopy(project))) return false;
      withLedgerLock(project, () => {
        copied = ifUnchanged() ?? reread();
        saveLedgerCopy(project, copied);
      });
      return true;
    },
    guardAgain: () => withLedgerLock(project, () => saveLedgerCopy(project, ledger ?? reread())),
    update(entries) {
      if (entries.length === 0 && ifUnchanged()) return;
      withLedgerLock(project, () => {
        const fresh = ifUnchanged() ?? (copied ? restore() : reread());
        for (const { name } of entries) if (!fresh.names.has(name)) recorded.add(name);
        addToLedger(project, fresh, entries);
        seen = stateOfFiles();
      });
    },
    repair: () => void withLedgerLock(project, restore),
    recordedHere: (name) => recorded.has(name),
  };
}
