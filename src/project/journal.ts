import { closeSync, constants, fstatSync, fsyncSync, openSync, writeSync } from "node:fs";
import { listNames, parseJson, readText } from "../os/files.ts";
import { isLocked } from "../os/lock.ts";
import { isAlive, type ProcessTree } from "../os/process-tree.ts";
import type { CallMark } from "./ai-calls.ts";
import { type Project, stateFile } from "./layout.ts";
import type { RunRecord } from "./run-record.ts";

/** What a runner is in the middle of. If it dies, the next one finishes that, and nothing else. */
export interface JournalEntry {
  pid: number;
  /** `process`, `daemon`, `agent dev`. */
  command: string;
  /** The git branch that the private copy of the ledger belongs to. */
  branch?: string;
  run?: {
    id: string;
    inboxName: string;
    /** It did not come from the inbox, so it has that file only once it has been cut off or has died. */
    ownsNoFile?: boolean;
    start: string;
    migrationSum?: string;
    attempt?: { number: number; log: string; start: string };
    /** Set under a day's budget: the last AI call that it has been charged for. */
    spentThrough?: CallMark;
    /** Set if the run is over, but the disk had no room for its `run.json`. */
    record?: RunRecord;
  };
  child?: ProcessTree;
}

/** The slot of whoever holds the working tree. An agent that runs beside it has a slot of its own. */
export const TREE_SLOT = "tree";

export interface Journal {
  write(entry: JournalEntry): void;
  sync(): void;
}

/** A runner's command, such as `agent dev`, as part of a file's name. */
export function slotOf(command: string): string {
  return command.replace(/[\s/]/g, "-");
}

const fileName = (slot: string): string => `running-${slot}.json`;

/** One small write in place per step: it is whole even after kill -9, and far cheaper than a rename. */
export function openJournal(project: Project, slot: string): Journal {
  let fd: number | undefined;
  return {
    write(entry) {
      // A routine may have deleted the folder.
      if (fd === undefined || fstatSync(fd).nlink === 0) {
        if (fd !== undefined) closeSync(fd);
        fd = openSync(stateFile(project, fileName(slot)), constants.O_WRONLY | constants.O_CREAT);
      }
      writeSync(fd, `${JSON.stringify(entry)}\n`, 0);
    },
    sync() {
      if (fd !== undefined) fsyncSync(fd);
    },
  };
}

/** Only the first line counts: the rest is left from longer entries. */
export function readJournal(project: Project, slot: string): JournalEntry | undefined {
  return parseJson<JournalEntry>(readText(`${project.state}/${fileName(slot)}`)?.split("\n")[0] ?? "");
}

/** Every runner's last entry, the working tree's first. One that is not `live` and has a run was cut off in it. */
export function listRunners(project: Project): (JournalEntry & { live: boolean })[] {
  const others = listNames(project.state).flatMap((name) => /^running-(.+)\.json$/s.exec(name)?.[1] ?? []);
  return [...new Set([TREE_SLOT, ...others])].flatMap((slot) => {
    const entry = readJournal(project, slot);
    return entry ? { ...entry, live: isAlive(entry.pid) && (slot !== TREE_SLOT || isLocked(project.dir)) } : [];
  });
}
