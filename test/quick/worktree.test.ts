import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { makeProject, message, routine } from "../support/project.ts";
import { cloneOf, FAR, fails, forRoutine, passes, resumed, startWaiting, stop } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const develop = (body = "# Add a store") => ({ "01.md": forRoutine("develop", body) });
const COUNT_SETUP = `setup: 'echo x >>"$HOME/setups"; mkdir -p node_modules; cp package-lock.json node_modules/lock'`;
const setups = (project) => project.lines(project.inHome("setups")).length;

test("a migration lands as one commit, with its spec, its ledger line and its receipt", async () => {
  const run =
    'test ! -e "$DECREE_CHECKOUT/store.js"; git switch -qc mine; git add -A; git commit -qm own; echo y >more.js';
  const text = "Items live in store.js.\n---\nCOMMIT: feat: add a store\nVERDICT: PASS";
  const project = makeWorktreeRepo({
    migrations: develop(),
    turns: [passes({ write: { "store.js": "x\n" }, run, text })],
  });
  await project.exits(0, "process");
  const [id] = project.runs();
  expect([project.subjects(), project.landed(), project.dirty()]).toEqual([
    ["feat: add a store"],
    ["more.js", "store.js"],
    [],
  ]);
  expect(project.must("git log -1 --format=%b")).toStartWith("Items live in store.js.");
  expect(project.linesOf("git log -1 --format='%(trailers)'")).toEqual([
    `Decree-Run: ${id}`,
    "Decree-Migration: 01.md",
  ]);
  expect(project.record("").commit).toBe(project.must("git rev-parse HEAD").trim());
  expect(project.must("git diff-index HEAD; git log -1 --format=%s mine")).toBe("own\n");
  const clone = cloneOf(project);
  expect(clone.receipt("01.md")).toMatchObject({ outcome: "done", run: id, files: ["more.js", "store.js"] });
  expect(await clone.exits(0, "status")).toContain("Processed: 1 of 1");
});

test("a first night needs nothing committed but the project, and no git identity", async () => {
  const env = Object.fromEntries(
    ["AUTHOR", "COMMITTER"].flatMap((who) => ["NAME", "EMAIL"].map((what) => [`GIT_${who}_${what}`, undefined])),
  );
  const project = makeProject({ bare: true, files: { "app.txt": "" }, env });
  await project.sh(
    'git init -q; git add -A; git -c user.name=p -c user.email=p@example.com commit -qm start; "$DECREE" init --ai claude',
  );
  project.write(".decree/routines/own.sh", routine("echo work >app.txt"));
  project.write(".decree/migrations/01.md", message({ routine: "own", workspace: "Worktree" }, "# First\n"));
  project.write(".decree/migrations/02.md", message({ draft: true }));
  expect((await project.run("process")).code).toBe(4);
  const { stdout } = await project.sh("git log -1 --format='%an %s'; git status --porcelain");
  expect(stdout).toBe("decree First\n?? .decree/migrations/02.md\n?? .decree/routines/own.sh\n");
});

test("with no commit yet, runs use the checkout and say so", async () => {
  const project = makeProject({
    config: "workspace: worktree",
    routines: { develop: "touch made" },
    migrations: { "1.md": "1" },
  });
  await project.sh("git init -q");
  const { code, stderr } = await project.run("process");
  expect([code, project.exists("made"), stderr]).toEqual([0, true, expect.stringContaining("no commit yet")]);
});

test("the config's workspace holds for migrations only, and the nearest setting wins", async () => {
  const where = (name) => `[ "$DECREE_PROJECT_ROOT" = "$DECREE_CHECKOUT" ] || echo ${name} >>"$HOME/ran"`;
  const own = (name, workspace) => message({ routine: "sh", workspace }, `${where(name)}\n`);
  const project = makeWorktreeRepo({
    inbox: { "a.md": shell(where("a")), "b.md": own("b", "worktree") },
    migrations: { "1.md": shell(where("1")), "2.md": own("2", "checkout") },
  });
  await project.exits(0, "process");
  // A run that changes nothing and has no ledger line makes no commit.
  expect([project.ran(), project.subjects().length, project.ledger()]).toEqual([["b", "1"], 1, ["1.md", "2.md"]]);
});

test("a retry goes on from the failed work, the last attempt starts afresh, and dead work leaves no trace", async () => {
  const work = 'ls -A | grep -v "^\\." | paste -sd, - >>"$HOME/ran"; touch work$DECREE_ATTEMPT ignored';
  const project = makeWorktreeRepo({
    config: "check: touch dropping; false",
    files: { app: "", ".gitignore": "ignored\n" },
    migrations: { "1.md": shell(work) },
  });
  await project.exits(1, "process");
  expect(project.ran()).toEqual(["app", "app,ignored,work1", "app"]);
  expect([project.subjects(), project.dirty(), project.stashes()]).toEqual([[], ["?? .decree/migrations/"], []]);
  expect(project.must(`git ls-tree --name-only refs/decree/${project.runs()[0]}/attempt-2`)).toContain(
    "work1\nwork2\n",
  );
  expect(await project.exits(0, "log", "1", "--diff")).toContain("b/work3");
  await project.exits(1, "process");
  expect(project.ran()[3]).toBe("app");
});

test("what the check or afterEach writes, a dependency folder, and edits to the ledger do not land", async () => {
  const work = "mkdir node_modules; touch work node_modules/x; git add -A; echo 9.md >>.decree/processed.md";
  const project = makeWorktreeRepo({
    config: "check: touch coverage",
    routines: { after: "touch after" },
    migrations: { "1.md": shell(work), "2.md": shell("test -e node_modules/x; test ! -e after; test ! -e coverage") },
  });
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace("git-stash-changes", "after"));
  await project.exits(0, "process");
  expect([project.linesOf("git ls-files ':!.decree'"), project.ledger()]).toEqual([["work"], ["1.md", "2.md"]]);
  expect(project.must("git show HEAD:.decree/processed.md")).toBe("1.md\n2.md\n");
});

test("a session resumes in the same worktree after a limit and a restart", async () => {
  const turns = [
    { write: { "half.js": "x" }, limit: FAR },
    passes({ run: "test -e half.js", write: { "rest.js": "y" } }),
  ];
  const project = makeWorktreeRepo({ migrations: develop(), turns });
  await stop(await startWaiting(project), "SIGKILL");
  await project.exits(0, "prune", "--older-than", "0s");
  await project.endWait();
  await project.exits(0, "process");
  const [first, second] = project.ai.calls().map(({ env }) => env.PWD);
  expect([resumed(project.ai), second, project.landed()]).toEqual([
    [false, "session-1"],
    first,
    ["half.js", "rest.js"],
  ]);
});

describe("a chain", () => {
  const send = (line) => `decree send --routine sh '${line}'`;
  const chain = (step) => ({ "1.md": shell(`touch one; ${send(step)}`), "2.md": shell("test -e one; touch later") });

  test("shares a worktree, and lands once when it has ended", async () => {
    const project = makeWorktreeRepo({ migrations: chain('test -e one; test ! -e "$DECREE_CHECKOUT/one"; touch two') });
    await project.exits(0, "process", "--max-runs", "5");
    expect(project.linesOf("git show --name-only --format= HEAD~1 -- . ':!.decree'")).toEqual(["one", "two"]);
    expect([project.subjects().length, project.dirty()]).toEqual([2, []]);
  });

  test.each([
    ["retry", ["later", "one", "two"]],
    ["skip", ["later", "one"]],
  ])("with a dead step lands nothing until a %s", async (command, files) => {
    const project = makeWorktreeRepo({ migrations: chain('touch two; test -e "$HOME/go"') });
    await project.exits(1, "process");
    project.release();
    await project.exits(0, command, "1");
    expect([project.subjects(), project.ledger()]).toEqual([[], []]);
    await project.exits(0, "process");
    expect([project.linesOf("git ls-files ':!.decree'"), project.ledger(), project.subjects().length]).toEqual([
      files,
      ["1.md", "2.md"],
      2,
    ]);
    expect(project.receipt("1.md").flags).toHaveLength(command === "skip" ? 1 : 0);
  });

  test("that began in the checkout lands a worktree step's work, though a later step names no worktree", async () => {
    const line = "decree send --routine sh --set workspace=worktree 'touch one'; decree send --routine sh 'touch two'";
    const project = makeWorktreeRepo({ inbox: { "a.md": shell(line) } });
    await project.exits(0, "process");
    expect([project.landed(), project.dirty()]).toEqual([["one", "two"], []]);
  });

  test("of a plain message lands though its follow-up is refused", async () => {
    const line = "touch one; printf -- '---\\na: [\\n---\\n' >.decree/outbox/bad.md";
    const project = makeWorktreeRepo({ inbox: { "a.md": message({ routine: "sh", workspace: "worktree" }, line) } });
    await project.exits(1, "process");
    expect(project.landed()).toEqual(["one"]);
  });
});

describe("setup", () => {
  const files = { "package-lock.json": "1\n" };

  test("runs in a new worktree, and again before the check once a lockfile has changed", async () => {
    const project = makeWorktreeRepo({
      config: `${COUNT_SETUP}\ncheck: cmp package-lock.json node_modules/lock`,
      files,
      migrations: {
        "1.md": shell("touch a"),
        "2.md": shell("touch b"),
        "3.md": shell("echo 2 >package-lock.json"),
        "4.md": shell("touch d"),
      },
    });
    await project.exits(0, "process");
    expect([setups(project), project.starts()]).toEqual([2, 4]);
  });

  test("follows from a lockfile that the first migration brings, and cannot move the shared hooks", async () => {
    const npm =
      'echo "$* $(git rev-parse --git-path hooks)" >>"$HOME/ran"; mkdir -p node_modules; touch node_modules/x';
    const project = makeWorktreeRepo({
      config: "check: test -e node_modules/x",
      programs: { npm },
      migrations: { "1.md": shell("touch package.json package-lock.json") },
    });
    await project.exits(0, "process");
    expect([project.ran(), project.landed()]).toEqual([
      [expect.stringMatching(/^ci .*\/decree\/worktrees\//)],
      ["package-lock.json", "package.json"],
    ]);
  });

  test("that fails is exit 4, and the next start sees the commit that mends it", async () => {
    const project = makeWorktreeRepo({
      config: "setup: test -e mended",
      files,
      migrations: { "1.md": shell("touch a") },
    });
    expect(await project.exits(4, "process")).toContain("setup failed: `test -e mended` exited with code 1");
    expect([project.starts(), project.dead()]).toEqual([0, []]);
    project.must("touch mended; git add mended; git commit -qm mended");
    await project.exits(0, "process");
    expect(project.record("").attempts).toBe(1);
  });

  test("that fails only warns with no lockfile, and fails the attempt that changed one", async () => {
    const project = makeWorktreeRepo({
      config: "setup: grep -q good package-lock.json\ncheck: 'true'",
      migrations: { "1.md": shell('echo "${DECREE_PREVIOUS_FAILURE:+good}" >package-lock.json') },
    });
    expect(await project.exits(0, "process")).toContain("no lockfile yet");
    expect(project.record("").attempt_log.map(({ reason }) => reason)).toEqual([
      expect.stringContaining("lockfile changed"),
      undefined,
    ]);
  });
});

test("the ignored files that .worktreeinclude names are copied in, kept up to date, and never committed", async () => {
  const read = 'cat .env >>"$HOME/ran"; test ! -e other; test ! -L .env; echo changed >>.env; rm -f .gitignore';
  const files = { ".gitignore": ".env\nother\n", ".worktreeinclude": ".env\n", ".env": "one\n", other: "" };
  const project = makeWorktreeRepo({ files, migrations: { "1.md": shell(read.replace("; rm -f .gitignore", "")) } });
  await project.exits(0, "process");
  project.write(".env", "two\n");
  project.write(".decree/migrations/2.md", shell(read));
  await project.exits(0, "process");
  expect([project.ran(), project.read(".env"), project.landed()]).toEqual([["one", "two"], "two\n", [".gitignore"]]);
});

describe("before the first AI call, a check that", () => {
  const turns = [passes({ write: { made: "x" } })];

  test("passes only in the checkout stops decree, which says what the worktree lacks", async () => {
    const files = { ".gitignore": ".env\n", ".env": "" };
    const project = makeWorktreeRepo({ config: "check: test -e .env", files, migrations: develop(), turns });
    expect(await project.exits(4, "process")).toContain("an ignored file (.env)");
    expect(project.ai.calls()).toEqual([]);
    project.write(".worktreeinclude", ".env\n");
    expect(await project.exits(0, "process")).toContain("do not see these uncommitted files: .worktreeinclude");
  });

  test("fails in both places warns, and the AI is told", async () => {
    const migrations = { ...develop(), "02.md": forRoutine("develop", "More") };
    const project = makeWorktreeRepo({
      config: "check: test -e made",
      migrations,
      turns: [...turns, passes({ write: { more: "x" } })],
    });
    const output = await project.exits(0, "process");
    expect(output.match(/trying the check first|fails before any work/g)).toHaveLength(2);
    expect(project.ai.calls().map(({ prompt }) => prompt.includes("already failed"))).toEqual([true, false]);
  });
});

test("a worktree run waits for the uncommitted work of a migration that ran in the checkout", async () => {
  const migrations = {
    "1.md": message({ routine: "sh", workspace: "checkout" }, "touch one\n"),
    "2.md": shell("test -e one"),
  };
  const project = makeWorktreeRepo({ migrations });
  expect(await project.exits(4, "process")).toContain("the work of 1.md lies uncommitted in the checkout");
  project.commit("one");
  await project.exits(0, "process");
  expect(project.starts()).toBe(2);
});

describe("a project", () => {
  test("in a subfolder runs in its copy, and lands changes beside it too", async () => {
    const project = makeWorktreeRepo({
      folder: "repo/packages/api",
      top: "../..",
      migrations: {
        "1.md": shell(`touch own ../shared; mkdir -p deep; cd deep; decree send --routine sh 'touch step'`),
      },
    });
    await project.exits(0, "process");
    expect([project.landed(), project.dirty()]).toEqual([
      ["packages/api/own", "packages/api/step", "packages/shared"],
      [],
    ]);
  });

  test.each([
    ["in a linked worktree", "git worktree add -q -b side ../linked; cd ../linked", "side"],
    ["on a detached HEAD", "git checkout -q --detach", "HEAD"],
  ])("%s lands there, and moves no other branch", async (_, go, branch) => {
    const project = makeWorktreeRepo({ files: { ".decree/migrations/1.md": shell("touch made") } });
    const { stdout } = await project.sh(
      `${go}; "$DECREE" >&2; git rev-parse --abbrev-ref HEAD; ls; git status --porcelain; git log --format=%s nightshift`,
    );
    expect(stdout).toBe(`${branch}\nmade\nstart\n`);
  });

  test("has its submodules checked out, and a change inside one fails the attempt", async () => {
    const project = makeWorktreeRepo({
      migrations: { "1.md": shell("cat lib/file >copy"), "2.md": shell("echo x >>lib/file") },
    });
    project.must(`git init -q ../lib; (cd ../lib; echo lib >file; git add -A; git commit -qm lib)
      git -c protocol.file.allow=always submodule add -q "$PWD/../lib" lib; git commit -qm lib`);
    await project.exits(1, "process");
    expect([project.read("copy"), project.read("lib/file"), project.record("").reason]).toEqual([
      "lib\n",
      "lib\n",
      expect.stringContaining("submodule"),
    ]);
  });

  test("with a content filter, as LFS is, gets its files smudged", async () => {
    const project = makeWorktreeRepo({
      files: { ".gitattributes": "*.bin filter=upper\n" },
      migrations: { "1.md": shell("echo one >a.bin"), "2.md": shell("grep one a.bin; echo two >a.bin") },
    });
    project.must("git config filter.upper.clean 'tr a-z A-Z'; git config filter.upper.smudge 'tr A-Z a-z'");
    await project.exits(0, "process");
    expect([project.read("a.bin"), project.must("git cat-file blob HEAD:a.bin"), project.dirty()]).toEqual([
      "two\n",
      "TWO\n",
      [],
    ]);
  });

  test("that git ignores .decree/ in lands only the work", async () => {
    const project = makeWorktreeRepo({
      files: { ".gitignore": ".decree/\n" },
      migrations: { "1.md": shell("touch made"), "2.md": shell("true") },
    });
    await project.exits(0, "process");
    expect([project.linesOf("git ls-files"), project.subjects().length, project.ledger()]).toEqual([
      [".gitignore", "made"],
      1,
      ["1.md", "2.md"],
    ]);
  });
});

test("a worktree that was deleted is made again", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell('pwd >"$HOME/ran"') } });
  await project.exits(0, "process");
  fs.rmSync(project.ran()[0], { recursive: true });
  project.write(".decree/migrations/2.md", shell("touch made"));
  await project.exits(0, "process");
  expect([project.landed(), project.linesOf("git worktree list").length]).toEqual([["made"], 2]);
});

test("a run that deletes its worktree's .git cannot reach a repository above it", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("rm -f .git; touch made") } });
  project.must('git init -q "$HOME"; touch "$HOME/mine"');
  expect((await project.sh('XDG_STATE_HOME=$HOME/state "$DECREE"')).code).toBe(1);
  expect([project.must('git -C "$HOME" ls-files'), project.exists(project.inHome("mine"))]).toEqual(["", true]);
});

test("an AI that fails leaves the checkout as it was", async () => {
  const project = makeWorktreeRepo({
    migrations: develop(),
    files: { app: "old" },
    turns: [fails({ write: { app: "new" } })],
  });
  await project.exits(1, "process");
  expect([project.read("app"), project.subjects()]).toEqual(["old", []]);
});

test("what a check or afterEach leaves in the worktree never lands with the run that follows at once", async () => {
  const project = makeWorktreeRepo({
    config: "check: touch by-check",
    migrations: { "01.md": shell("touch a"), "02.md": shell("touch b"), "03.md": shell("touch c") },
    routines: { litter: '[ "$DECREE_MIGRATION" != 02.md ] || touch by-hook' },
  });
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace('git-stash-changes"', 'litter"'));
  expect(project.read(".decree/config.yml")).toMatch(/afterEach: .litter/);
  expect((await project.run("process")).code).toBe(0);
  expect(project.linesOf("git ls-files by-check by-hook a b c")).toEqual(["a", "b", "c"]);
});
