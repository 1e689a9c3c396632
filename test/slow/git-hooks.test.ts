import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { projectAt } from "../../src/project/layout.ts";
import { forgetRun } from "../../src/workspace/checkout.ts";
import { deleteSnapshots, isStillThere, stashNotice } from "../../src/workspace/past-runs.ts";
import { checkoutFor, checkoutProcess, layoutOf } from "../support/checkout.ts";
import { filesIn, makeHookProject } from "../support/git-hooks.ts";
import { waitFor } from "../support/project.ts";

const files = { "a.txt": "a\n", "src/b.txt": "b\n" };
const WRECK = "echo wrecked > a.txt; rm -r src; mkdir -p new/deep; echo new > new/deep/c.txt";

describe("snapshots and restores", () => {
  test("a success is quiet, stays in the tree, and leaves snapshots and a diff but no stash", async () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    const run = checkoutFor(project);
    expect(await run.passes("echo more >> a.txt; echo c > c.txt")).toBe("");
    expect(project.tree()).toEqual({ ...files, "a.txt": "a\nmore\n", "c.txt": "c\n", "mine.txt": "mine\n" });
    expect(project.snapshots()).toEqual(["run-0/attempt-1", "run-0/baseline"]);
    expect(project.must("git show decree/run-0/baseline:mine.txt")).toBe("mine\n");
    expect(filesIn(run.diff())).toEqual(["a.txt", "c.txt"]);
    expect(project.stashes()).toEqual([]);
  });

  test("the second attempt builds on the first, and the last starts from the baseline", async () => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project, { attempts: 3 });
    await run.fails("echo 1 >> a.txt");
    await run.fails("echo 2 >> a.txt", 2);
    expect(project.read("a.txt")).toBe("a\n1\n2\n");
    await run.fails("echo 3 >> a.txt", 3);
    expect(project.tree()).toEqual(files);
    expect(project.stashes()).toEqual(["decree-exhausted: run-0", "decree-failed: run-0 attempt 2"]);
    expect(project.must("git show stash@{0}:a.txt stash@{1}:a.txt")).toBe("a\n3\na\n1\n2\n");
    expect(run.diff()).toEndWith(" a\n+3\n");
  });

  test("a file that a person edits between attempts stays whole, with the attempt's work in it", async () => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project, { attempts: 2 });
    await run.fails("echo 1 >> a.txt; rm -r src");
    project.must("echo mine >> a.txt");
    await run.fails("echo 2 >> a.txt", 2);
    expect(project.tree()).toEqual({ ...files, "a.txt": "a\n1\nmine\n" });
  });

  test("a restore names the files that it took out", async () => {
    const said = await checkoutFor(makeHookProject({ files })).fails(`${WRECK}; touch z{1..20}`);
    expect(said).toMatch(/^Restored the baseline.*: a.txt, new\/deep\/c.txt, .* and 13 more$/);
  });

  test("a failure that changed nothing adds no stash", async () => {
    const project = makeHookProject({ files });
    expect(await checkoutFor(project).fails("true")).toBe("");
    expect(project.stashes()).toEqual([]);
  });

  test("plain git stash shows only the failed work, and applies it beside the user's own", async () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    await checkoutFor(project).fails(WRECK);
    expect(project.exists("new")).toBe(false);
    expect(project.must("git stash show --name-status")).toBe("M\ta.txt\nA\tnew/deep/c.txt\nD\tsrc/b.txt\n");
    project.must("git stash apply");
    expect(project.tree()).toEqual({ "a.txt": "wrecked\n", "new/deep/c.txt": "new\n", "mine.txt": "mine\n" });
  });

  test.each(["git add -A; git stash apply", "git stash show -p --binary | git apply"])(
    "failed work on uncommitted files comes back with: %s",
    async (command) => {
      const project = makeHookProject({ files });
      project.must("echo mine | tee -a a.txt mine.txt");
      await checkoutFor(project).fails("echo more | tee -a a.txt mine.txt; printf '\\0' > blob");
      project.must(command);
      expect(project.tree()).toEqual({ ...files, "a.txt": "a\nmine\nmore\n", "mine.txt": "mine\nmore\n", blob: "\0" });
    },
  );

  test("staged, unstaged and untracked work comes back, and the index is never written", async () => {
    const project = makeHookProject({ files });
    project.must(
      "echo staged > a.txt; git add a.txt; echo unstaged >> a.txt; echo u > src/u; echo n > n; git add -N n",
    );
    const [tree, index] = [project.tree(), fs.readFileSync(project.path(".git/index"))];
    await checkoutFor(project).fails(`${WRECK}; rm n`);
    expect(project.tree()).toEqual(tree);
    expect(fs.readFileSync(project.path(".git/index"))).toEqual(index);
  });

  test("a routine's commits stay with their files, and the flag's command removes them", async () => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project, { attempts: 2 });
    await run.fails("echo c > c.txt; git add c.txt; git commit -qm one");
    const said = await run.fails("echo 2 > a.txt; git commit -qam two; sleep 1.1; echo more | tee -a a.txt d.txt", 2);
    expect(project.tree()).toEqual({ ...files, "a.txt": "2\n", "c.txt": "c\n" });
    expect(filesIn(run.diff())).toEqual(["a.txt", "c.txt", "d.txt"]);
    expect(said).not.toContain("Restored the baseline");
    project.must(/2 commits.*: (git .*)/.exec(said)[1]);
    expect([project.must("git log --format=%s"), project.tree()]).toEqual(["start\n", files]);
  });

  test("the user's files come back after the routine's git clean -fdx", async () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    await checkoutFor(project).fails("git clean -qfdx");
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
  });
});

describe("what is left alone", () => {
  test.each([
    [".decree/migrations", {}],
    ["backlog/tasks", {}],
    [".backlog/tasks", {}],
    [
      "ops/my board/tasks",
      { "backlog.config.yml": 'project_name: x\r\nbacklog_directory: "./ops/my board/" # it\r\n' },
    ],
  ])("%s is neither stashed nor restored", async (folder, config) => {
    const project = makeHookProject({ files: { ...files, ...config, [`${folder}/1.md`]: "old\n" } });
    const run = checkoutFor(project);
    await run.fails(`rm -f a.txt backlog.config.yml; cd '${folder}'; echo edited > 1.md; echo added > 2.md`);
    expect([project.read(`${folder}/1.md`), project.read(`${folder}/2.md`)]).toEqual(["edited\n", "added\n"]);
    expect(project.must("git stash show") + run.diff()).not.toContain(".md");
    expect(project.read("a.txt")).toBe("a\n");
  });

  test.each(["../outside", "/absolute", ".", "./", "''"])("a board at %s is not taken at its word", async (folder) => {
    const project = makeHookProject({ files: { ...files, "backlog.config.yml": `backlog_directory: ${folder}\n` } });
    await checkoutFor(project).fails(WRECK);
    expect(project.tree()).toMatchObject(files);
  });

  test("ignored files stay out of snapshots and in the tree, even when the attempt drops their rule", async () => {
    const ignored = { ".env": "secret\n", "cache/é x": "x\n", "logs/a.log": "log\n" };
    const project = makeHookProject({ files: { ...files, ...ignored, ".gitignore": ".env\ncache/\n*.log\n" } });
    const run = checkoutFor(project);
    await run.fails("rm .gitignore; echo y > cache/y; echo notes > logs/README");
    expect(project.tree()).toEqual({ ...files, ...ignored, ".gitignore": ".env\ncache/\n*.log\n", "cache/y": "y\n" });
    expect(filesIn(run.diff())).toEqual([".gitignore", "logs/README"]);
  });

  test("an untracked file that the attempt ignores and overwrites still comes back", async () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    await checkoutFor(project).fails("echo mine.txt > .gitignore; echo lost > mine.txt");
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
  });

  test("an ignored file or link in the way of a restore is kept, and named", async () => {
    const project = makeHookProject({ files: { ...files, "keep/b.txt": "kept\n" } });
    const output = await checkoutFor(project).fails(
      "printf '*.log\\nsrc\\n' > .gitignore; rm -r a.txt src; mkdir a.txt; echo log > a.txt/x.log; ln -s keep src",
    );
    expect(project.tree()).toEqual({ "a.txt/x.log": "log\n", "keep/b.txt": "kept\n", src: "-> keep" });
    expect(output).toMatch(/not restored.*: a.txt\n.*not restored.*: src\/b.txt/);
  });

  test("submodules and nested repositories, with or without commits", async () => {
    const project = makeHookProject({ files });
    project.must(`git init -q ../lib; (cd ../lib; echo l > l; git add l; git commit -qm l)
      git -c protocol.file.allow=always submodule -q add ../lib lib; git init -q 'my repo'; echo n > 'my repo/n'`);
    const run = checkoutFor(project);
    await run.fails(
      `${WRECK}; echo 2 > lib/l; git -C lib commit -qam 2; rm -rf 'my repo/.git'; git init -q made; echo m > made/m`,
    );
    expect(project.tree()).toMatchObject({ ...files, "lib/l": "2\n", "my repo/n": "n\n", "made/m": "m\n" });
    expect(filesIn(run.diff())).toEqual(["a.txt", "new/deep/c.txt", "src/b.txt"]);
  });

  test("a file that cannot be read is named, and stops nothing", () => {
    const project = makeHookProject({ files });
    project.must("echo x > locked; chmod 0 locked; echo mine > mine.txt");
    // Root can read anything, unless it gives that up.
    const asUser = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] : [];
    const code = `console.log(await run.fails(() => Bun.write("mine.txt", "wrecked")))`;
    const { stdout } = Bun.spawnSync([...asUser, ...checkoutProcess(project, "run-0", code)], { cwd: project.dir });
    expect(`${stdout}`).toContain("Left out of snapshots (unreadable): locked");
    project.must("chmod 644 locked");
    expect(project.tree()).toEqual({ ...files, locked: "x\n", "mine.txt": "mine\n" });
  });
});

describe("kinds of repository", () => {
  const conflict = `git init -q; git add -A; git commit -qm 0; git checkout -qb other
    echo 1 | tee c .decree/processed.md; git add -A; git commit -qm 1; git checkout -q -
    echo 2 | tee c .decree/processed.md; git add -A; git commit -qm 2; ! git merge other`;
  const strict = `git init -q; git add -A; git commit -qm 0
    for setting in user.useConfigOnly commit.gpgSign core.splitIndex core.safecrlf diff.noprefix; do git config $setting true; done
    git config status.showUntrackedFiles no; git config color.ui always; git update-index --split-index
    mkdir -p .git/hooks; printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*`;
  const worktree = `git init -q ../main; git -C ../main commit -q --allow-empty -m 0
    git -C ../main worktree add -q --detach ../linked; mv ../linked/.git .; git worktree repair; git add -A; git commit -qm 1`;
  test.each([
    ["with no commit", { setUp: "git init -q" }],
    ["in the middle of a merge", { setUp: conflict }],
    ["with strict settings and hooks of its own", { setUp: strict }],
    ["that is a linked worktree", { setUp: worktree }],
    ["above the project", { folder: "top/it's [é] *", setUp: "git init -q ..; git add -A; git commit -qm 0" }],
  ])("one %s, and no git identity", async (_, spec) => {
    const project = makeHookProject({ files, ...spec });
    const state = () => [project.tree(), project.must("git ls-files --stage; git branch -v")];
    const before = state();
    const run = checkoutFor(project);
    await run.fails(WRECK);
    expect(state()).toEqual(before);
    expect(filesIn(run.diff())).toEqual(["a.txt", "new/deep/c.txt", "src/b.txt"]);
    expect(project.stashes()).toEqual(["decree-exhausted: run-0"]);
  });

  test("a project in a subfolder never undoes work outside it", async () => {
    const project = makeHookProject({ files, folder: "top/app", setUp: "git init -q ..; echo old > ../other" });
    project.write("../.gitignore", "*.state\n");
    const said = await checkoutFor(project).fails(`${WRECK}; echo theirs > ../other`);
    expect(said).toMatch(/^Rolled back only part.*\n.*outside the project's folder\): ..\/other$/);
    expect([project.tree(), project.read("../other")]).toEqual([files, "theirs\n"]);
  });

  test("outside git the work goes on, and that is said once", async () => {
    const project = makeHookProject({ files, setUp: "true" });
    const run = checkoutFor(project, { attempts: 2 });
    expect(await run.fails("echo c > c.txt")).toMatch(/^No snapshot.*not a git repository[^\n]*$/);
    expect(await run.fails("true", 2)).toBe("");
    expect(project.read("c.txt")).toBe("c\n");
  });

  test.each(["sha1", "sha256"])("one with no file at all, named by %s", async (hash) => {
    const project = makeHookProject({ setUp: `git init -q --object-format=${hash}` });
    const run = checkoutFor(project);
    expect(await run.fails("echo c > c.txt")).toStartWith("Restored the baseline.");
    expect([project.tree(), filesIn(run.diff())]).toEqual([{}, ["c.txt"]]);
  });

  test("without the hook nothing is read or written", async () => {
    const project = makeHookProject({ files });
    expect(await checkoutFor(project, { hooks: [] }).fails(WRECK)).toBe("");
    expect([project.snapshots(), fs.readdirSync(layoutOf(project.dir).state)]).toEqual([[], ["journals"]]);
  });
});

describe("a run that resumes", () => {
  test("rolls back its work from before a stop, and never what was done in between", async () => {
    const project = makeHookProject({ files });
    await checkoutFor(project, { attempts: 2 }).fails("echo 1 > first.txt");
    project.write("theirs.txt", "theirs\n");
    const run = checkoutFor(project, { attempts: 2 });
    await run.recover();
    await run.fails("echo 2 > second.txt", 2);
    expect(project.tree()).toEqual({ ...files, "theirs.txt": "theirs\n" });
    expect([filesIn(run.diff()), run.changes(), run.flags()]).toEqual([["second.txt"], undefined, []]);
  });

  test("after a kill, leaves and names what changed since it last resumed, and counts that in its diff", async () => {
    const project = makeHookProject({ files });
    const killed = checkoutFor(project, { attempts: 3 });
    await killed.fails("rm -r src");
    await killed.startWork();
    project.must("echo 1 >> a.txt");
    const run = checkoutFor(project);
    await run.recover();
    await run.reset("decree-exhausted: run-0");
    expect(project.tree()).toEqual({ ...files, "a.txt": "a\n1\n" });
    expect(run.said()).toMatch(/^Rolled back only part.*\nNot rolled back .*not watching.*: a.txt$/);
    expect([filesIn(run.diff()), run.changes().files]).toEqual([["a.txt", "src/b.txt"], ["a.txt"]]);
  });

  test("takes a failed snapshot for doubt, not for the run's work", async () => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project);
    const said = await run.fails(async () => {
      project.must("mv .git/index .git/kept; echo torn > .git/index");
      await run.meanwhile("mv .git/kept .git/index; echo mine > mine.txt");
      project.must("rm a.txt");
    });
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
    expect(said).not.toContain("Restored the baseline");
  });

  test("is paused and resumed by two callers at once, and any call can be repeated", async () => {
    const project = makeHookProject({ files });
    const both = [checkoutFor(project), checkoutFor(project)];
    const all = (method, name) => Promise.all(both.map((run) => run[method](name)));
    await all("startWork");
    project.must(WRECK);
    await all("stopWork");
    project.write("mine.txt", "mine\n");
    await all("startWork");
    await all("stopWork", "attempt-1");
    await all("reset", "decree-exhausted: run-0");
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
    expect(project.snapshots()).toEqual(["run-0/attempt-1", "run-0/baseline", "run-0/baseline.2"]);
    expect(project.stashes()).toHaveLength(1);
    forgetRun(layoutOf(project.dir), "run-0");
    expect(fs.readdirSync(`${layoutOf(project.dir).state}/snapshots`)).toEqual([]);
  });

  test("gets past the ref locks of a git that was killed, and leaves the user's index lock alone", async () => {
    const project = makeHookProject({ files });
    project.must("cd .git; mkdir -p refs/decree/run-0; touch index.lock refs/decree/run-0/{baseline,attempt-1}.lock");
    await checkoutFor(project).fails(WRECK);
    expect(project.tree()).toEqual(files);
    expect(project.exists(".git/index.lock")).toBe(true);
  });

  test("takes nothing out of the tree that it could not stash", async () => {
    const project = makeHookProject({ files });
    expect(await checkoutFor(project).fails("touch .git/refs/stash.lock; echo c > c.txt")).toContain(
      "could not be stashed",
    );
    expect(project.read("c.txt")).toBe("c\n");
  });
});

test("the snapshots of any run id can be deleted, and no others go", async () => {
  const project = makeHookProject({ files });
  const ids = ["D0001-0930-my spec: v1...2?-0", ".a.lock", "é@{1}[*]\\~^\t😀", "-x.", "run-1"];
  for (const id of [...ids, "run-10"]) await checkoutFor(project, { id }).fails("echo c > c.txt");
  expect(project.snapshots()).toHaveLength(12);
  deleteSnapshots(projectAt(project.dir), ids);
  expect(project.snapshots()).toEqual(["run-10/attempt-1", "run-10/baseline"]);
  expect(project.stashes()).toHaveLength(6);
});

test("deleting snapshots reports git's refusal, and does nothing outside git", async () => {
  const project = makeHookProject({ files });
  await checkoutFor(project).passes("touch .git/refs/decree/run-0/baseline.lock");
  expect(() => deleteSnapshots(projectAt(project.dir), ["run-0"])).toThrow("git could not delete the snapshots");
  fs.rmSync(project.path(".git"), { recursive: true });
  expect(() => deleteSnapshots(projectAt(project.dir), ["run-0"])).not.toThrow();
});

describe("a person who uses git meanwhile", () => {
  const UPSTREAM =
    "git clone -q . ../up; (cd ../up; echo pulled | tee src/b.txt > p.txt; git add -A; git commit -qm up)";
  const pulled = { "src/b.txt": "pulled\n", "p.txt": "pulled\n" };

  test("keeps a pull, a commit and an edit made in a wait", async () => {
    const project = makeHookProject({ files });
    project.must(UPSTREAM);
    const run = checkoutFor(project, { attempts: 2 });
    await run.fails(async () => {
      project.must("echo 1 >> a.txt; echo 1 > taken.txt");
      await run.meanwhile("git pull -q ../up; git add taken.txt; git commit -qm mine; echo mine > mine.txt");
    });
    expect(filesIn(run.diff())).toEqual(["a.txt", "taken.txt"]);
    await run.fails("echo 2 | tee -a a.txt mine.txt p.txt", 2);
    expect(project.tree()).toEqual({ ...files, ...pulled, "mine.txt": "mine\n", "taken.txt": "1\n" });
  });

  test("keeps a pull made in an attempt, which is not in the run's diff", async () => {
    const project = makeHookProject({ files });
    project.must(UPSTREAM);
    const run = checkoutFor(project);
    await run.fails("echo 1 >> a.txt; git pull -q ../up; echo 1 >> p.txt");
    expect(project.tree()).toEqual({ ...files, ...pulled });
    expect([filesIn(run.diff()), run.flags()]).toEqual([["a.txt", "p.txt"], ["head_moved"]]);
  });

  test("gets nothing restored over another branch", async () => {
    const project = makeHookProject({ files });
    project.must("git checkout -qb other; echo other > a.txt; git commit -qam other; git checkout -q -");
    const run = checkoutFor(project);
    await run.fails("echo c > c.txt; git checkout -q other");
    expect(project.tree()).toEqual({ ...files, "a.txt": "other\n", "c.txt": "c\n" });
    expect([project.stashes(), run.flags()[0], run.changes().files]).toEqual([[], "branch_switched", ["c.txt"]]);
  });

  test("is told when decree's stash lies on top of theirs", async () => {
    const project = makeHookProject({ files });
    const notice = () => stashNotice(projectAt(project.dir));
    await checkoutFor(project, { id: "a" }).fails(WRECK);
    expect(notice()).toBeUndefined();
    project.must("echo mine > a.txt; git stash -q");
    expect(notice()).toBeUndefined();
    await checkoutFor(project).fails(WRECK);
    project.must(/git stash pop .*/.exec(notice().next)[0]);
    expect([project.read("a.txt"), notice()]).toEqual(["mine\n", undefined]);
  });

  const BOTH = "echo one >> a.txt; echo new > c.txt";
  test.each([
    [BOTH, "true", true],
    [BOTH, "git add -A; git commit -qm kept", true],
    [BOTH, "echo later | tee -a a.txt c.txt", true],
    ["echo one > a.txt", "echo two > a.txt", true],
    ["rm a.txt", "true", true],
    [BOTH, "git stash -q", false],
    [BOTH, "git reset -q --hard", false],
    [BOTH, "git reset -q --hard; echo later >> a.txt", false],
    [BOTH, "git clean -qf", false],
    [BOTH, "git stash -qu; echo later >> a.txt", false],
    ["echo new > c.txt", "git clean -qf", false],
    ["rm a.txt", "git stash -q", false],
  ])("after `%s` and `%s`, whether the work is still there is %p", async (work, later, expected) => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project);
    await run.passes(work);
    project.must(later);
    expect(isStillThere(projectAt(project.dir), run.changes(), new Set())).toBe(expected);
    expect(isStillThere(projectAt(project.dir), { ...run.changes(), to: "1".repeat(40) }, new Set())).toBeUndefined();
  });
});

describe("a file's bytes, mode and inode", () => {
  test("an open file keeps its inode, and deleted files get their modes back", async () => {
    const project = makeHookProject({ files });
    project.must("echo db > dev.db; echo n > notes; chmod 640 notes; chmod 600 a.txt; chmod 444 src/b.txt");
    const fd = fs.openSync(project.path("dev.db"), "a");
    await checkoutFor(project).fails("echo wrecked > dev.db; rm -rf notes a.txt src");
    fs.writeSync(fd, "later\n");
    fs.closeSync(fd);
    expect(project.read("dev.db")).toBe("db\nlater\n");
    const modes = ["notes", "a.txt", "src/b.txt"].map((name) => fs.statSync(project.path(name)).mode & 0o777);
    expect(modes).toEqual([0o640, 0o600, 0o444]);
  });

  test("decree's own output is never the run's change, even for another process", async () => {
    const project = makeHookProject({ files });
    const stdout = fs.openSync(project.path("nohup.out"), "a");
    Bun.spawnSync(checkoutProcess(project, "run-0", "await run.startWork(); console.log('working')"), { stdout });
    fs.closeSync(stdout);
    const run = checkoutFor(project);
    expect(await run.fails("rm a.txt")).toStartWith("Restored the baseline.");
    expect([project.tree(), filesIn(run.diff())]).toEqual([{ ...files, "nohup.out": "working\n" }, ["a.txt"]]);
  });

  test.each(["echo wrecked | tee *.nb", "echo 'out: 2' | tee -a *.nb", "rm *.nb"])(
    "what a lossy filter drops comes back after: %s",
    async (work) => {
      const project = makeHookProject({
        files: { "a.nb": "a\n", "b.nb": "b\n", ".gitattributes": "*.nb filter=strip\n" },
      });
      project.must(
        `git config filter.strip.clean "sed /^out/d"; echo 'out: 1' | tee -a *.nb; git add a.nb; echo c >> b.nb`,
      );
      const before = project.tree();
      await checkoutFor(project).fails(work);
      expect(project.tree()).toEqual(before);
    },
  );

  test.each(["input", "true"])("line ends come back with core.autocrlf=%s", async (setting) => {
    const texts = { crlf: "a\r\nb\r\n", lf: "a\nb\n" };
    const setUp = `git init -q; git config core.autocrlf ${setting}; git add -A; git commit -qm 0`;
    const project = makeHookProject({ files: texts, setUp });
    project.write("mixed", "a\r\nb\n");
    await checkoutFor(project).fails("echo wrecked | tee crlf lf mixed");
    expect(project.tree()).toEqual({ ...texts, mixed: "a\r\nb\n" });
  });

  test("a name that is not UTF-8 comes back, and no write goes through a new hard link", async () => {
    const project = makeHookProject({ files: { ...files, ".gitignore": "kept\n", kept: "kept\n" } });
    project.must("echo mine > $'caf\\xe9'");
    await checkoutFor(project).fails("rm caf*; ln -f kept a.txt");
    expect(project.must("cat $'caf\\xe9' kept a.txt")).toBe("mine\nkept\na\n");
  });

  test("private and large untracked files stay out of git, are named, and are never put back or deleted", async () => {
    const project = makeHookProject({ files });
    project.must("echo secret > key; chmod 600 key; head -c 11000000 /dev/zero > big");
    const said = await checkoutFor(project).fails("chmod 644 key; echo more >> big; cp big big2; rm a.txt");
    expect(said).toContain("Left out of snapshots (private to the owner): key");
    expect(said).toContain("Not rolled back (in no snapshot: untracked and over 10 MiB): big, big2");
    expect(said).not.toContain("Restored the baseline");
    project.must(
      "test -f a.txt -a -f big2; for f in key big; do git cat-file -e $(git hash-object $f) && exit 1; done; true",
    );
  });

  test("under a umask of 077, private files are rolled back like any other", async () => {
    const project = makeHookProject({ files });
    const umask = process.umask(0o077);
    try {
      project.write("mine.txt", "mine\n");
      await checkoutFor(project).fails("umask 077; echo wrecked | tee mine.txt c.txt");
    } finally {
      process.umask(umask);
    }
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
  });

  test.each([
    ["mv .env .env.local", ".env.local"],
    ["cp .env settings; rm .env", "settings"],
    ["sed s/^/export\\ / .env > .env.local; rm .env", ".env.local"],
    ["mv .env settings; echo more >> settings", "settings"],
    ["mv keys vault", "vault/one"],
  ])("the only copy of an ignored file stays after: %s", async (work, copy) => {
    const ignored = { ".gitignore": ".env\nkeys/\n", ".env": "secret\n", "keys/one": "secret\n" };
    const project = makeHookProject({ files: { ...files, ...ignored } });
    const run = checkoutFor(project);
    expect(await run.fails(`${work}; echo c > c.txt`)).toMatch(/Not rolled back .*only copy/);
    expect([project.read(copy).includes("secret"), project.exists("c.txt")]).toEqual([true, false]);
    expect(run.diff()).not.toContain("secret");
  });
});

test("linked worktrees and subfolder projects delete only their own snapshots, and those of 1.0", async () => {
  const project = makeHookProject({ files });
  project.must("git worktree add -q --detach ../linked");
  const dirs = [project.path("../linked"), project.path("src"), project.dir];
  for (const dir of dirs) await checkoutFor({ dir }).passes(() => {});
  project.must(
    "git update-ref refs/decree/run-0/origin $(GIT_COMMITTER_EMAIL=decree@localhost git commit-tree -m 0 @^{tree})",
  );
  const left = dirs.map((dir) => {
    deleteSnapshots(projectAt(dir), ["run-0"]);
    return project.snapshots();
  });
  expect([left[0].length, left[1], left[2]]).toEqual([4, ["run-0/attempt-1", "run-0/baseline"], []]);
});

describe("a rollback does not take", () => {
  test.each([
    ["an ignored folder that is still there", "mv keys/one token"],
    ["outside the repository", "mv ../download token"],
    [".decree/", "mv .decree/notes token"],
  ])("a file moved in from %s", async (_, move) => {
    const project = makeHookProject({ files: { ...files, ".gitignore": "keys/\n" } });
    project.must("mkdir keys; echo secret | tee keys/one keys/two ../download .decree/notes");
    const said = await checkoutFor(project).fails(`${move}; mv a.txt renamed.txt; echo SECRET > same-size.txt`);
    expect(said).toMatch(/Not rolled back .*only copy.*: token$/);
    expect(project.tree()).toMatchObject({ ...files, token: "secret\n" });
    expect([project.exists("renamed.txt"), project.exists("same-size.txt")]).toEqual([false, false]);
    project.must("! git cat-file -e $(git hash-object token)");
  });

  test("a secret's text into git or the state, to know a copy of it", async () => {
    const project = makeHookProject({ files: { ...files, ".gitignore": ".env\n", ".env": "hunter2\n" } });
    await checkoutFor(project).fails("cat .env a.txt > settings; rm .env; echo 1234567 > same-size.txt");
    expect([project.read("settings"), project.exists("same-size.txt")]).toEqual(["hunter2\na\n", false]);
    project.must(`! { git cat-file --batch-all-objects --batch; cat '${project.dir}.state'/*/*/*; } | grep -a hunter2`);
  });

  test("the writes of a program that has a file open", async () => {
    const project = makeHookProject({ files });
    const tee = Bun.spawn(["tee", "dev.db"], { cwd: project.dir, stdin: "pipe" });
    const echoes = tee.stdout.getReader();
    const write = (text) => Promise.all([tee.stdin.write(text), tee.stdin.flush(), echoes.read()]);
    await write("before\n");
    const said = await checkoutFor(project).fails(async () => {
      await write("during\n");
      await waitFor(() => project.read("dev.db").includes("during"));
      project.must("rm a.txt");
    });
    await write("after\n");
    await Promise.all([tee.stdin.end(), tee.exited]);
    expect(project.tree()).toEqual({ ...files, "dev.db": "before\nduring\nafter\n" });
    expect(said).toMatch(/Not rolled back .*open for writing.*: dev.db$/);
  });

  test("an edit made just after its snapshot", async () => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project);
    await run.passes("echo wrecked | tee a.txt c.txt");
    run.journal.listener = () => {
      run.journal.listener = undefined;
      project.must("echo mine | tee a.txt c.txt");
    };
    await run.reset("decree-exhausted: run-0");
    expect([project.tree(), run.flags()]).toEqual([
      { ...files, "a.txt": "mine\n", "c.txt": "mine\n" },
      ["not_rolled_back"],
    ]);
  });
});

describe("failed work that stays is flagged:", () => {
  test.each([
    ["git add -A", /staged.*: c.txt$/],
    ["git init -q made", /repository of its own\): made$/],
    ["echo out/ > .gitignore; mkdir out; touch out/x", /\.gitignore.*: out$/],
  ])("after `%s`", async (work, flag) => {
    const project = makeHookProject({ files });
    project.must("echo mine > a.txt; git add a.txt");
    const said = await checkoutFor(project).fails(`echo c > c.txt; ${work}`);
    expect(said).toStartWith("Rolled back only part");
    expect(said).toMatch(flag);
  });

  test.each([
    ["a second AI call works on", ["one", "two"], true, true],
    ["the routine ends the call and works on", ["one"], false, true],
    ["nothing, if the only call waits", ["one"], true, false],
  ])("during a wait, %s", async (_, ids, resumes, isFlagged) => {
    const project = makeHookProject({ files });
    const run = checkoutFor(project);
    const said = await run.fails(async () => {
      // As `decree ai` sees it, the runner is another process.
      run.journal.append({ ...run.journal.state.holder, type: "taken", pid: process.ppid });
      for (const id of ids) run.journal.append({ type: "call", call: { id, outcome: "running", sessions: [] } });
      project.must("rm a.txt");
      await run.stopWork();
      project.write("c.txt", "c\n");
      if (resumes) await run.startWork();
    });
    expect(project.tree()).toEqual({ ...files, "c.txt": "c\n" });
    expect(/Not rolled back .*: c.txt$/.test(said)).toBe(isFlagged);
  });
});
