import { afterEach, expect, test } from "bun:test";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { watchFolders } from "../../src/os/watch.ts";
import { scratchDir } from "../support/project.ts";

const NEVER = 3_600_000;
let watch = watchFolders([]);
afterEach(() => watch.close());

/** Whether a wait with no timeout to speak of ends by itself within `ms`. */
async function wakes(ms = 10_000) {
  const signal = AbortSignal.timeout(ms);
  await watch.wait(NEVER, signal);
  return !signal.aborted;
}

async function settle() {
  while (await wakes(50));
}

test("sleeps while nothing changes, until the timeout or an abort", async () => {
  watch = watchFolders([scratchDir()]);
  expect(await wakes(100)).toBe(false);
  await watch.wait(1);
  await watch.wait(Number.POSITIVE_INFINITY, AbortSignal.abort());
});

test("wakes for a change in any of its folders", async () => {
  const dirs = [scratchDir(), scratchDir()];
  watch = watchFolders(dirs);
  for (const dir of dirs) {
    await settle();
    setTimeout(() => writeFileSync(`${dir}/a.md`, "x"), 10);
    expect(await wakes()).toBe(true);
  }
});

test("a change made while the caller was busy is not missed", async () => {
  const dir = scratchDir();
  watch = watchFolders([dir]);
  writeFileSync(`${dir}/a.md`, "x");
  await Bun.sleep(50);
  expect(await wakes()).toBe(true);
});

test("follows a folder that is missing, made, deleted and made again", async () => {
  const base = scratchDir();
  const dir = `${base}/a/inbox`;
  watch = watchFolders([dir]);
  writeFileSync(`${base}/unrelated`, "x");
  expect(await wakes(100)).toBe(false);
  for (const doomed of [dir, `${base}/a`, dir, dir]) {
    mkdirSync(dir, { recursive: true });
    expect(await wakes()).toBe(true);
    await settle();
    writeFileSync(`${dir}/a.md`, "x");
    expect(await wakes()).toBe(true);
    await settle();
    rmSync(doomed, { recursive: true });
  }
});

test.if(process.platform === "linux")("keeps no descriptor of a folder that has gone", async () => {
  const dir = scratchDir();
  watch = watchFolders([dir]);
  const before = readdirSync("/proc/self/fd").length;
  for (let round = 0; round < 50; round++) {
    rmSync(dir, { recursive: true });
    mkdirSync(dir);
    expect(await wakes()).toBe(true);
  }
  expect(readdirSync("/proc/self/fd").length).toBeLessThan(before + 5);
});
