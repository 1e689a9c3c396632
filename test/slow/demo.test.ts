import { expect, test } from "bun:test";
import { repoRoot, scratchDir } from "../support/project.ts";

test("npm run demo shows a failed check, the retry, the status and the commits, and exits 0", () => {
  const demo = Bun.spawnSync(["npm", "run", "demo"], { cwd: repoRoot, env: { ...process.env, TMPDIR: scratchDir() } });
  expect(demo.stdout.toString()).toMatch(
    /dead link: .*\(attempt 2\/3\) via publish.*repaired setup.html.*landed \w{7} on main.*Processed: 3 of 3.*git log.*Publish the site.*Write the pages/s,
  );
  expect(demo.exitCode).toBe(0);
});
