import { expect, test } from "bun:test";
import fc from "fast-check";
import { readDirectCall, readNotice } from "../../src/ai/notices.ts";

const MINUTE = 60_000;
const seeded = { seed: 3, numRuns: 400 };
const minutes = (min, max) => fc.integer({ min, max }).map((count) => count * MINUTE);
const nows = minutes(Date.UTC(2025, 0) / MINUTE, Date.UTC(2030, 0) / MINUTE);
const zones = fc.constantFrom(...Intl.supportedValuesOf("timeZone"));
const notices = fc.constantFrom(
  "You've hit your weekly limit · resets",
  "Claude AI usage limit reached.\nLimits reset at",
  "ERROR: You’ve hit your usage limit. Try again at",
);
const inZone = (instant, zone) => Temporal.Instant.fromEpochMilliseconds(instant).toZonedDateTimeISO(zone);
const words = (at, locale, style) => at.toPlainDateTime().toLocaleString(locale, style);
const clock = { hour: "numeric", minute: "2-digit" };
const onlyOnce = (at) =>
  ["earlier", "later"].every((disambiguation) =>
    at.toPlainDateTime().toZonedDateTime(at.timeZoneId, { disambiguation }).equals(at),
  );

/** Each form, with the most hours ahead that it can name. */
const forms = [
  [22, (at) => words(at, "en-US", clock)],
  [22, (at) => words(at, "en-GB", clock)],
  [160, (at) => words(at, "en-US", { weekday: "long", ...clock })],
  [2000, (at) => words(at, "en-US", { month: "short", day: "numeric", ...clock })],
  [9000, (at) => words(at, "en-GB", { dateStyle: "full", timeStyle: "short" })],
  [9000, (at) => words(at, "en-US", { dateStyle: "long", timeStyle: "medium" })],
  [9000, (at) => words(at, "de-DE", { dateStyle: "medium", timeStyle: "short" })],
  [9000, (at) => at.toPlainDateTime().toString()],
];
const resets = fc
  .constantFrom(...forms)
  .chain(([hours, form]) => fc.tuple(minutes(-20, hours * 60), fc.constant(form)));

function expectReset(text, now, timeZone, resetAt) {
  expect(readNotice(text, now, timeZone)).toMatchObject({ kind: "limit", resetAt });
  for (const failed of [true, false]) {
    expect(readDirectCall(`Working\r\n${text}\r\n`, { failed, now, timeZone })).toMatchObject({
      kind: "limit",
      resetAt,
    });
  }
}

test("a reset in any form and zone is read back, also when it has just passed", () => {
  const naming = fc.constantFrom("local", "region", "offset");
  fc.assert(
    fc.property(notices, nows, resets, zones, zones, naming, (notice, now, [ahead, form], zone, other, named) => {
      const at = inZone(now + ahead, zone);
      fc.pre(onlyOnce(at));
      const suffix = { local: "", region: ` (${zone})`, offset: ` GMT${at.offset}` }[named];
      expectReset(`${notice} ${form(at)}${suffix}`, now, named === "local" ? zone : other, now + ahead);
    }),
    seeded,
  );
});

test("a duration or an epoch is read back, however near", () => {
  const form = fc.constantFrom(
    (s) => `. Try again in ${s} seconds.`,
    (s) => `. Resets after ${Math.floor(s / 3600)}h${Math.floor(s / 60) % 60}m${s % 60}s`,
    (s) => `. Try again in ${Math.floor(s / 60)} minutes and ${s % 60} seconds`,
    (s) => `\nretry-after: ${s}`,
    (_, at) => `|${at / 1000}`,
    (_, at) => `|${at}`,
  );
  fc.assert(
    fc.property(nows, fc.integer({ min: 1, max: 700_000 }), zones, form, (now, seconds, zone, render) => {
      const resetAt = now + seconds * 1000;
      expectReset(`Usage limit reached${render(seconds, resetAt)}`, now, zone, resetAt);
    }),
    seeded,
  );
});

const PIECES = [
  ...[
    "usage limit reached",
    "You've hit your ",
    "limit ",
    " resets ",
    "try again in ",
    "Error: ",
    "claude: ",
    "you",
    "at ",
  ],
  ...[
    "99",
    "1",
    "0",
    ":",
    "/",
    "-",
    ".",
    " ",
    "\n",
    "pm",
    "Feb 30",
    "9999-",
    "GMT+",
    "A/B",
    "weeks",
    "|",
    "\\",
    "\x1b[",
  ],
  ...["{", "}", '"', '{"type":"result","is_error":true,"result":', "null", "[", "@@ ", "    at x", "a=b ", "\ud800"],
];

test("a jumble of notice parts never throws, and any reset is a real instant", () => {
  const jumbles = fc.array(fc.constantFrom(...PIECES), { maxLength: 30, size: "max" }).map((parts) => parts.join(""));
  fc.assert(
    fc.property(fc.constantFrom("", "Usage limit reached. Resets "), jumbles, nows, (start, jumble, now) => {
      const text = start + jumble;
      for (const notice of [readNotice(text, now), readDirectCall(text, { failed: true, now })]) {
        expect(new Date(notice?.resetAt ?? now).getTime()).not.toBeNaN();
      }
    }),
    { ...seeded, numRuns: 2000 },
  );
});

// A pattern that backtracked badly would run into the test's timeout.
test.each(PIECES)("a megabyte of %j does not hide the notice after it", (piece) => {
  const line = piece.repeat(2 ** 20 / piece.length);
  const text = `${line}\nYou've hit your limit · resets 5pm`;
  expect(readDirectCall(text, { failed: true, now: 0 })?.kind).toBe("limit");
  for (const hostile of [line, `${line}!`, `Usage limit reached. Resets ${line.slice(0, 3900)}!`]) {
    for (const notice of [readNotice(hostile, 0), readDirectCall(hostile, { failed: true, now: 0 })]) {
      expect(notice?.text.length ?? 0).toBeLessThanOrEqual(300);
    }
  }
});
