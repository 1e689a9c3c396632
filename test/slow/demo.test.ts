import { expect, test } from "bun:test";
import { repoRoot, scratchDir } from "../support/project.ts";

test("npm run demo shows a failed check, the retry and the status, and exits 0", () => {
  const demo = Bun.spawnSync(["npm", "run", "demo"], { cwd: repoRoot, env: { ...process.env, TMPDIR: scratchDir() } });
  expect(demo.stdout.toString()).toMatch(
    /dead link: .*\(attempt 2\/3\) via publish.*every link works.*Processed: 3 of 3/s,
  );
  expect(demo.exitCode).toBe(0);
});
