import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { version } from "../../package.json";
import { repoRoot } from "../support/project.ts";
import { findProgram } from "../support/release.ts";

const path = join(repoRoot, ".github/workflows/ci.yml");
const actionlint = findProgram("actionlint");
if (!actionlint) console.warn("actionlint is not installed, so the workflow is not linted.");

test.if(actionlint !== undefined)("actionlint finds nothing in the workflow", async () => {
  const { exitCode, stdout, stderr } = await Bun.$`${actionlint} ${path}`.quiet().nothrow();
  expect([exitCode, `${stdout}${stderr}`]).toEqual([0, ""]);
});

test.each([
  [`v${version}`, 0],
  ["v0.0.1", 1],
])("the step that checks the tag %s exits %d", async (tag, code) => {
  const { steps } = Bun.YAML.parse(readFileSync(path, "utf8")).jobs.publish;
  const { run } = steps.find(({ name }) => name?.includes("tag"));
  const result = await Bun.$`GITHUB_REF_NAME=${tag} bash -ec ${run}`.cwd(repoRoot).quiet().nothrow();
  expect(result.exitCode).toBe(code);
});
