import { existsSync, mkdirSync } from "node:fs";
import { MINUTE } from "../os/clock.ts";
import { inFolderOf, listNames, readJson, readTail, statOf, writeAtomic } from "../os/files.ts";
import { cut } from "../os/text.ts";
import { localTime } from "../os/time-text.ts";
import { errorCode } from "../os/user-error.ts";
import { type Project, stateFile } from "./layout.ts";

/** A run's id is `<chain>-<seq>`, unless its message states another. */
export interface Identity {
  id: string;
  chain: string;
  seq: number;
}

/** Splits an id of decree's own form, `D0001-0930-name-2`. */
export function parseId(id: string): Identity | undefined {
  const [, chain, seq] = /^(D\d{4,}-\d{4}-.+)-(\d{1,9})$/s.exec(id) ?? [];
  return chain === undefined ? undefined : { id, chain, seq: Number(seq) };
}

/** Task ids are the same whatever their letter case and leading zeros. */
export function plainTaskId(id: string): string {
  return id.toLowerCase().replace(/(?<!\d)0+(?=\d)/g, "");
}

export function sameTask(id: string | undefined, word: string): boolean {
  return id !== undefined && plainTaskId(id) === plainTaskId(word);
}

/** Makes a run's folder, which is what reserves its id. False if the id is taken. */
export function reserveId(project: Project, id: string): boolean {
  const dir = `${project.runs}/${id}`;
  try {
    inFolderOf(dir, () => mkdirSync(dir));
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** Gives out the first id of a new chain, with its run folder made. */
export type NewChain = (name: string, now: number) => Identity;

export function chainNamer(project: Project): NewChain {
  let stamp: Stamp | undefined;
  let minute = Number.NaN;
  /** How often each name has been used this minute. */
  const uses = new Map<string, number>();
  return (name, now) => {
    if (!stamp || minute !== Math.floor(now / MINUTE)) {
      stamp = stampAt(project, now, stamp ?? newestRunStamp(project));
      minute = Math.floor(now / MINUTE);
      uses.clear();
    }
    const base = `D${String(stamp.day).padStart(4, "0")}-${stamp.time}-${fitName(name)}`;
    for (let use = (uses.get(base) ?? 0) + 1; ; use++) {
      const chain = use === 1 ? base : `${base}_${use}`;
      if (existsSync(`${project.inbox}/${chain}-0.md`) || !reserveId(project, `${chain}-0`)) continue;
      uses.set(base, use);
      return { id: `${chain}-0`, chain, seq: 0 };
    }
  };
}

/** Short enough that every file name made from an id fits in 255 bytes. */
function fitName(name: string): string {
  const plain = name.replace(/[/\p{Cc}]/gu, "-");
  return cut(plain, Buffer.byteLength(plain) === plain.length ? 150 : 40) || "message";
}

interface Stamp {
  day: number;
  /** `HHmm` and `YYYY-MM-DD`, local. */
  time: string;
  date: string;
}

/** The stamp is saved too, so that other processes follow it and pruning never turns the counter back. */
function stampAt(project: Project, now: number, known: Stamp | undefined): Stamp {
  const [date = "", clock = ""] = localTime(now).split("T");
  const time = clock.slice(0, 5).replace(":", "");
  const dayAfter = (last?: Stamp): number => (last ? last.day + Number(time < last.time || date !== last.date) : 1);
  const path = stateFile(project, "day.json");
  const saved = readJson<Stamp>(path);
  const newest = saved && (!known || saved.day * 1e4 + +saved.time >= known.day * 1e4 + +known.time) ? saved : known;
  const stamp = { day: dayAfter(newest), time, date };
  writeAtomic(path, JSON.stringify(stamp));
  return stamp;
}

function newestRunStamp(project: Project): Stamp | undefined {
  let newest = "";
  for (const name of listNames(project.runs)) if (name > newest && /^D\d{4}-\d{4}-/.test(name)) newest = name;
  if (newest === "") return undefined;
  const dir = `${project.runs}/${newest}`;
  // A copy of a project has new file times, so the log's own date comes first.
  const logged = /\[decree\] start (\d{4}-\d\d-\d\d)/.exec(readTail(`${dir}/routine.log`, 4096))?.[1];
  const date = logged ?? localTime(statOf(dir)?.mtimeMs ?? 0).slice(0, 10);
  return { day: Number(newest.slice(1, 5)), time: newest.slice(6, 10), date };
}
