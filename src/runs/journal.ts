import * as fs from "node:fs";
import { basename } from "node:path";
import {
  ifExists,
  inFolderOf,
  KIB,
  listNames,
  moveFile,
  parseJson,
  readBytes,
  readText,
  removeFile,
  syncFile,
} from "../os/files.ts";
import { isLocked, waitForLock } from "../os/lock.ts";
import { localDate } from "../os/time.ts";
import { errorCode, orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Entry, Happening } from "./entries.ts";
import { type RunState, stateOf, withEntry } from "./state.ts";

/**
 * An unfinished run's list of what has happened, one JSON entry a line. Its runner holds a lock on it, and the run's
 * own `decree` commands append to it too.
 */
export interface Journal extends Disposable {
  readonly path: string;
  /** As of the last `append` or `refresh`. */
  readonly state: RunState;
  /** Adds entries with one write, so that a kill leaves all of them or none. */
  append(...happenings: (Happening & { at?: number })[]): void;
  /** Reads what other processes have added. */
  refresh(): void;
  /** Hears of each entry from now on, whoever wrote it. */
  listener?: (entry: Entry) => void;
  sync(): void;
}

export const journalFile = (project: Project, id: string): string => `${project.state}/journals/${id}.jsonl`;

/** Opens a run's journal, a new one if it has none, and holds its lock until it is closed. */
export function takeJournal(project: Project, id: string, now: () => number = Date.now): Journal {
  const path = journalFile(project, id);
  const fd = inFolderOf(path, () => fs.openSync(path, "a+", 0o600));
  waitForLock(fd, path);
  return journalOn(fd, path, now);
}

/** The journal of the run that this process is part of. Undefined outside a run, and once the run is over. */
export function joinJournal(path: string | undefined = process.env.DECREE_JOURNAL): Journal | undefined {
  const fd = path ? ifExists(() => fs.openSync(path, fs.constants.O_RDWR | fs.constants.O_APPEND)) : undefined;
  return path && fd !== undefined ? journalOn(fd, path, Date.now) : undefined;
}

/** How a run stands, and whether a live runner has it. */
export interface UnfinishedRun extends RunState {
  live: boolean;
}

export function readUnfinished(project: Project, id: string): UnfinishedRun | undefined {
  const path = journalFile(project, id);
  if (!fs.existsSync(path)) return undefined;
  // The lock first: a runner that lets go has written its last entry by then.
  const live = isLocked(path);
  const state = stateOf(parseEntries(readText(path) ?? ""));
  return state && { ...state, live };
}

export function listJournalIds(project: Project): string[] {
  return listNames(`${project.state}/journals`).flatMap((name) => /^(.+)\.jsonl$/s.exec(name)?.[1] ?? []);
}

/** Oldest first. */
export function listUnfinished(project: Project): UnfinishedRun[] {
  const runs = listJournalIds(project).flatMap((id) => readUnfinished(project, id) ?? []);
  return runs.sort((a, b) => a.startedAt - b.startedAt);
}

/**
 * Puts away the journal of a run that is over, until a later day. Deleting one after each run would slow every new file
 * on some file systems, which pass over the inodes that were just freed.
 */
export function retireJournal(project: Project, { path }: Journal): void {
  const retired = `${project.state}/finished/${localDate(Date.now())}/${basename(path)}`;
  if (orProblem(() => moveFile(path, retired)).problem) removeFile(path);
}

const reserveFile = (journalPath: string): string => journalPath.replace(/[^/]*$/, "reserve");

/** Deletes old journals, and sets room aside: without it, a routine that passes and fills the disk would run again. */
export function tidyJournals(project: Project): void {
  for (const day of listNames(`${project.state}/finished`).filter((name) => name !== localDate(Date.now()))) {
    fs.rmSync(`${project.state}/finished/${day}`, { recursive: true, force: true });
  }
  const path = reserveFile(journalFile(project, ""));
  if (!fs.existsSync(path)) orProblem(() => inFolderOf(path, () => fs.writeFileSync(path, Buffer.alloc(32 * KIB, 1))));
}

const buffer = Buffer.allocUnsafe(64 * KIB);

function journalOn(fd: number, path: string, now: () => number): Journal {
  const opening: Entry[] = [];
  let state: RunState | undefined;
  let offset = 0;
  const readNews = (): Buffer => {
    const length = fs.readSync(fd, buffer, 0, buffer.length, offset);
    const bytes =
      length < buffer.length ? buffer.subarray(0, length) : readBytes(fd, offset, fs.fstatSync(fd).size - offset);
    const whole = bytes.subarray(0, bytes.lastIndexOf(10) + 1);
    offset += whole.length;
    return whole;
  };
  const take = (news: Entry[]): void => {
    for (const entry of news) {
      state = state ? withEntry(state, entry) : stateOf([...opening, entry]);
      if (!state) opening.push(entry);
      journal.listener?.(entry);
    }
  };
  const journal: Journal = {
    path,
    get state() {
      if (!state) throw new Error(`${path} holds no run`);
      return state;
    },
    append(...happenings) {
      const added = happenings.map((each) => ({ at: now(), ...each }));
      // The first line break parts these entries from one that a full disk has torn.
      const bytes = Buffer.from(`\n${added.map((each) => JSON.stringify(each)).join("\n")}\n`);
      try {
        fs.writeFileSync(fd, bytes);
      } catch (error) {
        if (!["ENOSPC", "EDQUOT"].includes(errorCode(error) ?? "")) throw error;
        removeFile(reserveFile(path));
        fs.writeFileSync(fd, bytes);
      }
      const news = readNews();
      take(news.length === bytes.length ? added : parseEntries(news.toString()));
    },
    refresh: () => take(parseEntries(readNews().toString())),
    sync: () => syncFile(fd),
    [Symbol.dispose]: () => fs.closeSync(fd),
  };
  journal.refresh();
  return journal;
}

function parseEntries(text: string): Entry[] {
  return text.split("\n").flatMap((line) => (line && parseJson<Entry>(line)) || []);
}
