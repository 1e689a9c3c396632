import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { projectAt } from "../../src/project/layout.ts";
import { deleteSnapshots } from "../../src/project/snapshots.ts";
import { filesIn, hooksFor, makeHookProject } from "../support/git-hooks.ts";

const files = { "a.txt": "a\n", "src/b.txt": "b\n" };
const WRECK = "echo wrecked > a.txt; rm -r src; mkdir -p new/deep; echo new > new/deep/c.txt";

describe("snapshots and restores", () => {
  test("a success is quiet, stays in the tree, and leaves snapshots and a diff but no stash", () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    const hooks = hooksFor(project);
    expect(hooks.passes("echo more >> a.txt; echo c > c.txt")).toBe("");
    expect(project.tree()).toEqual({ ...files, "a.txt": "a\nmore\n", "c.txt": "c\n", "mine.txt": "mine\n" });
    expect(project.snapshots()).toEqual(["run-0/attempt-1", "run-0/baseline"]);
    expect(project.must("git show decree/run-0/baseline:mine.txt")).toBe("mine\n");
    expect(filesIn(hooks.diff())).toEqual(["a.txt", "c.txt"]);
    expect(project.stashes()).toEqual([]);
  });

  test("the second attempt builds on the first, and the last starts from the baseline", () => {
    const project = makeHookProject({ files });
    const hooks = hooksFor(project, { attempts: 3 });
    hooks.fails("echo 1 >> a.txt");
    hooks.fails("echo 2 >> a.txt", 2);
    expect(project.read("a.txt")).toBe("a\n1\n2\n");
    hooks.fails("echo 3 >> a.txt", 3);
    expect(project.tree()).toEqual(files);
    expect(project.stashes()).toEqual(["decree-exhausted: run-0", "decree-failed: run-0 attempt 2"]);
    expect(project.must("git show stash@{0}:a.txt stash@{1}:a.txt")).toBe("a\n3\na\n1\n2\n");
    expect(hooks.diff()).toEndWith(" a\n+3\n");
  });

  test("a file that a person edits between attempts stays whole, with the attempt's work in it", () => {
    const project = makeHookProject({ files });
    const hooks = hooksFor(project, { attempts: 2 });
    hooks.fails("echo 1 >> a.txt; rm -r src");
    project.must("echo mine >> a.txt");
    hooks.fails("echo 2 >> a.txt", 2);
    expect(project.tree()).toEqual({ ...files, "a.txt": "a\n1\nmine\n" });
  });

  test("a restore names the files that it took out, and says that a person's edits may be among them", () => {
    const said = hooksFor(makeHookProject({ files })).fails(`${WRECK}; touch z{1..20}`);
    expect(said).toMatch(/edits of yours.*\n {2}a.txt\n {2}new\/deep\/c.txt\n.* {2}and 13 more\n/s);
  });

  test("a failure that changed nothing adds no stash", () => {
    const project = makeHookProject({ files });
    expect(hooksFor(project).fails("true")).toBe("");
    expect(project.stashes()).toEqual([]);
  });

  test("plain git stash shows only the failed work, and applies it beside the user's own", () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    hooksFor(project).fails(WRECK);
    expect(project.exists("new")).toBe(false);
    expect(project.must("git stash show --name-status")).toBe("M\ta.txt\nA\tnew/deep/c.txt\nD\tsrc/b.txt\n");
    project.must("git stash apply");
    expect(project.tree()).toEqual({ "a.txt": "wrecked\n", "new/deep/c.txt": "new\n", "mine.txt": "mine\n" });
  });

  test.each(["git add -A; git stash apply", "git stash show -p --binary | git apply"])(
    "failed work on uncommitted files comes back with: %s",
    (command) => {
      const project = makeHookProject({ files });
      project.must("echo mine | tee -a a.txt mine.txt");
      hooksFor(project).fails("echo more | tee -a a.txt mine.txt; printf '\\0' > blob");
      project.must(command);
      expect(project.tree()).toEqual({ ...files, "a.txt": "a\nmine\nmore\n", "mine.txt": "mine\nmore\n", blob: "\0" });
    },
  );

  test("staged, unstaged and untracked work comes back, and the index is never written", () => {
    const project = makeHookProject({ files });
    project.must(
      "echo staged > a.txt; git add a.txt; echo unstaged >> a.txt; echo u > src/u; echo n > n; git add -N n",
    );
    const [tree, index] = [project.tree(), fs.readFileSync(project.path(".git/index"))];
    hooksFor(project).fails(`${WRECK}; rm n`);
    expect(project.tree()).toEqual(tree);
    expect(fs.readFileSync(project.path(".git/index"))).toEqual(index);
  });

  test("a routine's commit stays on its branch and is part of the diff", () => {
    const project = makeHookProject({ files });
    const hooks = hooksFor(project);
    expect(hooks.fails("echo c > c.txt; git add c.txt; git commit -qm work")).toContain("HEAD has moved");
    expect(project.must("git log --format=%s")).toBe("work\nstart\n");
    expect(filesIn(hooks.diff())).toEqual(["c.txt"]);
    expect(project.tree()).toEqual(files);
  });

  test("the user's files come back after the routine's git clean -fdx", () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    hooksFor(project).fails("git clean -qfdx");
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
  ])("%s is neither stashed nor restored", (folder, config) => {
    const project = makeHookProject({ files: { ...files, ...config, [`${folder}/1.md`]: "old\n" } });
    const hooks = hooksFor(project);
    hooks.fails(`rm -f a.txt backlog.config.yml; cd '${folder}'; echo edited > 1.md; echo added > 2.md`);
    expect([project.read(`${folder}/1.md`), project.read(`${folder}/2.md`)]).toEqual(["edited\n", "added\n"]);
    expect(project.must("git stash show") + hooks.diff()).not.toContain(".md");
    expect(project.read("a.txt")).toBe("a\n");
  });

  test.each(["../outside", "/absolute", ".", "./", "''"])("a board at %s is not taken at its word", (folder) => {
    const project = makeHookProject({ files: { ...files, "backlog.config.yml": `backlog_directory: ${folder}\n` } });
    hooksFor(project).fails(WRECK);
    expect(project.tree()).toMatchObject(files);
  });

  test("ignored files stay out of snapshots and in the tree, even when the attempt drops their rule", () => {
    const ignored = { ".env": "secret\n", "cache/é x": "x\n", "logs/a.log": "log\n" };
    const project = makeHookProject({ files: { ...files, ...ignored, ".gitignore": ".env\ncache/\n*.log\n" } });
    const hooks = hooksFor(project);
    hooks.fails("rm .gitignore; echo y > cache/y; echo notes > logs/README");
    expect(project.tree()).toEqual({ ...files, ...ignored, ".gitignore": ".env\ncache/\n*.log\n", "cache/y": "y\n" });
    expect(filesIn(hooks.diff())).toEqual([".gitignore", "logs/README"]);
  });

  test("an untracked file that the attempt ignores and overwrites still comes back", () => {
    const project = makeHookProject({ files });
    project.write("mine.txt", "mine\n");
    hooksFor(project).fails("echo mine.txt > .gitignore; echo lost > mine.txt");
    expect(project.tree()).toEqual({ ...files, "mine.txt": "mine\n" });
  });

  test("an ignored file or link in the way of a restore is kept, and named", () => {
    const project = makeHookProject({ files: { ...files, "keep/b.txt": "kept\n" } });
    const output = hooksFor(project).fails(
      "printf '*.log\\nsrc\\n' > .gitignore; rm -r a.txt src; mkdir a.txt; echo log > a.txt/x.log; ln -s keep src",
    );
    expect(project.tree()).toEqual({ "a.txt/x.log": "log\n", "keep/b.txt": "kept\n", src: "-> keep" });
    expect(output).toContain("warning: a.txt was not restored");
    expect(output).toContain("warning: src/b.txt was not restored");
  });

  test("submodules and nested repositories, with or without commits", () => {
    const project = makeHookProject({ files });
    project.must(`git init -q ../lib; (cd ../lib; echo l > l; git add l; git commit -qm l)
      git -c protocol.file.allow=always submodule -q add ../lib lib; git init -q 'my repo'; echo n > 'my repo/n'`);
    const hooks = hooksFor(project);
    hooks.fails(
      `${WRECK}; echo 2 > lib/l; git -C lib commit -qam 2; rm -rf 'my repo/.git'; git init -q made; echo m > made/m`,
    );
    expect(project.tree()).toMatchObject({ ...files, "lib/l": "2\n", "my repo/n": "n\n", "made/m": "m\n" });
    expect(filesIn(hooks.diff())).toEqual(["a.txt", "new/deep/c.txt", "src/b.txt"]);
  });

  test("a file that cannot be read is named, and stops nothing", () => {
    // Root can read anything, unless it gives that up.
    const git = `exec ${Bun.which("setpriv")} --bounding-set=-dac_override,-dac_read_search ${Bun.which("git")} "$@"`;
    const project = makeHookProject({ files, programs: process.getuid() === 0 ? { git } : {} });
    project.must("echo x > locked; chmod 0 locked; echo mine > mine.txt");
    expect(hooksFor(project).fails("echo wrecked | tee a.txt mine.txt z.txt")).toContain("locked");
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
  ])("one %s, and no git identity", (_, spec) => {
    const project = makeHookProject({ files, ...spec });
    for (const name of Object.keys(project.env)) if (name.startsWith("GIT_")) delete project.env[name];
    const state = () => [project.tree(), project.must("git ls-files --stage; git branch -v")];
    const before = state();
    const hooks = hooksFor(project);
    hooks.fails(WRECK);
    expect(state()).toEqual(before);
    expect(filesIn(hooks.diff())).toEqual(["a.txt", "new/deep/c.txt", "src/b.txt"]);
    expect(project.stashes()).toEqual(["decree-exhausted: run-0"]);
  });

  test("a project in a subfolder never undoes work outside it", () => {
    const project = makeHookProject({ files, folder: "top/app", setUp: "git init -q ..; echo old > ../other" });
    hooksFor(project).fails(`${WRECK}; echo theirs > ../other`);
    expect([project.tree(), project.read("../other")]).toEqual([files, "theirs\n"]);
  });

  test("outside git, the pre-checks fail but the work goes on, with a warning", async () => {
    const project = makeHookProject({ files, setUp: "true" });
    expect(hooksFor(project).fails("echo c > c.txt")).toContain("this attempt has no snapshot");
    const preChecks = "for hook in .decree/routines/git-*; do DECREE_PRE_CHECK=true bash $hook; echo $?; done";
    expect((await project.sh(preChecks)).stdout).toBe("128\n128\n");
    expect((await project.sh(`git init -q; ${preChecks}`)).stdout).toBe("0\n0\n");
  });

  test("the afterEach hook never runs another git-baseline.sh", () => {
    const project = makeHookProject();
    project.write(".decree/routines/git-baseline.sh", "touch ran\n");
    expect(() => hooksFor(project).after(0)).toThrow("needs the git-baseline.sh that came with it");
    expect(project.exists("ran")).toBe(false);
  });
});

describe("a run that resumes", () => {
  test("takes a new baseline, so work done in between is never undone", () => {
    const project = makeHookProject({ files });
    hooksFor(project, { attempts: 2 }).fails("echo 1 > first.txt");
    project.write("theirs.txt", "theirs\n");
    const hooks = hooksFor(project, { attempts: 2, turn: "turn-2" });
    hooks.fails("echo 2 > second.txt", 2);
    expect(project.tree()).toEqual({ ...files, "first.txt": "1\n", "theirs.txt": "theirs\n" });
    expect(filesIn(hooks.diff())).toEqual(["first.txt", "second.txt"]);
    expect(project.snapshots()).toContainValues(["run-0/baseline", "run-0/baseline.2"]);
  });

  test("keeps in its diff what each cut-off attempt did", () => {
    const project = makeHookProject({ files });
    for (const turn of ["1", "2"]) {
      hooksFor(project, { turn }).before();
      project.must(`echo ${turn} >> a.txt; rm -rf src`);
    }
    const hooks = hooksFor(project, { turn: "3" });
    hooks.passes("echo 3 >> a.txt");
    expect(hooks.diff()).toContain(" a\n+1\n+2\n+3\n");
    expect(filesIn(hooks.diff())).toEqual(["a.txt", "src/b.txt"]);
  });

  test("restores nothing if beforeEach did not run in this turn", () => {
    const project = makeHookProject({ files });
    hooksFor(project).before();
    project.write("c.txt", "c\n");
    const hooks = hooksFor(project, { turn: "turn-2" });
    hooks.after(1);
    expect(project.read("c.txt")).toBe("c\n");
    expect(filesIn(hooks.diff())).toEqual(["c.txt"]);
  });

  test("leaves out of its diff the failed work that was stashed", () => {
    const project = makeHookProject({ files });
    hooksFor(project).fails(WRECK);
    const hooks = hooksFor(project, { turn: "turn-2" });
    hooks.passes("echo c > c.txt");
    expect(filesIn(hooks.diff())).toEqual(["c.txt"]);
  });

  test("gets past the lock files of a hook that was killed, and leaves the user's alone", () => {
    const project = makeHookProject({ files });
    project.must(`cd .git; mkdir -p decree-hooks/.state refs/decree/run-0
      touch index.lock refs/stash.lock refs/decree/run-0/{baseline,attempt-1}.lock
      touch decree-hooks/.state/{stashing,baseline.index.lock,attempt.index.lock}`);
    hooksFor(project).fails(WRECK);
    expect(project.tree()).toEqual(files);
    expect(project.stashes()).toEqual(["decree-exhausted: run-0"]);
    expect(project.exists(".git/index.lock")).toBe(true);
  });

  test("takes nothing out of the tree that it could not stash", () => {
    const project = makeHookProject({ files });
    expect(hooksFor(project).fails("touch .git/refs/stash.lock; echo c > c.txt")).toContain("could not be stashed");
    expect(project.read("c.txt")).toBe("c\n");
  });
});

test("the snapshots of any run id can be deleted, and no others go", () => {
  const project = makeHookProject({ files });
  const ids = ["D0001-0930-my spec: v1...2?-0", ".a.lock", "é@{1}[*]\\~^\t😀", "-x.", "run-1"];
  for (const id of [...ids, "run-10"]) hooksFor(project, { id }).fails("echo c > c.txt");
  expect(project.snapshots()).toHaveLength(12);
  deleteSnapshots(projectAt(project.dir), ids);
  expect(project.snapshots()).toEqual(["run-10/attempt-1", "run-10/baseline"]);
  expect(project.stashes()).toHaveLength(6);
});

test("deleting snapshots reports git's refusal, and does nothing outside git", () => {
  const project = makeHookProject({ files });
  hooksFor(project).passes("touch .git/refs/decree/run-0/baseline.lock");
  expect(() => deleteSnapshots(projectAt(project.dir), ["run-0"])).toThrow("git could not delete the snapshots");
  fs.rmSync(project.path(".git"), { recursive: true });
  expect(() => deleteSnapshots(projectAt(project.dir), ["run-0"])).not.toThrow();
});
