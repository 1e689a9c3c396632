import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { makeProject, message, repoRoot } from "../support/project.ts";

const page = readFileSync(`${repoRoot}/docs/daemon.md`, "utf8");
const blockAfter = (text) => /```\w+\n(.*?)```/s.exec(page.slice(page.indexOf(text)))[1];

/** The manual of 1.0 gave this hook, so projects have it. */
const COMMIT_HOOK = `set -euo pipefail
bash "$(dirname "$0")/git-stash-changes.sh"
[ "$DECREE_ROUTINE_EXIT_CODE" = 0 ] || exit 0
git add --all -- . ':!.decree'
git diff --cached --quiet -- . ':!.decree' || git commit --quiet --message "decree: $message_id" -- . ':!.decree'
`;

test("the page's cron file is valid", async () => {
  const project = makeProject({ files: { ".decree/cron/deps.md": blockAfter("## Cron jobs") } });
  expect(await project.json("cron", "list")).toMatchObject([
    { timezone: "Europe/Berlin", next_run: expect.any(String) },
  ]);
});

test("a hook that commits takes each success and no failure, beside the git hooks", async () => {
  const hook = (name) => readFileSync(`${repoRoot}/templates/routines/${name}.sh`, "utf8");
  const project = makeProject({
    config: "check: test ! -e bad\nhooks:\n  beforeEach: git-baseline\n  afterEach: commit\n",
    routines: { develop: '[ "$file" = none ] || touch "$file"' },
    files: {
      ".decree/routines/commit.sh": COMMIT_HOOK,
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
