import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { boardFiles, withBacklogCli } from "../support/board.ts";
import { filesIn, listTree } from "../support/git-hooks.ts";
import { decreeBin, repoRoot } from "../support/project.ts";
import {
  BRANCH,
  cloneOf,
  FAR,
  fails,
  forRoutine,
  HOLD,
  makeRepo,
  passes,
  sizeOf,
  startHeld,
  startWaiting,
  stop,
} from "../support/repo.ts";

const migrations = { "01-a.md": forRoutine("develop", "one") };
const files = { "app.txt": "committed\n", "notes.txt": "committed\n" };
const BREAK = "echo broken >>app.txt; echo half >>half.txt";

/** A project whose one migration fails all three attempts, in each of which the AI runs this bash. */
const failingWith = (run, spec) => makeRepo({ migrations, files, turns: [fails({ run })], ...spec });
const holdIn = (attempt) => `[ "$DECREE_ATTEMPT" != ${attempt} ] || { ${HOLD}; }`;
const modeOf = (project, name) => fs.statSync(project.path(name)).mode & 0o777;

/** Expects a flag that matches in the run's record, in what `process` printed, and in `status`. */
async function expectFlagged(project, output, pattern) {
  expect(await project.flags()).toMatch(pattern);
  expect(project.record("-0").flags).toContainEqual({ kind: expect.any(String), text: expect.stringMatching(pattern) });
  expect(output).toMatch(pattern);
  expect(await project.exits(0, "status")).toMatch(pattern);
}

test("failed work leaves the tree for two named stashes, and the person's uncommitted work stays", async () => {
  const project = failingWith(BREAK);
  project.must("echo mine >>app.txt; echo staged >>notes.txt; git add notes.txt; echo mine >new.txt");
  const state = () => [listTree(project.dir), project.must("git status --porcelain")];
  const before = state();
  await project.exits(1, "process");
  const [id] = project.runs();
  expect(state()).toEqual(before);
  expect(project.stashes()).toEqual([`decree-exhausted: ${id}`, `decree-failed: ${id} attempt 2`]);
  expect(project.must("git show stash:half.txt")).toBe("half\n");
});

describe("what a person brings into the tree is not rolled back with a failure:", () => {
  const CHANGE = "echo theirs >notes.txt; echo theirs >theirs.txt";
  /** Each gets ready, and returns the bash that makes the change. */
  const WAYS = {
    "an edit": () => CHANGE,
    "a commit": () => `${CHANGE}; git add notes.txt theirs.txt; git commit -qm theirs`,
    "a pull": (project) => {
      const upstream = cloneOf(project);
      upstream.must(CHANGE);
      upstream.commit("theirs");
      return `git pull -q --ff-only "${upstream.dir}" ${BRANCH}`;
    },
  };
  const theirs = { ...files, "notes.txt": "theirs\n", "theirs.txt": "theirs\n" };
  const waitingFor = (limit) => makeRepo({ migrations, files, turns: [{ run: BREAK, limit }, fails({ run: BREAK })] });

  test.each(Object.keys(WAYS))("%s during a usage-limit wait", async (way) => {
    const project = waitingFor(1);
    const change = WAYS[way](project);
    const running = await startWaiting(project);
    project.must(change);
    expect((await running.done).code).toBe(1);
    expect(listTree(project.dir)).toEqual(theirs);
  });

  test.each([
    ["an edit", "SIGINT"],
    ["a pull", "SIGKILL"],
  ])("%s during a wait whose runner got %s", async (way, signal) => {
    const project = waitingFor(FAR);
    await stop(await startWaiting(project), signal);
    project.must(WAYS[way](project));
    await project.endWait();
    await project.exits(1, "process");
    expect(listTree(project.dir)).toEqual(theirs);
  });

  test.each(["a commit", "a pull"])("%s during an attempt", async (way) => {
    const project = failingWith(`${BREAK}; ${holdIn(1)}`);
    const running = await startHeld(project);
    project.must(WAYS[way](project));
    project.release();
    expect((await running.done).code).toBe(1);
    expect(listTree(project.dir)).toEqual(theirs);
  });
});

describe("after a switch of branch during a failing attempt, nothing is restored", () => {
  async function switchedIn(attempt) {
    const project = failingWith(`echo half >>half.txt; ${holdIn(attempt)}`);
    project.must("git switch -qc other; echo other >app.txt; echo other >other.txt; git rm -q notes.txt");
    project.commit("other");
    project.must(`git switch -q ${BRANCH}`);
    const running = await startHeld(project);
    project.must("git switch -q other");
    project.release();
    const { code, output } = await running.done;
    expect([1, 4]).toContain(code);
    expect(listTree(project.dir)).toEqual({
      "app.txt": "other\n",
      "other.txt": "other\n",
      "half.txt": expect.any(String),
    });
    return { project, output };
  }

  test("in the last attempt, and that is flagged", async () => {
    const { project, output } = await switchedIn(3);
    await expectFlagged(project, output, /branch/);
  });

  test("in the first attempt, and the run's own branch is named", async () => {
    expect((await switchedIn(1)).output).toContain(BRANCH);
  });
});

describe("a file that another program has open", () => {
  test("keeps its inode, so that later writes are not lost", async () => {
    const project = failingWith("echo row >>dev.db");
    const fd = fs.openSync(project.path("dev.db"), "a");
    fs.writeSync(fd, "before\n");
    await project.exits(1, "process");
    fs.writeSync(fd, "after\n");
    const { ino } = fs.fstatSync(fd);
    fs.closeSync(fd);
    expect(fs.statSync(project.path("dev.db")).ino).toBe(ino);
    expect(project.read("dev.db")).toMatch(/^before\n.*after\n$/s);
  });

  test("as decree's own output is not the run's change", async () => {
    const project = failingWith(BREAK);
    project.write("nohup.out", "");
    const { ino } = fs.statSync(project.path("nohup.out"));
    expect((await project.sh('"$DECREE" process >>nohup.out 2>&1')).code).toBe(1);
    expect(fs.statSync(project.path("nohup.out")).ino).toBe(ino);
    expect(project.read("nohup.out")).toContain("FAILED");
    expect(filesIn(project.read(`${project.runDir("-0")}/changes.diff`))).toEqual(["app.txt", "half.txt"]);
    expect(project.linesOf("git stash show --name-only")).toEqual(["app.txt", "half.txt"]);
  });
});

describe("a file comes back as it was", () => {
  test.each([
    ["a lossy clean filter", "filter=strip", "code\nmore code\noutput: a day's results\n"],
    ["a lossy clean filter that hides the whole edit", "filter=strip", "code\noutput: a day's results\n"],
    ["a line-end rule", "text eol=lf", "code\r\nmore code\r\n"],
  ])("under %s", async (_, rule, mine) => {
    const project = failingWith("echo broken >book.nb", {
      files: { ".gitattributes": `*.nb ${rule}\n`, "book.nb": "code\n" },
    });
    project.must("git config filter.strip.clean 'sed /^output/d'");
    project.write("book.nb", mine);
    await project.exits(1, "process");
    expect(project.read("book.nb")).toBe(mine);
  });

  test.each([
    ["changed", "echo broken >>app.txt"],
    ["deleted", "rm -f app.txt"],
  ])("with its whole mode, after the attempt %s it", async (_, run) => {
    const project = failingWith(run);
    project.must("echo mine >>app.txt; chmod 640 app.txt");
    await project.exits(1, "process");
    expect([project.read("app.txt"), modeOf(project, "app.txt")]).toEqual(["committed\nmine\n", 0o640]);
  });
});

describe("an untracked key that only its owner may read", () => {
  async function withKey(run) {
    const project = failingWith(run);
    project.must("echo a-made-up-key >deploy.key; chmod 600 deploy.key");
    const output = await project.exits(1, "process");
    const copies = await project.sh(
      "git cat-file --batch-all-objects --batch | grep -ac a-made-up-key; grep -rl a-made-up-key .git .decree",
    );
    expect([copies.output, modeOf(project, "deploy.key")]).toEqual(["0\n", 0o600]);
    return { project, output };
  }

  test("is copied nowhere", async () => {
    const { project } = await withKey(BREAK);
    expect(project.read("deploy.key")).toBe("a-made-up-key\n");
  });

  test("keeps its mode when the attempt changes it, and is flagged", async () => {
    const { project, output } = await withKey("echo more >>deploy.key");
    await expectFlagged(project, output, /deploy\.key/);
  });
});

test.each([
  [".env", ".env.local", ".env.local"],
  ["private", "config", "config/token"],
])("an ignored %s that the attempt renamed to %s stays, flagged", async (from, to, path) => {
  const project = failingWith(`${BREAK}; [ ! -e ${from} ] || mv ${from} ${to}`, {
    files: { ...files, ".gitignore": ".env\nprivate/\n", ".env": "only copy\n", "private/token": "only copy\n" },
  });
  const output = await project.exits(1, "process");
  expect(listTree(project.dir)).toMatchObject({ ...files, [path]: "only copy\n" });
  expect(project.exists("half.txt")).toBe(false);
  await expectFlagged(project, output, new RegExp(to));
});

describe("failed work is rolled back, or flagged as staying,", () => {
  const WORK = 'echo half >"half-$DECREE_ATTEMPT.txt"';

  async function expectNothingUnsaid(project) {
    project.write("theirs.txt", "theirs\n");
    await project.exits(1, "process");
    const flags = await project.flags();
    const left = project.list(".").filter((name) => name.startsWith("half-"));
    expect(left.filter((name) => !flags.includes(name))).toEqual([]);
    expect([project.read("theirs.txt"), project.dead().length]).toEqual(["theirs\n", 1]);
  }

  test.each([1, 3])("after kill -9 in attempt %d of 3", async (attempt) => {
    const project = failingWith(`${WORK}; ${holdIn(attempt)}`);
    await stop(await startHeld(project), "SIGKILL");
    await expectNothingUnsaid(project);
  });

  test("after a budget stop between attempts", async () => {
    const project = failingWith(WORK);
    await project.exits(4, "process", "--max-cost", "0.005");
    await expectNothingUnsaid(project);
  });
});

describe("an untracked file of over 10 MiB", () => {
  const SIZE = 11 << 20;
  const REWRITE = `head -c ${SIZE} /dev/urandom >data.bin`;

  test("is left out of snapshots, and named", async () => {
    const project = makeRepo({
      migrations: Object.fromEntries(["01-a.md", "02-b.md", "03-c.md"].map((name) => [name, migrations["01-a.md"]])),
      turns: [passes({ run: `${REWRITE}; echo work >>app.txt` })],
    });
    project.must(REWRITE);
    const output = await project.exits(0, "process");
    expect(sizeOf(project.path(".git"))).toBeLessThan(SIZE / 2);
    expect(output).toContain("data.bin");
  });

  test("that a failing attempt changed stays, flagged", async () => {
    const project = failingWith(`${BREAK}; echo more >>data.bin`);
    project.must(REWRITE);
    const output = await project.exits(1, "process");
    expect(sizeOf(project.path(".git"))).toBeLessThan(SIZE / 2);
    expect(fs.statSync(project.path("data.bin")).size).toBeGreaterThanOrEqual(SIZE);
    await expectFlagged(project, output, /data\.bin/);
  });
});

test("a project in a package names the sibling that its failed attempts changed", async () => {
  const project = failingWith(`${BREAK}; echo broken >>../shared/util.txt`, {
    folder: "repo/packages/api",
    top: "../..",
    files: { ...files, "../shared/util.txt": "committed\n", "../web/page.txt": "committed\n" },
  });
  project.write("../web/page.txt", "mine\n");
  const output = await project.exits(1, "process");
  expect([listTree(project.dir), project.read("../web/page.txt")]).toEqual([files, "mine\n"]);
  await expectFlagged(project, output, /shared\/util\.txt/);
  expect(await project.flags()).not.toContain("page.txt");
});

test("the summary and status say that decree's stashes lie on top of the person's", async () => {
  const project = failingWith(BREAK);
  project.must("echo bedtime >>notes.txt; git stash -q");
  const output = await project.exits(1, "process");
  expect(project.stashes()).toHaveLength(3);
  expect(output).toContain("stash@{");
  expect(await project.exits(0, "status")).toContain("stash@{");
});

test("the failing commits of an agent that gave up are flagged, with the command that removes them", async () => {
  const project = makeRepo({
    files: { ...files, ...boardFiles({ 1: {} }), "agents/dev.md": "Work well.\n" },
    turns: [{ run: "echo broken >>app.txt; git commit -qm broken app.txt" }],
    env: { LETSDO_RETRY_BASE: "0" },
  });
  await withBacklogCli(project).exits(1, "agent", "dev", "--once");
  expect(project.linesOf("git log --format=%s")).toEqual(["broken", "broken", "broken", "start"]);
  expect(await project.flags()).toMatch(/git (reset|revert)/);
  expect(project.must("git status --porcelain app.txt")).toBe("");
});

test("prune in one linked worktree keeps the snapshots of another's run with the same id", async () => {
  // An id holds the minute in which its run began, so a pair of runs that straddles two is made again.
  for (;;) {
    const project = makeRepo({ migrations, turns: [passes({ run: "pwd >made.txt" })] });
    const snapshots = () => project.linesOf("git for-each-ref refs/decree");
    project.must(`git worktree add -q ../linked; cd ../linked; "${decreeBin}" process`);
    const linked = snapshots();
    await project.exits(0, "process");
    if (project.list("../linked/.decree/runs")[0] !== project.runs()[0]) continue;
    expect(linked).not.toEqual([]);
    expect((await project.json("prune", "--older-than", "0s")).deleted).toHaveLength(1);
    expect(snapshots()).toEqual(linked);
    return;
  }
});

// In bash 3.2, `set -e` ends the script when such a call fails, even if its function stands before `||` or after `if`.
describe("shipped shell", () => {
  const CALL = /(^|[;&|({!]|\b(then|do|else|if|elif|while|until))\s*(\w+=\S*\s+)*command\s+(?!-[vV]\b)/;
  const FUNCTION = /^( *)(?:function +[\w:-]+(?: *\(\))?|[\w:-]+ *\(\)) *[{(](.*[})] *$|[\s\S]*?^\1[})])/gm;
  const callsIn = (script) =>
    [...script.matchAll(FUNCTION)]
      .flatMap(([text]) => text.split("\n"))
      .filter((line) => !/^\s*#/.test(line) && CALL.test(line));

  test("is searched for `command PROGRAM` in functions only", () => {
    expect(callsIn('git() {\n  command git "$@"\n}\nls() { command ls; }\n')).toHaveLength(2);
    expect(callsIn('has() {\n  command -v "$1"\n  # command git\n}\ncommand git status\n')).toEqual([]);
  });

  test("never calls a program through `command` in a function", () => {
    const scripts = ["{templates,examples}/**/*.sh", "scripts/release/install.sh", "bin/*"].flatMap((pattern) => [
      ...new Bun.Glob(pattern).scanSync({ cwd: repoRoot, dot: true }),
    ]);
    expect(scripts.length).toBeGreaterThan(5);
    const found = scripts.flatMap((file) =>
      callsIn(fs.readFileSync(join(repoRoot, file), "utf8")).map((line) => `${file}: ${line}`),
    );
    expect(found).toEqual([]);
  });
});
