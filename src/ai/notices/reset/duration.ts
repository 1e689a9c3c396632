import { DAY, HOUR, MINUTE, SECOND } from "../../../os/clock.ts";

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
export function readDuration(text: string): number | undefined {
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
