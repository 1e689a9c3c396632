import { atStart } from "../patterns.ts";
import { readZone } from "./zones.ts";

/** What a notice said about a moment. Anything may be left out. */
export type Stated = {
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
const DAY = "(\\d\\d?)(?:st|nd|rd|th)?(?![\\d:]| ?[ap]\\.?m\\b)";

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
  [atStart(`${MONTH} ?${DAY}`), (month, day) => ({ dates: [date(month, day)] })],
  [atStart(`${DAY}\\.?(?: of)?[ -]?${MONTH}-?`), (day, month) => ({ dates: [date(month, day)] })],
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
export function readCalendarWords(text: string, here: Temporal.ZonedDateTime): Stated {
  let stated: Stated = {};
  for (let rest = text; ; ) {
    const piece = readPiece(rest, here);
    if (!piece) return stated;
    stated = { ...piece.stated, ...stated };
    rest = rest.slice(piece.length);
  }
}

function readPiece(text: string, here: Temporal.ZonedDateTime): { stated: Stated; length: number } | undefined {
  for (const [pattern, read] of PIECES) {
    const match = pattern.exec(text);
    if (match) return { stated: read(...match.slice(1)), length: match[0].length };
  }
  const named = readZone(text, here);
  return named && { stated: { zone: named.zone }, length: named.length };
}

function date(month: string, day: string): { month: number; day: number } {
  return { month: Number(month) || MONTHS.indexOf(month.toLowerCase()) + 1, day: +day };
}

function time(hour: number, minute = "0", second = "0", fraction = "0"): Stated {
  return { time: { hour, minute: +minute, second: +second, millisecond: Math.min(999, Math.round(+fraction * 1000)) } };
}
