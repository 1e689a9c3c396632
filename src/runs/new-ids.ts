import { existsSync } from "node:fs";
import { listNames, readJson, statOf, writeIfChanged } from "../os/files.ts";
import { cut } from "../os/text.ts";
import { localDate, localTime, MINUTE } from "../os/time.ts";
import type { Project } from "../project/layout.ts";
import type { Identity } from "../project/queue/inbox.ts";
import { HISTORY } from "./folders.ts";
import { startInLog } from "./rust-decree.ts";

/**
 * Whether no run or queued message has the id. The caller holds the queue's lock until it has made the run's folder.
 */
export function isFreeId(project: Project, id: string): boolean {
  return !existsSync(`${project.runs}/${id}`) && !existsSync(`${project.inbox}/${id}.md`);
}

/** Gives out the first id of a new chain. */
export type NewChain = (name: string, now: number) => Identity;

export function chainNamer(project: Project): NewChain {
  let stamp: Stamp | undefined;
  let minute = Number.NaN;
  /** How often each name has been used this minute. */
  const uses = new Map<string, number>();
  return (name, now) => {
    if (!stamp || minute !== Math.floor(now / MINUTE)) {
      stamp = stampAt(project, now, stamp);
      minute = Math.floor(now / MINUTE);
      uses.clear();
    }
    const base = `D${String(stamp.day).padStart(4, "0")}-${stamp.time}-${fitName(name)}`;
    for (let use = (uses.get(base) ?? 0) + 1; ; use++) {
      const chain = use === 1 ? base : `${base}_${use}`;
      if (!isFreeId(project, `${chain}-0`)) continue;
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

/** The day counter and the time with which a run's id starts. */
interface Stamp {
  day: number;
  /** `HHmm` and `YYYY-MM-DD`, local. */
  time: string;
  date: string;
}

/**
 * `previous` is this process's last stamp. Each is saved too, so that other processes follow it and pruning never turns
 * the counter back.
 */
function stampAt(project: Project, now: number, previous: Stamp | undefined): Stamp {
  const [date = "", clock = ""] = localTime(now).split("T");
  const time = clock.slice(0, 5).replace(":", "");
  const path = `${project.state}/day.json`;
  const saved = readJson<Stamp>(path);
  const known = previous ?? (saved && !hasUnnotedRuns(project) ? saved : newestRunStamp(project));
  const last = saved && (!known || rank(saved) >= rank(known)) ? saved : known;
  const stamp = { day: last ? last.day + Number(time < last.time || date !== last.date) : 1, time, date };
  writeIfChanged(path, JSON.stringify(stamp));
  return stamp;
}

const rank = ({ day, time }: Stamp): number => day * 10_000 + Number(time);

/** Whether `runs/` has changed since decree last noted a run's start, as when runs are copied in. */
function hasUnnotedRuns({ runs, state }: Project): boolean {
  return (statOf(runs)?.ctimeMs ?? 0) > (statOf(`${state}/${HISTORY}`)?.mtimeMs ?? 0);
}

function newestRunStamp(project: Project): Stamp | undefined {
  let newest = "";
  for (const name of listNames(project.runs)) if (name > newest && /^D\d{4}-\d{4}-/.test(name)) newest = name;
  if (newest === "") return undefined;
  const dir = `${project.runs}/${newest}`;
  const date = localDate(startInLog(dir) ?? statOf(dir)?.mtimeMs ?? 0);
  return { day: Number(newest.slice(1, 5)), time: newest.slice(6, 10), date };
}
