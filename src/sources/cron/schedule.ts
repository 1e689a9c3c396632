import { Cron, CronPattern } from "croner";
import { cut } from "../../os/text.ts";
import { fieldError, fieldText, type Message } from "../../project/messages/message.ts";

/** The first due time after `after`, or undefined if none is left. */
export type Schedule = (after: number) => number | undefined;

const EXAMPLE = 'Write minute, hour, day, month and weekday in quotes, such as cron: "0 9 * * 1-5".';

/** Reads a cron file's `cron:` and `timezone:`, or throws an error that names the line. */
export function readSchedule(message: Message): Schedule {
  const text = fieldText(message, "cron");
  if (text === undefined) throw fieldError(message, "cron", "there is no schedule in a `cron:` field", EXAMPLE);
  const timezone = readTimezone(message);
  try {
    const cron = new Cron(toPattern(text), { timezone, sloppyRanges: true });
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
    fields[0] = String(new CronPattern(fields.join(" "), undefined, { sloppyRanges: true }).second.indexOf(1));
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
