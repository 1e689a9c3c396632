import { listNames, readJson, readTail, statOf } from "../os/files.ts";
import { localDate, localTime } from "../os/time-text.ts";
import { writeIfChanged } from "../os/writes.ts";
import type { Project } from "./layout.ts";
import { HISTORY } from "./runs.ts";

/** The day counter and the time with which a run's id starts. */
export interface Stamp {
  day: number;
  /** `HHmm` and `YYYY-MM-DD`, local. */
  time: string;
  date: string;
}

/**
 * `previous` is this process's last stamp. Each is saved too, so that other processes follow it and pruning never turns
 * the counter back.
 */
export function stampAt(project: Project, now: number, previous: Stamp | undefined): Stamp {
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
  // A copy of a project has new file times, so the log's own date comes first.
  const logged = /\[decree\] start (\d{4}-\d\d-\d\d)/.exec(readTail(`${dir}/routine.log`, 4096))?.[1];
  const date = logged ?? localDate(statOf(dir)?.mtimeMs ?? 0);
  return { day: Number(newest.slice(1, 5)), time: newest.slice(6, 10), date };
}
