import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { readDirectCall } from "../../src/ai/notices.ts";

const now = Date.parse("2027-01-02T08:00:00Z");
const rows = fs.readFileSync(`${import.meta.dir}/notices-wordings.txt`, "utf8").match(/^[^#\n].*/gm);

let heading = "";
for (const row of rows) {
  if (row.startsWith("[")) {
    heading = row;
    continue;
  }
  const failed = heading === "[failed]";
  const [, expected, text] = row.match(/^(\S+) (.*)/);
  test(`${heading} ${row.slice(0, 130)}`, () => {
    const output = text.replaceAll("⏎", "\n").replaceAll("␍", "\r").replaceAll("␛", "\x1b");
    expect(label(readDirectCall(`${output}\n`, { failed, now, timeZone: "Europe/Berlin" }))).toBe(expected);
  });
}

function label(notice) {
  if (!notice || notice.kind === "outage" || notice.kind === "context") return "-";
  if (!notice.resetAt) return notice.kind;
  return new Date(notice.resetAt).toISOString().replace(/^2027-(01-02T)?|(:00)?\.000Z$/g, "");
}
