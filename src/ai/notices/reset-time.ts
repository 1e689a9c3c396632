import { DAY, HOUR, MINUTE, SECOND } from "../../os/clock.ts";
import { readMoment } from "./calendar.ts";
import { anyOf, atStart } from "./wording.ts";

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

const UNITS: [name: RegExp, ms: number][] = [
  [/^(?:ms|msecs?|milliseconds?)$/, 1],
  [/^(?:s|secs?|seconds?)$/, SECOND],
  [/^(?:m|mins?|minutes?)$/, MINUTE],
  [/^(?:h|hrs?|hours?)$/, HOUR],
  [/^(?:d|days?)$/, DAY],
  [/^(?:w|wks?|weeks?)$/, 7 * DAY],
];
const NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve".split(" ");
const AMOUNTS = new Map<string, number>([
  ...NUMBER_WORDS.map((word, index): [string, number] => [word, index + 1]),
  ...Object.entries({ fifteen: 15, twenty: 20, thirty: 30, "forty-five": 45, sixty: 60, ninety: 90 }),
  ...Object.entries({ "half an": 0.5, "half a": 0.5, "a few": 3, an: 1, a: 1 }),
]);
const TERM = new RegExp(
  `(?:,? and |,? )?(?:(\\d{1,9}(?:\\.\\d+)?) ?|(${[...AMOUNTS.keys()].join("|")}) )([a-z]+)(?:\\(s\\))?( and a half)?`,
  "gy",
);

/** The length in ms of the duration that `text` opens with: "2h0m5s", "3 hours and 2 minutes", "1:30:00", "PT5M". */
function readDuration(text: string): number | undefined {
  const terms = text
    .toLowerCase()
    .replace(/(\d),(\d{3})\b/g, "$1$2")
    .replace(/^(\d+):(\d\d):(\d\d)\b/, "$1h$2m$3s")
    .replace(/^p(\d+d)?t(?=\d)/, "$1");
  let total: number | undefined;
  for (const [, digits, word = "", unit = "", half] of terms.matchAll(TERM)) {
    const ms = UNITS.find(([name]) => name.test(unit))?.[1];
    if (ms === undefined) break;
    total = (total ?? 0) + Math.round(((AMOUNTS.get(word) ?? Number(digits)) + (half ? 0.5 : 0)) * ms);
  }
  return total;
}
