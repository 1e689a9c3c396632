import { expect, test } from "bun:test";
import { readFileSync, statSync } from "node:fs";
import fc from "fast-check";
import { openAttemptLog } from "../../src/runs/attempt-log.ts";
import { makeProject, scratchDir } from "../support/project.ts";

test("a log keeps exactly its last bytes, however they arrive, and never grows far past its cap", () => {
  const dir = scratchDir();
  let made = 0;
  const steps = fc.array(fc.oneof(fc.uint8Array({ maxLength: 300, size: "max" }), fc.constant("flush")), {
    maxLength: 12,
  });
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 500 }), steps, (cap, writes) => {
      const path = `${dir}/${made++}.log`;
      const log = openAttemptLog(path, cap);
      for (const step of writes) {
        if (step === "flush") log.flush();
        else log.write(step);
        if (cap > 0) expect(statSync(path).size).toBeLessThanOrEqual(2 * cap + 60);
      }
      log.close(false);
      const all = Buffer.concat(writes.filter((step) => step !== "flush"));
      const notice = Buffer.from(`[log truncated — showing last ${cap}B of output]\n`);
      expect(readFileSync(path)).toEqual(
        cap > 0 && all.length > cap ? Buffer.concat([notice, all.subarray(-cap)]) : all,
      );
    }),
    { seed: 3, numRuns: 300 },
  );
});

test.each([
  ["", "2MB", 2 << 20],
  ["max_log_size: 5242880\n", "5MB", 5 << 20],
])("a flood is echoed whole and logged up to the cap (%j)", async (config, size, cap) => {
  const project = makeProject({ config, routines: { develop: "seq 3000000" }, migrations: { "1.md": "" } });
  expect((await project.sh('"$DECREE" | grep -c "^[0-9]*$"')).stdout).toBe("3000001\n");
  const log = project.read(`${project.runDir("-0")}/routine.log`);
  const [first, , ...rest] = log.split("\n");
  expect([first, log.length - first.length - 1]).toEqual([`[log truncated — showing last ${size} of output]`, cap]);
  expect(rest.slice(0, -2).every((line, index, all) => Number(line) === 3000001 - all.length + index)).toBe(true);
});
