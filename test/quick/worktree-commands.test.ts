import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { makeProject, message } from "../support/project.ts";
import { HOLD, makeRepo, passes } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

test("the dry run, the summary, status and log tell of worktrees, commits and dead work", async () => {
  const migrations = {
    "01.md": shell("echo one >a"),
    "02.md": shell("[ $DECREE_ATTEMPT = 3 ] || echo dead$DECREE_ATTEMPT >b; false"),
  };
  const project = makeWorktreeRepo({ migrations, inbox: { "a.md": shell("true") } });
  const planned = await project.json("process", "--dry-run");
  expect([planned.inbox[0].workspace, planned.migrations[0].workspace]).toEqual(["checkout", "worktree"]);
  const output = await project.exits(1, "process");
  const commit = project.must("git rev-parse HEAD").slice(0, 7);
  expect(output).toMatch(new RegExp(`01.md +done .*${commit}\n`));
  expect(await project.exits(0, "status")).toMatch(new RegExp(`01.md +${commit}`));
  expect(await project.exits(0, "log", "01", "--diff")).toContain("+one");
  expect(await project.exits(0, "log", "02", "--diff")).toContain("+dead2");
  expect(project.exists("b")).toBe(false);
});

test("prune removes an idle worktree, but not one with a chain's unlanded work", async () => {
  const line = `touch a; decree send --routine sh 'test -e "$HOME/mended"'`;
  const project = makeWorktreeRepo({ migrations: { "01.md": shell(line) } });
  await project.exits(1, "process");
  expect(await project.json("prune", "--older-than", "0s")).toMatchObject({ deleted: [], worktrees: [] });
  project.write(project.inHome("mended"), "");
  await project.exits(0, "retry");
  await project.exits(0, "process");
  const { worktrees } = await project.json("prune", "--older-than", "0s", "--dry-run");
  expect([project.landed(), worktrees.map(existsSync)]).toEqual([["a"], [true]]);
  expect(await project.exits(0, "prune", "--older-than", "0s")).toContain("Removed 1 idle worktree.");
  expect([existsSync(worktrees[0]), project.linesOf("git worktree list").length]).toEqual([false, 1]);
  expect(project.linesOf("git for-each-ref refs/decree")).toEqual([]);
});

test("doctor says how to turn worktrees and review on, and what a worktree would lack", async () => {
  const { stdout } = await makeProject().run("doctor");
  expect(stdout).toMatch(/`workspace: worktree`.*`review: true`/s);
  const project = makeWorktreeRepo({ files: { "package-lock.json": "{}" } });
  project.write("mine.txt", "");
  expect(await project.exits(1, "doctor")).toMatch(/FAIL +workspace +setup: npm ci.*npm is not on PATH.*mine\.txt/s);
});

test("a newcomer's first night lands, from a repository with one empty commit", async () => {
  const build = "echo {} >package.json; echo {} >package-lock.json; mkdir node_modules; touch node_modules/x";
  const project = makeRepo({ git: false, turns: [passes({ run: build })], programs: { npm: 'echo "$@" >>~/npm' } });
  project.must("rm -r .decree; git init -q; git commit -q --allow-empty -m Start");
  await project.exits(0, "init", "--ai", "claude");
  project.write(
    ".decree/migrations/01.md",
    message({ routine: "develop", check: "test -f package.json" }, "# Begin\n"),
  );
  await project.exits(0, "process");
  expect(project.linesOf("git log --format=%s; git status --porcelain")).toEqual(["Begin", "Start"]);
  expect(project.linesOf("git ls-files ':!.decree'; cat ~/npm")).toEqual(["package-lock.json", "package.json", "ci"]);
});

test("skipping a migration whose landing is paused ends its run, and keeps its work in view", async () => {
  const project = makeWorktreeRepo({ migrations: { "01.md": shell("echo theirs >a") } });
  project.write("a", "mine\n");
  await project.exits(4, "process");
  expect(await project.exits(0, "skip", "01")).toContain("does not land");
  await project.exits(0, "status", "--check");
  expect([project.record("01-0").outcome, project.inbox()]).toEqual(["cancelled", []]);
  await project.exits(0, "process");
  expect(await project.exits(0, "log", "01", "--diff")).toContain("+theirs");
  expect([project.read("a"), project.ledger(), project.starts()]).toEqual(["mine\n", ["01.md"], 1]);
});

test("cancel takes the names that retry does, and a whole name wins over a migration's start", async () => {
  const project = makeWorktreeRepo({ migrations: { "sync-all.md": shell("echo theirs >a") } });
  project.write("a", "mine\n");
  await project.exits(4, "process");
  project.write(".decree/cron/sync.md", message({ cron: '"0 9 * * *"' }));
  const { id } = await project.json("cron", "run", "sync");
  expect((await project.json("cancel", "sync")).cancelled).toBe(id);
  await project.exits(0, "send", "Tidy up");
  await project.exits(0, "cancel", "tidy-up");
  await project.exits(0, "retry", "tidy-up");
});

test("retry and skip are refused during an undo, which says what a signal left", async () => {
  const config = `check: 'test -e a || { ${HOLD}; }'`;
  const project = makeWorktreeRepo({ config, migrations: { "01.md": shell("touch a") } });
  await project.exits(0, "process");
  const undo = project.start(["undo", "01"]);
  await project.held();
  for (const command of ["retry", "skip"]) expect(await project.exits(1, command, "01")).toContain("is unfinished");
  undo.kill("SIGTERM");
  expect(await undo.done).toMatchObject({ code: 143, stderr: expect.stringContaining("01.md was not undone") });
  await project.exits(0, "retry", "01");
});
