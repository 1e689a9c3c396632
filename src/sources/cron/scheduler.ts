import { mkdirSync, rmSync } from "node:fs";
import { fingerprint, moveFile, readJson, removeFile, syncPath, writeAtomic } from "../../os/files.ts";
import { DAY, MINUTE } from "../../os/time.ts";
import { orProblem } from "../../os/user-error.ts";
import { settlesAt } from "../../os/watch.ts";
import { listMarkdown, type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { fieldText, formatMessage, messageIfReadable, withFields } from "../../project/messages/message.ts";
import type { Identity } from "../../project/queue/inbox.ts";
import type { Emit } from "../../runner/events.ts";
import { listRunIds, runFolder } from "../../runs/folders.ts";
import type { NewChain } from "../../runs/new-ids.ts";
import { type CronFile, type CronJob, couldBeIdOf, lastRunOf, readCronFile, triggerOf } from "./files.ts";

/** How far one cron file has been dealt with. */
interface Mark {
  /** The `cron:` and `timezone:` that this is about. */
  schedule: string;
  /** Every due time up to and including this one has been fired or dropped. */
  through: number;
  /** What `through` was before the clock was set far back. It holds again if the clock returns. */
  reached?: number;
  /** The id of its last firing. */
  id?: string;
}

export interface CronOutlook {
  next?: { name: string; at: number };
  /** When there is next something to do, if no file changes. Infinity for never. */
  wakeAt: number;
}

/** Each call of `fireDue` reads `cron/` again, and queues a message for each job that is due. */
export function openScheduler(project: Project, newChain: NewChain, emit: Emit): { fireDue(now: number): CronOutlook } {
  const [marksFile, stage] = [`${project.state}/cron.json`, `${project.state}/cron-staged`];
  const stored = Object.entries(readJson<Record<string, Mark>>(marksFile) ?? {});
  let marks = new Map(stored.filter(([, mark]) => Number.isFinite(mark?.through)));
  const known = new Map<string, { seenAs: string; file: CronFile }>();

  const read = (name: string, now: number): CronFile => {
    const path = `${project.cron}/${name}`;
    const seenAs = orProblem(() => fingerprint(path)).value ?? "";
    const cached = known.get(name);
    if (cached?.seenAs === seenAs) return cached.file;
    const file = readCronFile(project, name, now);
    known.set(name, { seenAs, file });
    const problems = file.problem ? [file.problem] : file.message.warnings;
    // Warn only once if a file is saved again with the same fault.
    if (!file.problem || !Bun.deepEquals(file.problem, cached?.file.problem)) {
      for (const problem of problems) emit({ type: "warning", problem });
    }
    return file;
  };

  /** Saves a mark, or removes it. The disk is written first, so that if it is full the job stays due. */
  const setMark = (name: string, mark: Mark | undefined): void => {
    const changed = new Map(marks);
    if (mark) changed.set(name, mark);
    else changed.delete(name);
    writeAtomic(marksFile, JSON.stringify(Object.fromEntries(changed)), { sync: true });
    marks = changed;
  };

  /** Stages the message, saves a mark with its id, then queues it, so that a kill neither loses nor repeats it. */
  const fire = (job: CronJob, mark: Mark, now: number): void => {
    const id = writeFiring(project, job, () => newChain(stemOf(job.name), now), stage);
    setMark(job.name, { ...mark, through: now, id });
    queueStaged(project, stage, marks);
    emit({ type: "cron_fired", file: job.name, id });
  };

  /** Deals with every time of one job up to `now`, and returns the next. */
  const advance = (job: CronJob, now: number): number | undefined => {
    const mark = markFor(project, job, marks.get(job.name), now);
    if (mark !== marks.get(job.name)) setMark(job.name, mark);
    const due = job.schedule(mark.through);
    if (due === undefined || due > now) return due;
    const isLate = (job.schedule(Math.max(mark.through, now - MINUTE)) ?? Number.POSITIVE_INFINITY) > now;
    const passOver = (why: string): void => {
      setMark(job.name, { ...mark, through: now });
      emit({ type: "note", text: `cron skipped: ${job.name}: ${why}` });
    };
    if (isLate && !job.catchUp) passOver("its time was missed, and catch_up is false");
    else if (isQueued(project, job)) passOver("its last message is still queued");
    else fire(job, mark, now);
    return job.schedule(now);
  };

  return {
    fireDue(now) {
      const names = listMarkdown(project.cron);
      queueStaged(project, stage, marks);
      const outlook: CronOutlook = { wakeAt: Number.POSITIVE_INFINITY };
      for (const name of names) {
        const readableAt = settlesAt(`${project.cron}/${name}`, now);
        const file = readableAt === undefined ? read(name, now) : undefined;
        const at = file && !file.problem ? advance(file, now) : undefined;
        if (at !== undefined && (!outlook.next || at < outlook.next.at)) outlook.next = { name, at };
        outlook.wakeAt = Math.min(outlook.wakeAt, at ?? readableAt ?? outlook.wakeAt);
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

/** Gives a firing its id, which it returns, and writes its message into `folder`. */
export function writeFiring(project: Project, job: CronJob, identify: () => Identity, folder: string): string {
  return withQueueLock(project, () => {
    const { id, chain } = identify();
    mkdirSync(runFolder(project, id), { recursive: true });
    const identity = { id, chain, seq: "0", trigger: triggerOf(job.name), migration: undefined };
    const text = formatMessage(withFields(job.message, { ...identity, cron: undefined }));
    writeAtomic(`${folder}/${id}.md`, text, { sync: true });
    return id;
  });
}

/** The stored mark, or a new one if the job is new, its schedule was edited, or the clock was put right. */
function markFor(project: Project, job: CronJob, mark: Mark | undefined, now: number): Mark {
  // The times that pass while a job is off are not caught up with.
  const schedule = job.enabled ? `${fieldText(job.message, "cron")} ${fieldText(job.message, "timezone") ?? ""}` : "";
  const beforeThisMinute = now - (now % MINUTE) - 1;
  if (!mark) {
    // The marks may have been deleted, or the Rust decree may have fired it a moment ago.
    const lastRun = Math.min(now, lastRunOf(project, job.name, listRunIds(project)) ?? 0);
    return { schedule, through: Math.max(beforeThisMinute, lastRun) };
  }
  // A clock set back by under a day is waited out, so that nothing fires twice. Longer would silence the job.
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

/** A staged message goes to the inbox if a mark names it. Any other is dropped, since its time is still due. */
function queueStaged(project: Project, stage: string, marks: Map<string, Mark>): void {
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
