import { expect, test } from "bun:test";
import { readdirSync, writeFileSync } from "node:fs";
import { mayBeAfter, untilChanged } from "../../src/os/files.ts";
import { scratchDir } from "../support/project.ts";

test("a folder at rest is read once, and every change is seen however quickly it follows", async () => {
  const dir = scratchDir();
  let reads = 0;
  const count = untilChanged((path) => ++reads && readdirSync(path).length);
  for (let files = 1; files <= 200; files++) {
    writeFileSync(`${dir}/${files}`, "");
    expect(count(dir)).toBe(files);
  }
  await Bun.sleep(50);
  reads = 0;
  expect([count(dir), count(dir), reads]).toEqual([200, 200, 1]);
  writeFileSync(`${dir}/last`, "");
  expect(count(dir)).toBe(201);
});

test("a file time in whole seconds may stand for a moment up to two seconds later", () => {
  expect([10_000, 10_100, 11_490, undefined].map((time) => mayBeAfter(time, 11_500))).toEqual([
    true,
    false,
    true,
    true,
  ]);
});
