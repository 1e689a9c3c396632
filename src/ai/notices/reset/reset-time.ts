import { anyOf, atStart } from "../patterns.ts";
import { readMoment } from "./calendar.ts";
import { readDuration } from "./duration.ts";

const COMES_BACK = anyOf(
  /resets?|resetting|renews?|renewed|refresh(?:es|ed)?|replenish(?:es)?|refills?|restored|lifts?|lifted|unlocks?/,
  /try again|retry|available|access|until|till|wait|back|resumes?|continue|ends|expires|starts|begins|opens|reopens/,
);
/** What a reset time follows: a word, a field's name such as `resets_at`, or the bar in "limit reached|1798884000". */
const CUE = new RegExp(
  `\\b(?:${COMES_BACK.source})(?:[_-]?(?:at|time|date|timestamp|after))?\\b|(?:reached|limit) ?\\|`,
  "gi",
);
const FILLER_WORD = anyOf(
  /at|on|in|after|for|by|is|again|until|time|automatically|daily/,
  /about|around|approximately|approx|roughly|another|least|less than|under/,
);
const FILLER = atStart(`(?:[ :="'~≈<(]|(?:${FILLER_WORD.source})\\b\\.?)*`);
const EPOCH = /^(?:(\d{13})|(\d{10}(?:\.\d+)?))\b/;
/** A duration that comes before its cue, as in "2h remaining". */
const TIME_LEFT = /\b(\d[\w ,.]{1,40}?) (?:remaining|left|(?:until|till|before|to) (?:\w+ ){0,2}reset)/i;
/** A field whose value is a bare count of seconds, or of ms if its name says so. */
const DELAY_FIELD =
  /\b(?:retry[_ -]?(?:after|delay)|resets?[_-]?(?:in|after))[_-]?(ms|millis|seconds|secs?|s)?["']? ?[:=] ?["']?(\d{1,9}(?:\.\d+)?)(?![\d:/-])/i;

/** When a flattened notice says that the limit ends, in epoch ms. */
export function readResetTime(text: string, now: number, timeZone = Temporal.Now.timeZoneId()): number | undefined {
  const here = Temporal.Instant.fromEpochMilliseconds(Math.floor(now)).toZonedDateTimeISO(timeZone);
  for (const cue of text.matchAll(CUE)) {
    const start = cue.index + cue[0].length;
    const resetAt = readAfterCue(text.slice(start, start + 120), here);
    if (resetAt !== undefined) return resetAt;
  }
  const left = readDuration(TIME_LEFT.exec(text)?.[1] ?? "");
  if (left !== undefined) return now + left;
  const [, unit = "", amount] = DELAY_FIELD.exec(text) ?? [];
  return amount === undefined ? undefined : now + Math.round(Number(amount) * (/^m/i.test(unit) ? 1 : 1000));
}

function readAfterCue(text: string, here: Temporal.ZonedDateTime): number | undefined {
  const filler = FILLER.exec(text)?.[0] ?? "";
  const value = text.slice(filler.length);
  const [, ms, seconds] = EPOCH.exec(value) ?? [];
  if (ms ?? seconds) return ms ? Number(ms) : Math.round(Number(seconds) * 1000);

  // "02:30:00" is a length of time after "in", and otherwise a time of day.
  const moment = (): number | undefined => readMoment(value, here);
  const delay = (): number | undefined => {
    const length = readDuration(value);
    return length === undefined ? undefined : here.epochMilliseconds + length;
  };
  return /\bin\b/i.test(filler) || /^\d+h\d+[ms]/.test(value) ? (delay() ?? moment()) : (moment() ?? delay());
}
