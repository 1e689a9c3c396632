import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { makeProject, message, repoRoot } from "../support/project.ts";

const page = readFileSync(`${repoRoot}/docs/daemon.md`, "utf8");
const blockAfter = (text) => /```\w+\n(.*?)```/s.exec(page.slice(page.indexOf(text)))[1];
const routineOnPage = (name) => ({ [`.decree/routines/${name}.sh`]: blockAfter(`.decree/routines/${name}.sh`) });

test("the page's cron file is valid", async () => {
  const project = makeProject({ files: { ".decree/cron/deps.md": blockAfter("## Cron jobs") } });
  expect(await project.json("cron", "list")).toMatchObject([
    { timezone: "Europe/Berlin", next_run: expect.any(String) },
  ]);
});

test.each(["notify-send", "osascript"])("the page's notify routine calls %s once for a dead letter", async (tool) => {
  const project = makeProject({
    config: "hooks:\n  onDeadLetter: notify\n",
    routines: { develop: "exit 7" },
    programs: { [tool]: 'printf "%s\\n" "${@: -2}" >>notified' },
    files: routineOnPage("notify"),
  });
  await project.run("send", "job");
  expect((await project.run("daemon", "--max-runs", "1")).code).toBe(0);
  expect(project.lines("notified")).toEqual([`decree: ${project.runs()[0]} failed`, expect.stringContaining("7")]);
});

test("the page's commit routine commits each success and no failure, beside the git hooks", async () => {
  const hook = (name) => readFileSync(`${repoRoot}/templates/routines/${name}.sh`, "utf8");
  const project = makeProject({
    config: "check: test ! -e bad\nhooks:\n  beforeEach: git-baseline\n  afterEach: commit\n",
    routines: { develop: '[ "$file" = none ] || touch "$file"' },
    files: {
      ...routineOnPage("commit"),
      ".decree/routines/git-baseline.sh": hook("git-baseline"),
      ".decree/routines/git-stash-changes.sh": hook("git-stash-changes"),
    },
    migrations: Object.fromEntries(["a", "none", "b", "bad"].map((file, index) => [`${index}.md`, message({ file })])),
  });
  await project.sh("git init -q");
  const { stderr } = await project.run("process");
  expect(stderr).not.toContain("hook failed");
  const { stdout } = await project.sh("git log --reverse --name-only --format=%s");
  const [first, , third] = project.runs();
  expect(stdout.split("\n").filter(Boolean)).toEqual([`decree: ${first}`, "a", `decree: ${third}`, "b"]);
  expect(project.exists("bad")).toBe(false);
});
