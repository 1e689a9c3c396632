// A night in which everything happens at once. The seed fixes the work and the choices; the timing is the machine's.
// NIGHT_SEED is the first seed and NIGHTS their number. With NIGHT_KEEP=FOLDER, a night that fails is copied there.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { findFaults } from "../support/night/invariants.ts";
import { decree, playMorning, playNight } from "../support/night/play.ts";
import { makeNight, readRecords } from "../support/night/world.ts";

const { NIGHT_SEED = 1, NIGHTS = 4, NIGHT_KEEP } = process.env;
const seeds = Array.from({ length: Number(NIGHTS) }, (_, at) => Number(NIGHT_SEED) + at);

test.each(seeds)(
  "decree keeps its promise in night %d",
  async (seed) => {
    const night = makeNight(seed);
    await playNight(night);
    await playMorning(night);
    const faults = await findFaults(night);
    if (NIGHT_KEEP) {
      const { mode, counts, records, startedAt } = night;
      console.log(JSON.stringify({ seed, mode, faults, ms: Date.now() - startedAt, runs: records.size, ...counts }));
      if (faults.length > 0) Bun.spawnSync(["cp", "-a", dirname(night.project.dir), `${NIGHT_KEEP}/${seed}`]);
    }
    expect(faults, NIGHT_KEEP ? "" : fs.readFileSync(`${night.dir}/trace`, "utf8")).toEqual([]);
  },
  600_000,
);

test("the checks notice each way of breaking the promise", async () => {
  const night = makeNight(4);
  const { project } = night;
  await playMorning(night);
  expect(await findFaults(night)).toEqual([]);
  await decree(night, "retry", "01.md");
  await playMorning(night);
  project.must(`git rm -q out/m2; mkdir -p bad; touch bad/m3.red; git add bad; git commit -qm 'Bad work' -m 'Decree-Run: x'
    echo 01.md >>.decree/processed.md; : >untracked; touch .git/HEAD.lock`);
  readRecords(night);
  for (const [key, { task }] of night.records) if (task === "TASK-1") night.records.delete(key);
  night.words.push("unwritten");
  const faults = (await findFaults(night)).join("\n");
  for (const fault of [
    "m1 succeeded 2 times",
    "m1 landed 2 times",
    "m2 is done, but its work is not on the branch",
    "Bad work has bad/m3.red",
    "TASK-1 was lost",
    "the person's file untracked was changed",
    "the person's unwritten was lost",
    "left over: HEAD.lock",
  ])
    expect(faults).toContain(fault);
  expect(faults).toMatch(/the ledger has .*01\.md.*01\.md/);
}, 600_000);
