import { expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { isShipped, replacementFor, SHIPPED } from "../../src/project/routines/shipped.ts";
import { VARIABLES } from "../../src/project/routines/variables.ts";
import { lacksOldScripts, oldScript } from "../support/old-scripts.ts";
import { makeProject, message } from "../support/project.ts";

const NAMES = ["develop", "rust-develop", "git-baseline", "git-stash-changes"];
const today = (name, tool = "claude") => SHIPPED.get(`${name}.sh`).text.replace("{tool}", tool);
const withHistory = test.skipIf(lacksOldScripts);

withHistory.each(["d289772", "53891b0", "91cc482", "ecf4e2d", "c05d7f1", "9dd0b60", "39732c7"])(
  "the scripts of %s are known for every tool, with any line ends",
  (commit) => {
    const project = makeProject();
    for (const tool of AI_TOOLS) {
      const scripts = NAMES.map((name) => oldScript(name, { commit, tool }));
      for (const save of [(text) => text, (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`]) {
        for (const [index, name] of NAMES.entries()) project.write(`${name}.sh`, save(scripts[index]));
        const found = NAMES.map((name) => replacementFor(project.path(`${name}.sh`)));
        expect(found).toEqual(NAMES.map((name) => today(name, tool)));
      }
    }
  },
);

withHistory.each([
  ["old", "old", [true, true]],
  ["new", "old", [true, true]],
  ["new", "new", [true, true]],
  ["edited", "old", [false, false]],
  ["old", "edited", [false, false]],
  ["old", "missing", [false, false]],
  ["new", "edited", [true, false]],
])("with a baseline hook that is %s and a stash hook that is %s, today's run: %j", (baseline, stash, expected) => {
  const project = makeProject();
  const texts = { old: oldScript, new: today, edited: (name) => `${oldScript(name)}# mine\n` };
  const paths = Object.entries({ "git-baseline": baseline, "git-stash-changes": stash }).map(([name, kind]) => {
    if (kind !== "missing") project.write(`${name}.sh`, texts[kind](name));
    return project.path(`${name}.sh`);
  });
  expect(paths.map(isShipped)).toEqual(expected);
});

withHistory(
  "an unedited develop.sh of 1.0 runs as today's and stays as it is; an edited one runs as written",
  async () => {
    const project = makeProject({
      config: "ai:\n  command: fake-ai\nroutine_source: shared\nshared_routines:\n  develop:\n    enabled: true\n",
      files: {
        "shared/develop.sh": oldScript("develop"),
        ".decree/routines/mine/develop.sh": oldScript("develop").replace("senior engineer", "poet"),
      },
      programs: { "fake-ai": 'cat >"$message_id.prompt"; echo "VERDICT: PASS"' },
      migrations: { "1.md": message({ routine: "develop" }), "2.md": message({ routine: "mine/develop" }) },
    });
    expect([(await project.run("verify")).code, (await project.run("process")).code]).toEqual([0, 0]);
    const [first, second] = project.runs().map((id) => project.read(`${id}.prompt`));
    expect(first).toContain(".decree/receipts");
    expect(second).toContain("You are a poet");
    expect(project.read("shared/develop.sh")).toBe(oldScript("develop"));
  },
);

test("the git hooks ask for their snapshots through the run's journal", async () => {
  const project = makeProject({
    files: { journal: "", "before.sh": today("git-baseline"), "after.sh": today("git-stash-changes") },
    programs: { decree: 'exec "$DECREE" "$@"' },
  });
  const { code } = await project.sh(`set -e; export DECREE_JOURNAL=journal DECREE_ATTEMPT=1
    bash before.sh; DECREE_ROUTINE_EXIT_CODE=0 bash after.sh; DECREE_ROUTINE_EXIT_CODE=2 bash after.sh`);
  expect(code).toBe(0);
  expect(project.lines("journal").map((line) => JSON.parse(line))).toMatchObject([
    { type: "git_hook", wants: "baseline" },
    { type: "git_hook", wants: "rollback" },
  ]);
});

test.each([["snapshot baseline"], ["develop"]])("decree %s says that it needs a run", async (command) => {
  const { code, stderr } = await makeProject().run(...command.split(" "));
  expect([code, stderr]).toEqual([1, expect.stringContaining("works only inside a")]);
});

test("the manual and the routine prompt explain every variable", async () => {
  const project = makeProject({ bare: true });
  await project.run("init", "--ai", "claude");
  for (const { stdout } of [await project.run("help"), await project.run("prompt", "routine")]) {
    expect(VARIABLES.flat().filter((text) => !stdout.includes(text))).toEqual([]);
  }
});
