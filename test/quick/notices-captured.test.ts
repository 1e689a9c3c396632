import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { readDirectCall, readNotice } from "../../src/ai/notices.ts";
import { sharedDir } from "../support/project.ts";

const fixtures = join(sharedDir, "fixtures");
const present = fs.existsSync(join(fixtures, "limit-messages.tsv"));
if (!present) console.warn(`Skipping the captured notices: ${fixtures} is absent.`);

const read = (path) => fs.readFileSync(join(fixtures, path), "utf8");
const rows = present ? read("limit-messages.tsv").trimEnd().split("\n").slice(1) : [];
const captures = present ? fs.readdirSync(join(fixtures, "ai-streams")).filter((name) => name !== "index.tsv") : [];

describe.skipIf(!present)("captured notices", () => {
  for (const [, text, kind, time, timeZone, reset] of rows.map((row) => row.split("\t"))) {
    test(`${kind}: ${text.slice(0, 90)}`, () => {
      const now = Date.parse(time);
      const expected = kind === "limit" ? reset : "not a limit";
      const outcome = (notice) => {
        if (notice?.kind !== "limit") return "not a limit";
        return notice.resetAt ? new Date(notice.resetAt).toISOString().replace(".000", "") : "unknown";
      };
      expect(outcome(readNotice(text, now, timeZone))).toBe(expected);
      for (const failed of [true, false]) {
        expect(outcome(readDirectCall(`Working\n${text}\n`, { failed, now, timeZone }))).toBe(expected);
      }
    });
  }

  // These hold no error: codex puts it on stdout, and opencode sleeps through a limit in silence.
  const silent = /^codex-(usage-limit|auth-error)\.stderr|^opencode-limit/;
  const kinds = { "usage-limit": "limit", "limit-mid": "limit", "auth-error": "logged-out", credit: "no-credit" };
  for (const name of captures) {
    const kind = silent.test(name) ? undefined : Object.entries(kinds).find(([part]) => name.includes(part))?.[1];
    test(`${name}, passed through by a failing routine, gives ${kind ?? "no notice"}`, () => {
      const tail = read(`ai-streams/${name}`).slice(-8192);
      const now = Date.parse("2027-01-02T08:41:00Z");
      expect(readDirectCall(tail, { failed: true, now, timeZone: "UTC" })?.kind).toBe(kind);
    });
  }
});
