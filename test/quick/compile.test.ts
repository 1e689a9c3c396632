import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { buildIfStale } from "../../scripts/compile.ts";
import { makeProject } from "../support/project.ts";

/** A project that has been built once. `builds(during)` says whether the next build runs, and calls `during` in it. */
function built() {
  const project = makeProject({ bare: true, files: { "src/deep/a.ts": "one", "package.json": "{}" } });
  const builds = (during = () => {}) => {
    let ran = false;
    buildIfStale(project.path("out"), ["src", "package.json", "absent"].map(project.path), () => {
      ran = true;
      project.write("out", project.read("package.json"));
      during();
    });
    return ran;
  };
  expect([builds(), builds()]).toEqual([true, false]);
  return { project, builds };
}

test.each([
  [
    "an edit that keeps the size and the time",
    "cp -p src/deep/a.ts old; printf two >src/deep/a.ts; touch -r old src/deep/a.ts",
  ],
  ["a new file", "touch src/b.ts"],
  ["a new input", "touch absent"],
  ["a rename", "mv src/deep/a.ts src/deep/b.ts"],
  ["a removed file", "rm src/deep/a.ts"],
  ["a replaced output", "echo other >out"],
  ["a removed output", "rm out"],
])("the binary is built again after %s", async (_, change) => {
  const { project, builds } = built();
  expect((await project.sh(change)).code).toBe(0);
  expect([builds(), builds()]).toEqual([true, false]);
});

test("a build is not trusted if it failed, or if a source changed while it ran", () => {
  const { project, builds } = built();
  project.write("src/deep/a.ts", "two");
  expect(() => builds(() => fs.readFileSync(project.path("absent")))).toThrow();
  expect(builds(() => project.write("src/deep/a.ts", "three"))).toBe(true);
  project.write("src/deep/a.ts", "two");
  expect([builds(), builds()]).toEqual([true, false]);
});
