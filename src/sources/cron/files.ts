import { MINUTE } from "../../os/clock.ts";
import { nearestWord } from "../../os/text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { listMarkdown, type Project, shown } from "../../project/layout.ts";
import {
  fieldError,
  fieldSwitch,
  fieldText,
  type Message,
  misspeltField,
  readMessage,
} from "../../project/messages/message.ts";
import type { Schedule } from "./schedule.ts";

export interface CronJob {
  /** The file's name, with its `.md`. */
  name: string;
  message: Message;
  schedule: Schedule;
  catchUp: boolean;
  problem?: undefined;
}

/** A file that cannot fire. It has a message if its front matter could be read. */
interface BadCronFile {
  name: string;
  message?: Message;
  problem: Problem;
}

export type CronFile = CronJob | BadCronFile;

/** Every file in `cron/`, in name order, each with its schedule or its problem. */
export function listCronFiles(project: Project, now: number = Date.now()): CronFile[] {
  return listMarkdown(project.cron).map((name) => readCronFile(project, name, now));
}

export function readCronFile(project: Project, name: string, now: number): CronFile {
  const path = `${project.cron}/${name}`;
  const { value: message, problem } = orProblem(() => readMessage(project, path));
  if (problem) return { name, problem: { ...problem, file: shown(project, path) } };
  const job = orProblem(() => toJob(name, message, now));
  // Front matter that is never closed is the real cause of a missing `cron:`.
  return job.value ?? { name, message, problem: (message.fields.size === 0 && message.warnings[0]) || job.problem };
}

function toJob(name: string, message: Message, now: number): CronJob {
  // On demand, so that a project with no cron files never loads croner.
  const { readSchedule } = require("./schedule.ts") as typeof import("./schedule.ts");
  refuseMisspeltFields(message);
  const schedule = readSchedule(message);
  if (schedule(now - MINUTE) === undefined) {
    const cause = `the schedule "${fieldText(message, "cron")}" never fires: no such date lies ahead`;
    throw fieldError(message, "cron", cause, "Correct its day, month or year, or remove the file.");
  }
  return { name, message, schedule, catchUp: fieldSwitch(message, "catch_up") ?? true };
}

/** Any other field is passed to the routine, so the job would fire at the wrong hour without a word. */
function refuseMisspeltFields(message: Message): void {
  for (const key of message.fields.keys()) {
    const meant = key.toLowerCase() === "tz" ? "timezone" : nearestWord(key, ["timezone", "catch_up"], 2);
    if (meant && !message.fields.has(meant)) {
      throw fieldError(message, key, misspeltField(key, meant), `Correct it, or set ${meant} too.`);
    }
  }
}

export interface NextCronJob {
  name: string;
  at: number;
}

/** The job whose next time comes first. */
export function nextCronJob(files: CronFile[], now: number = Date.now()): NextCronJob | undefined {
  const times = files.flatMap((file) => {
    const at = file.problem ? undefined : file.schedule(now);
    return at === undefined ? [] : { name: file.name, at };
  });
  return times.sort((a, b) => a.at - b.at)[0];
}
