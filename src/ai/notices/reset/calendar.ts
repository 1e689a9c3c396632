import { MINUTE } from "../../../os/clock.ts";
import { readCalendarWords, type Stated } from "./calendar-words.ts";

/** Tools go on showing a reset for a while after it. Reading that as tomorrow would waste a day. */
const JUST_PASSED_MS = 30 * MINUTE;
/** Likewise, a date with no year that passed this recently is stale, not next year's. */
const STALE_DAYS = 90;

/** The instant meant by the date or time that `text` opens with. What it leaves out is taken from `here`. */
export function readMoment(text: string, here: Temporal.ZonedDateTime): number | undefined {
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

function possibleDays(
  { dates, year, weekday, daysAhead, time }: Stated,
  today: Temporal.PlainDate,
): Temporal.PlainDate[] {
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

/** A time comes twice on the night that the clocks go back. */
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
