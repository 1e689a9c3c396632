import { expect, test } from "bun:test";
import { parseRoutineHeader } from "../../src/project/routines/header.ts";
import { makeProject } from "../support/project.ts";

test("no command that only looks runs a script that has no pre-check block", async () => {
  const script = "touch ran # ignores DECREE_PRE_CHECK\nexit 1\n";
  const project = makeProject({
    config: "hooks:\n  afterEach: tidy\n",
    files: { ".decree/routines/develop.sh": script, ".decree/routines/tidy.sh": script },
    migrations: { "01-a.md": "A" },
  });
  const note = "PASS  (it has no pre-check, so it was not run)";
  for (const [args, ...said] of [
    [["verify"], `develop  ${note}`, "2 of 2 routines ready.", `tidy (afterEach)  ${note}`],
    [["process", "--dry-run"], `01-a.md → develop  ${note}`],
    [["doctor"], "1 routine ready (no pre-check in develop)", "tidy (afterEach), which has no pre-check"],
  ]) {
    const { code, stdout } = await project.run(...args);
    expect(code).toBe(0);
    for (const words of said) expect(stdout).toContain(words);
  }
  expect((await project.json("verify")).hooks).toEqual([
    { name: "tidy", hook: "afterEach", ready: true, has_pre_check: false },
  ]);
  expect((await project.json("process", "--dry-run")).migrations).toMatchObject([{ has_pre_check: false }]);
  expect(project.exists("ran")).toBe(false);
});

test.each([
  ['[ -n "$DECREE_PRE_CHECK" ] && exit # ready', true],
  ['[ $# = 0 ] && [ "a # b" = "$DECREE_PRE_CHECK" ] && exit', true],
  ['# Title\r[ "$DECREE_PRE_CHECK" ] && exit\r', true],
  ["  # DECREE_PRE_CHECK", false],
  ["echo 'a';# $DECREE_PRE_CHECK", false],
  ["cat <<END\nit's\nEND\nwork # $DECREE_PRE_CHECK", false],
])("whether %j has a pre-check: %p", (script, expected) => {
  expect(parseRoutineHeader(script).hasPreCheck).toBe(expected);
});
