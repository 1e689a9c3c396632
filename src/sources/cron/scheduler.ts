import { existsSync, rmSync } from "node:fs";
import { DAY, MINUTE } from "../../os/clock.ts";
import { fingerprint, readJson } from "../../os/files.ts";
import { orProblem } from "../../os/user-error.ts";
import { settlesAt } from "../../os/watch.ts";
import { moveFile, removeFile, syncPath, writeAtomic } from "../../os/writes.ts";
import { listMarkdown, type Project, stemOf } from "../../project/layout.ts";
import { fieldText, formatMessage, messageIfReadable, withFields } from "../../project/messages/message.ts";
import type { Emit } from "../../runner/events.ts";
import { listRunIds, runFolder } from "../../runs/folders.ts";
import type { NewChain } from "../../runs/new-ids.ts";
import {
  type CronFile,
  type CronJob,
  couldBeIdOf,
  lastRunOf,
  type NextCronJob,
  readCronFile,
  triggerOf,
} from "./files.ts";

interface Scheduler {
  /** Reads `cron/` again and queues a message for each job that is due. */
  fireDue(now: number): CronOutlook;
}

export interface CronOutlook {
  next?: NextCronJob;
  /** When there is next something to do, if no file changes. Infinity for never. */
  wakeAt: number;
}

export function openScheduler(project: Project, newChain: NewChain, emit: Emit): Scheduler {
  let marks = loadMarks(project);
  const known = new Map<string, { print: string; file: CronFile }>();

  const read = (name: string, now: number): CronFile => {
    const path = `${project.cron}/${name}`;
    const print = orProblem(() => fingerprint(path)).value ?? "";
    const cached = known.get(name);
    if (cached?.print === print) return cached.file;
    const file = readCronFile(project, name, now);
    known.set(name, { print, file });
    const problems = file.problem ? [file.problem] : file.message.warnings;
    // Saving a file again with the same fault is no news.
    if (!file.problem || !Bun.deepEquals(file.problem, cached?.file.problem)) {
      for (const problem of problems) emit({ type: "warning", problem });
    }
    return file;
  };

  /** Memory changes only once the disk has, so that a full disk leaves the time due. */
  const setMark = (name: string, mark: Mark | undefined): void => {
    const changed = new Map(marks);
    if (mark) changed.set(name, mark);
    else changed.delete(name);
    saveMarks(project, changed);
    marks = changed;
  };

  const fire = (job: CronJob, mark: Mark, now: number): void => {
    const { id, chain } = newChain(stemOf(job.name), now);
    const identity = { id, chain, seq: "0", trigger: triggerOf(job.name), migration: undefined };
    stageFiring(project, id, formatMessage(withFields(job.message, { ...identity, cron: undefined })));
    setMark(job.name, { ...mark, through: now, id });
    queueStaged(project, marks);
    emit({ type: "cron_fired", file: job.name, id });
  };

  /** Deals with every time of one job up to `now`, and returns the next. */
  const advance = (job: CronJob, now: number): number | undefined => {
    const mark = markFor(project, job, marks.get(job.name), now);
    if (mark !== marks.get(job.name)) setMark(job.name, mark);
    const due = job.schedule(mark.through);
    if (due === undefined || due > now) return due;
    const isLate = (job.schedule(Math.max(mark.through, now - MINUTE)) ?? Number.POSITIVE_INFINITY) > now;
    const passedOver =
      (isLate && !job.catchUp && "its time was missed, and catch_up is false") ||
      (isQueued(project, job) && "its last message is still queued");
    if (passedOver) {
      setMark(job.name, { ...mark, through: now });
      emit({ type: "note", text: `cron skipped: ${job.name}: ${passedOver}` });
    } else {
      fire(job, mark, now);
    }
    return job.schedule(now);
  };

  return {
    fireDue(now) {
      const names = listMarkdown(project.cron);
      queueStaged(project, marks);
      const outlook: CronOutlook = { wakeAt: Number.POSITIVE_INFINITY };
      for (const name of names) {
        const unsettledUntil = settlesAt(`${project.cron}/${name}`, now);
        const file = unsettledUntil === undefined ? read(name, now) : undefined;
        const at = file && !file.problem ? advance(file, now) : undefined;
        if (at !== undefined && (!outlook.next || at < outlook.next.at)) outlook.next = { name, at };
        outlook.wakeAt = Math.min(outlook.wakeAt, at ?? unsettledUntil ?? outlook.wakeAt);
      }
      for (const name of known.keys()) if (!names.includes(name)) known.delete(name);
      // A file that comes back within the minute of its firing must find its mark.
      for (const [name, mark] of marks) {
        if (!names.includes(name) && mark.through < now - MINUTE) setMark(name, undefined);
      }
      return outlook;
    },
  };
}

/** The stored mark, or a new one if the job is new, its schedule was edited, or the clock was put right. */
function markFor(project: Project, job: CronJob, mark: Mark | undefined, now: number): Mark {
  const schedule = `${fieldText(job.message, "cron")} ${fieldText(job.message, "timezone") ?? ""}`;
  const beforeThisMinute = now - (now % MINUTE) - 1;
  if (!mark) {
    // The marks may have been deleted, or the Rust decree may have fired it a moment ago.
    const lastRun = Math.min(now, lastRunOf(project, job.name, listRunIds(project)) ?? 0);
    return { schedule, through: Math.max(beforeThisMinute, lastRun) };
  }
  // Waiting out a small step back fires nothing twice. Waiting out a wrong date would silence the job for as long.
  if (mark.through > now + DAY) return { schedule, through: now, reached: mark.through };
  if (mark.reached !== undefined && mark.reached <= now + DAY) {
    return { schedule, through: Math.max(mark.through, mark.reached) };
  }
  return mark.schedule === schedule ? mark : { ...mark, schedule, through: Math.max(mark.through, beforeThisMinute) };
}

function isQueued(project: Project, job: CronJob): boolean {
  return listMarkdown(project.inbox).some((name) => {
    if (!couldBeIdOf(job.name, stemOf(name))) return false;
    const message = messageIfReadable(project, `${project.inbox}/${name}`);
    return message !== undefined && fieldText(message, "trigger") === triggerOf(job.name);
  });
}

/** How far one cron file has been dealt with. */
export interface Mark {
  /** The `cron:` and `timezone:` that this is about. */
  schedule: string;
  /** Every due time up to and including this one has been fired or dropped. */
  through: number;
  /** What `through` was before the clock was set far back. It holds again if the clock returns. */
  reached?: number;
  /** The id of its last firing. */
  id?: string;
}

export type Marks = Map<string, Mark>;

const MARKS = "cron.json";
const STAGE = "cron-staged";

export function loadMarks(project: Project): Marks {
  const stored = Object.entries(readJson<Record<string, Mark>>(`${project.state}/${MARKS}`) ?? {});
  return new Map(stored.filter(([, mark]) => Number.isFinite(mark?.through)));
}

export function saveMarks(project: Project, marks: Marks): void {
  writeAtomic(`${project.state}/${MARKS}`, JSON.stringify(Object.fromEntries(marks)), { sync: true });
}

/** A firing takes three steps, so that a kill neither loses nor repeats it: stage it, save a mark with its id, queue it. */
export function stageFiring(project: Project, id: string, text: string): void {
  writeAtomic(`${project.state}/${STAGE}/${id}.md`, text, { sync: true });
}

/** A staged message goes to the inbox if a mark names it. Any other is dropped, since its time is still due. */
export function queueStaged(project: Project, marks: Marks): void {
  const stage = `${project.state}/${STAGE}`;
  // Asked at every look, and an error for a missing folder costs more than the rest of it.
  if (!existsSync(stage)) return;
  for (const name of listMarkdown(stage)) {
    const staged = `${stage}/${name}`;
    if (marks.values().some((mark) => mark.id === stemOf(name))) {
      moveFile(staged, `${project.inbox}/${name}`);
      syncPath(project.inbox);
    } else {
      rmSync(runFolder(project, stemOf(name)), { recursive: true, force: true });
      removeFile(staged);
    }
  }
}
