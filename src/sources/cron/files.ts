import { cut, nearestWord } from "../../os/text.ts";
import { MINUTE } from "../../os/time.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { listMarkdown, type Project, shown, stemOf } from "../../project/layout.ts";
import {
  fieldError,
  fieldSwitch,
  fieldText,
  type Message,
  misspeltField,
  readMessage,
} from "../../project/messages/message.ts";
import { readRunMessage, runFolder, sortRunIds } from "../../runs/folders.ts";
import { readRunRecord } from "../../runs/record.ts";
import { startInLog } from "../../runs/rust-decree.ts";

export interface CronJob {
  /** The file's name, with its `.md`. */
  name: string;
  message: Message;
  schedule: Schedule;
  catchUp: boolean;
  /** A job that is turned off has no due time. */
  enabled: boolean;
  problem?: undefined;
}

/** A job, or a file that cannot fire. That has a message if its front matter could be read. */
export type CronFile = CronJob | { name: string; message?: Message; problem: Problem };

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
  // The fields may be meant for the routine alone, so a value that decree cannot use only warns.
  const [enabled = true, draft = false] = ["enabled", "draft"].map((key) => {
    const { value, problem } = orProblem(() => fieldSwitch(message, key));
    if (problem) message.warnings.push({ ...problem, next: "Correct it. Until then, the job stays on." });
    return value;
  });
  if (!enabled || draft) return { name, message, schedule: () => undefined, catchUp: false, enabled: false };
  const lookalike = message.fields.entries().find(([key]) => /^(disabled?|enable)$/i.test(key));
  if (lookalike) {
    const [key, { line }] = lookalike;
    const next = "To turn the job off, write `enabled: false`.";
    message.warnings.push({ file: message.file, line, cause: `only the routine sees the field "${key}"`, next });
  }
  refuseMisspeltFields(message);
  const schedule = readSchedule(message);
  if (schedule(now - MINUTE) === undefined) {
    const cause = `the schedule "${fieldText(message, "cron")}" never fires: no such date lies ahead`;
    throw fieldError(message, "cron", cause, "Correct its day, month or year, or remove the file.");
  }
  return { name, message, schedule, enabled, catchUp: fieldSwitch(message, "catch_up") ?? true };
}

/** Refuses a near miss of `timezone` or `catch_up`. Ignored, it would make the job fire at the wrong hour. */
function refuseMisspeltFields(message: Message): void {
  for (const key of message.fields.keys()) {
    const meant = key.toLowerCase() === "tz" ? "timezone" : nearestWord(key, ["timezone", "catch_up"], 2);
    if (meant && !message.fields.has(meant)) {
      throw fieldError(message, key, misspeltField(key, meant), `Correct it, or set ${meant} too.`);
    }
  }
}

/** The job whose next time comes first. */
export function nextCronJob(files: CronFile[], now: number = Date.now()): { name: string; at: number } | undefined {
  const times = files.flatMap((file) => {
    const at = file.problem ? undefined : file.schedule(now);
    return at === undefined ? [] : { name: file.name, at };
  });
  return times.sort((a, b) => a.at - b.at)[0];
}

/** The first due time after `after`, or undefined if none is left. */
type Schedule = (after: number) => number | undefined;

const EXAMPLE = 'Write minute, hour, day, month and weekday in quotes, such as cron: "0 9 * * 1-5".';

/** Loaded on demand, so that a project with no cron files does not pay for it. */
const croner = (): typeof import("croner") => require("croner");

/** Reads a cron file's `cron:` and `timezone:`, or throws an error that names the line. */
export function readSchedule(message: Message): Schedule {
  const text = fieldText(message, "cron");
  if (text === undefined) throw fieldError(message, "cron", "there is no schedule in a `cron:` field", EXAMPLE);
  const timezone = readTimezone(message);
  const meant = fiveFieldsOf(text);
  if (meant) {
    const cause = `the schedule "${cut(text, 60)}" ends with a year, as AWS writes it; here six fields start with seconds`;
    throw fieldError(message, "cron", cause, `Write it with five fields: cron: "${cut(meant, 100)}"`);
  }
  try {
    const cron = new (croner().Cron)(toPattern(text), { timezone, sloppyRanges: true });
    let last: { after: number; next?: number } | undefined;
    // An idle daemon asks the same question at every look, and the answer is costly in a named zone.
    return (after) => {
      if (last?.after !== after) last = { after, next: cron.nextRun(new Date(after))?.getTime() };
      return last.next;
    };
  } catch (error) {
    const why = cut((error as Error).message.replace(/^CronPattern: /, "").replace(/\.$/, ""), 200);
    throw fieldError(message, "cron", `invalid schedule "${cut(text, 60)}": ${why}`, EXAMPLE);
  }
}

const WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/** The standard form of a schedule in AWS's: a `?` for its day or weekday, a year last, and Sunday as day 1. */
function fiveFieldsOf(text: string): string | undefined {
  const fields = text.replace(/^cron\((.*)\)$/i, "$1").split(/\s+/);
  const [minute, hour, day, month, weekday = "", year = ""] = fields;
  if (fields.length !== 6 || (day !== "?" && weekday !== "?" && !/^\d{4}/.test(year))) return undefined;
  const named = weekday.replace(/(?<![/#\d])[1-7](?![\dL])/g, (number) => WEEKDAYS[Number(number) - 1] ?? number);
  return [minute, hour, day, month, named].join(" ").replaceAll("?", "*");
}

/** A valid schedule in words, so that a slip shows before the night does. */
export function describeSchedule(text: string): string {
  const cronstrue = require("cronstrue") as typeof import("cronstrue").default;
  const pattern = toPattern(text).toLowerCase();
  return cronstrue
    .toString(pattern, { use24HourTimeFormat: true, throwExceptionOnParseError: false })
    .replace(/^An error .*/, text);
}

function toPattern(text: string): string {
  if (text.length > 1000) throw new Error("it is over 1,000 characters long");
  // croner would take a date and time for a job that runs once.
  if (text.includes(":")) throw new Error("a schedule has no colon");
  if (/^@(hourly|daily|midnight|weekly|monthly|yearly|annually)$/i.test(text)) return text;
  if (text.startsWith("@")) throw new Error("the names are @hourly, @daily, @weekly, @monthly and @yearly");
  const fields = text.replaceAll("?", "*").split(/\s+/);
  if (fields.length < 5 || fields.length > 7) throw new Error(`it needs five fields, and has ${fields.length}`);
  // A job fires at most once a minute: at the first of its seconds.
  if (fields.length > 5) {
    const { second } = new (croner().CronPattern)(fields.join(" "), undefined, { sloppyRanges: true });
    fields[0] = String(second.indexOf(1));
  }
  return fields.join(" ");
}

function readTimezone(message: Message): string | undefined {
  const timeZone = fieldText(message, "timezone");
  try {
    return timeZone && new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
  } catch {
    const cause = `unknown time zone "${cut(timeZone ?? "", 60)}"`;
    throw fieldError(message, "timezone", cause, "Use a name such as Europe/Berlin, America/New_York or UTC.");
  }
}

export function triggerOf(cronFile: string): string {
  return `cron:${stemOf(cronFile)}`;
}

/** When a cron file's latest run among `runIds` started. */
export function lastRunOf(project: Project, cronFile: string, runIds: string[]): number | undefined {
  const candidates = sortRunIds(runIds.filter((id) => couldBeIdOf(cronFile, id)));
  const id = candidates.findLast((each) => isRunOf(project, cronFile, each));
  const dir = id && runFolder(project, id);
  return dir ? Date.parse(readRunRecord(dir)?.start ?? "") || startInLog(dir) : undefined;
}

const SHORTEST_CUT = 40;

/** Whether a run id has a cron file's name in it. The name may be cut if it is long, and numbered if it was taken. */
export function couldBeIdOf(cronFile: string, id: string): boolean {
  const stem = stemOf(cronFile);
  if (!id.includes(stem.slice(0, SHORTEST_CUT))) return false;
  const name = nameIn(id);
  const bare = name.replace(/_\d+$/, "");
  return name === stem || bare === stem || (bare.length >= SHORTEST_CUT && stem.startsWith(bare));
}

function nameIn(id: string): string {
  return /^D\d+-\d{4}-(.+)-0$/s.exec(id)?.[1] ?? "";
}

function isRunOf(project: Project, cronFile: string, id: string): boolean {
  const recorded = readRunRecord(runFolder(project, id))?.trigger;
  if (recorded) return recorded === triggerOf(cronFile);
  const message = readRunMessage(project, id);
  if (!message || message.fields.has("migration")) return false;
  // The Rust decree 0.3 stored no trigger, so there the name decides.
  return (fieldText(message, "trigger") ?? `cron:${nameIn(id)}`) === triggerOf(cronFile);
}
