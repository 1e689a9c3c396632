import { DAY, HOUR, MINUTE, SECOND } from "../../os/time.ts";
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

/** A time this recently past means today's, not tomorrow's: tools go on showing a reset for a while after it. */
const JUST_PASSED_MS = 30 * MINUTE;
/** Likewise, a date with no year that passed this recently is stale, not next year's. */
const STALE_DAYS = 90;

/** The instant meant by the date or time that `text` opens with. What it leaves out is taken from `here`. */
function readMoment(text: string, here: Temporal.ZonedDateTime): number | undefined {
  const stated = readCalendarWords(text, here);
  if (!(stated.time || stated.dates || stated.weekday || stated.daysAhead)) return undefined;
  // Temporal rejects a zone that it does not know. No reset is better than a guessed one.
  const there = unlessOutOfRange(() => here.withTimeZone(stated.zone ?? here));
  if (!there) return undefined;

  const instants = possibleDays(stated, there.toPlainDate())
    .flatMap((day) => instantsOn(day, stated, there.timeZoneId))
    .sort((a, b) => a - b);
  return instants.find((instant) => instant >= here.epochMilliseconds - JUST_PASSED_MS) ?? instants.at(-1);
}

function possibleDays(stated: Stated, today: Temporal.PlainDate): Temporal.PlainDate[] {
  const { dates, year, weekday, daysAhead, time } = stated;
  const after = (offsets: number[]): Temporal.PlainDate[] => offsets.map((days) => today.add({ days }));
  if (dates) {
    const inYear = (year: number): Temporal.PlainDate[] =>
      dates.flatMap(
        (date) => unlessOutOfRange(() => Temporal.PlainDate.from({ year, ...date }, { overflow: "reject" })) ?? [],
      );
    if (year) return inYear(year);
    return [today.year - 1, today.year, today.year + 1].flatMap(inYear).filter((day) => {
      const { days } = today.until(day);
      return days >= -STALE_DAYS && days <= 366 - STALE_DAYS;
    });
  }
  if (weekday) return after([-1, 0, 1, 2, 3, 4, 5, 6, 7]).filter((day) => day.dayOfWeek === weekday);
  const endOfToday = daysAhead === 0 && time?.hour === 0 && time.minute === 0;
  return after(daysAhead === undefined || endOfToday ? [-1, 0, 1] : [daysAhead]);
}

/** The instants of the stated time on one day. There are two on the night that the clocks go back. */
function instantsOn(day: Temporal.PlainDate, { time }: Stated, zone: string): number[] {
  const clock = unlessOutOfRange(() => Temporal.PlainTime.from(time ?? { hour: 0 }, { overflow: "reject" }));
  if (!clock) return [];
  return (["compatible", "later"] as const).map(
    (disambiguation) => day.toPlainDateTime(clock).toZonedDateTime(zone, { disambiguation }).epochMilliseconds,
  );
}

function unlessOutOfRange<T>(make: () => T): T | undefined {
  try {
    return make();
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** What a notice said about a moment. Anything may be left out. */
type Stated = {
  year?: number;
  /** More than one where the order is in doubt, as in 3/4/2027. */
  dates?: { month: number; day: number }[];
  weekday?: number;
  daysAhead?: number;
  time?: { hour: number; minute: number; second: number; millisecond: number };
  zone?: string;
};

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const WEEKDAYS = "mon tue wed thu fri sat sun".split(" ");
const MONTH = `(${MONTHS.join("|")})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])\\.?`;
const WEEKDAY = `(${WEEKDAYS.join("|")})(?:s|r|rs|nes|ur)?(?:day)?\\b\\.?`;
const DAY_OF_MONTH = "(\\d\\d?)(?:st|nd|rd|th)?(?![\\d:]| ?[ap]\\.?m\\b)";

/** A pattern for the start of the text, and what its groups state. The first that matches wins. */
type Piece = [RegExp, (...groups: string[]) => Stated];

const DATES: Piece[] = [
  // 2027-01-06, 6.1.2027, and 1/6/27 in either order
  [/^(\d{4})[-/.](\d\d?)[-/.](\d\d?)T?/i, (year, month, day) => ({ year: +year, dates: [date(month, day)] })],
  [/^(\d\d?)\.(\d\d?)\.(\d{4})/, (day, month, year) => ({ year: +year, dates: [date(month, day)] })],
  [
    /^(\d\d?)[/-](\d\d?)(?:[/-](\d{4}|\d\d))?\b/,
    (a, b, year) => ({ year: year ? 2000 + (+year % 100) : undefined, dates: [date(a, b), date(b, a)] }),
  ],
  // Jan 6th, 6 January, 2027
  [atStart(`${MONTH} ?${DAY_OF_MONTH}`), (month, day) => ({ dates: [date(month, day)] })],
  [atStart(`${DAY_OF_MONTH}\\.?(?: of)?[ -]?${MONTH}-?`), (day, month) => ({ dates: [date(month, day)] })],
  [/^(20\d\d)\b/, (year) => ({ year: +year })],
  [atStart(WEEKDAY), (name) => ({ weekday: WEEKDAYS.indexOf(name.toLowerCase()) + 1 })],
  [/^tomorrow\b/i, () => ({ daysAhead: 1 })],
  [/^today\b/i, () => ({ daysAhead: 0 })],
];

const TIMES: Piece[] = [
  [/^(\d\d?) o'clock\b/i, (hour) => time(+hour)],
  [/^(?:12(?::00)? )?(?:noon|midday)\b/i, () => time(12)],
  [/^(?:12(?::00)? )?midnight\b/i, () => time(0)],
  // 5pm, 5.30 p.m.
  [
    /^(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?([ap])\.?m\b\.?/i,
    (hour, minute, second, half) =>
      time(+hour > 12 ? +hour : (+hour % 12) + (/p/i.test(half) ? 12 : 0), minute, second),
  ],
  // 17:30, 17h30, 17:30:05.250
  [
    /^(\d\d?)[:h](\d\d)(?::(\d\d)(\.\d+)?)?/,
    (hour, minute, second, fraction) => time(+hour === 24 ? 0 : +hour, minute, second, fraction),
  ],
];

const GLUE = /^(?:[ ,([@]|[-–—] |(?:at|on|the|in|next|this|tonight|morning|afternoon|evening|around|about)\b)/i;
const PIECES: Piece[] = [...DATES, ...TIMES, [GLUE, () => ({})]];

/** Collects the date, time and zone that `text` opens with, in any order, up to the first word that is none of them. */
function readCalendarWords(text: string, here: Temporal.ZonedDateTime): Stated {
  const rest = (length: number): Stated => readCalendarWords(text.slice(length), here);
  for (const [pattern, read] of PIECES) {
    const match = pattern.exec(text);
    if (match) return { ...rest(match[0].length), ...read(...match.slice(1)) };
  }
  const named = readZone(text, here);
  return named ? { ...rest(named.length), zone: named.zone } : {};
}

function date(month: string, day: string): { month: number; day: number } {
  return { month: Number(month) || MONTHS.indexOf(month.toLowerCase()) + 1, day: +day };
}

function time(hour: number, minute = "0", second = "0", fraction = "0"): Stated {
  return { time: { hour, minute: +minute, second: +second, millisecond: Math.min(999, Math.round(+fraction * 1000)) } };
}

/** Of an abbreviation's meanings, the commonest is first, then the zones that mean their own time by it. */
const ABBREVIATIONS = new Map(
  Object.entries({
    "UTC UT GMT Z WET": "+00:00",
    "BST WEST CET WAT": "+01:00",
    "CEST EET SAST CAT": "+02:00",
    "EEST MSK EAT TRT IDT": "+03:00",
    GST: "+04:00",
    PKT: "+05:00",
    IST: "+05:30 Europe/Dublin Asia/Jerusalem",
    NPT: "+05:45",
    "ICT WIB": "+07:00",
    "SGT HKT AWST PHT MYT": "+08:00",
    "JST KST": "+09:00",
    ACST: "+09:30",
    AEST: "+10:00",
    ACDT: "+10:30",
    AEDT: "+11:00",
    NZST: "+12:00",
    NZDT: "+13:00",
    NDT: "-02:30",
    "BRT ART ADT": "-03:00",
    NST: "-03:30",
    AST: "-04:00 Asia/Riyadh Asia/Qatar Asia/Baghdad",
    EDT: "-04:00",
    "EST CDT COT": "-05:00",
    CST: "-06:00 Asia/Shanghai Asia/Taipei America/Havana",
    MDT: "-06:00",
    "MST PDT": "-07:00",
    "PST AKDT": "-08:00",
    AKST: "-09:00",
    HST: "-10:00",
    "ET EASTERN": "America/New_York",
    "CT CENTRAL": "America/Chicago",
    "MT MOUNTAIN": "America/Denver",
    "PT PACIFIC": "America/Los_Angeles",
  }).flatMap(([names, zones]) => names.split(" ").map((name) => [name, zones.split(" ")] as const)),
);
const LONG_NAMES: [RegExp, string][] = [
  [/^central europe/i, "Europe/Berlin"],
  [/^eastern europe/i, "Europe/Athens"],
  [/^(?:british|uk)\b/i, "Europe/London"],
  [/^australian eastern standard/i, "+10:00"],
  [/^australian eastern/i, "Australia/Sydney"],
  [/^korea/i, "Asia/Seoul"],
  [/^india/i, "Asia/Kolkata"],
  [/^japan/i, "Asia/Tokyo"],
  [/^(?:china|beijing)/i, "Asia/Shanghai"],
  [/^(?:coordinated universal|greenwich)/i, "UTC"],
];

/** The zone that `text` opens with, as a name for Temporal (which may still reject it), and its length in the text. */
function readZone(text: string, here: Temporal.ZonedDateTime): { zone: string; length: number } | undefined {
  const offset = /^(?:(?:UTC|GMT) ?([+−-]) ?|([+−-]))(\d\d?)(?::?(\d\d))?\b/i.exec(text);
  if (offset) {
    const [{ length }, namedSign, bareSign, hours = "", minutes = "00"] = offset;
    return { zone: `${(namedSign ?? bareSign) === "+" ? "+" : "-"}${hours.padStart(2, "0")}:${minutes}`, length };
  }
  const region = /^[a-z]+(?:\/[a-z][\w+-]*){1,2}/i.exec(text)?.[0];
  if (region) return { zone: region, length: region.length };

  const word = /^\w+/.exec(text)?.[0] ?? "";
  const meanings = ABBREVIATIONS.get(word.toUpperCase());
  const zone =
    LONG_NAMES.find(([name]) => name.test(text))?.[1] ??
    meanings?.find((meaning) => meaning === here.timeZoneId) ??
    meanings?.[0];
  return zone ? { zone, length: word.length } : undefined;
}
