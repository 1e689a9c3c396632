import { describe, expect, test } from "bun:test";
import { message, waitFor } from "../support/project.ts";
import { forRoutine, HOLD, NOTE, passes, startHeld, stop } from "../support/repo.ts";
import { makeWorktreeRepo, personCommits, shell } from "../support/worktrees.ts";

const hook = (project, name, body, folder = ".git/hooks") => {
  project.write(`${folder}/${name}`, `#!/bin/sh\n${body}\n`);
  project.must(`chmod +x ${folder}/${name}`);
};

test("the person's edits, staged changes and ignored files stay as they are", async () => {
  const files = { app: "", edited: "", staged: "", gone: "", ".gitignore": "ignored\n", ignored: "mine" };
  const project = makeWorktreeRepo({ files, migrations: { "1.md": shell("echo work >app; touch ignored") } });
  project.must("echo a >edited; echo b >staged; git add staged; echo c >>staged; rm gone; touch new");
  const look = () => project.must("git status --porcelain -- . ':!.decree'; git diff; git diff --cached; cat ignored");
  const before = look();
  await project.exits(0, "process");
  expect([look(), project.landed(), project.read("app")]).toEqual([before, ["app"], "work\n"]);
});

test("a last attempt starts afresh although its branch has been renamed, and only its landing waits", async () => {
  const rename = 'git -C "$DECREE_CHECKOUT" branch -m side; touch failed; exit 1';
  const project = makeWorktreeRepo({
    migrations: { "1.md": shell(`if [ $DECREE_ATTEMPT = 3 ]; then touch app; else ${rename}; fi`) },
  });
  expect(await project.exits(4, "process")).toContain("on the branch side");
  project.must("git branch -m nightshift");
  await project.exits(0, "process");
  expect([project.landed(), project.starts()]).toEqual([["app"], 3]);
});

describe("a landing pauses, and later goes on without the routine, for", () => {
  const work = "echo work >app; rm old; mkdir -p dir; echo work >dir/new; echo work >log";
  test.each([
    ["an edit", "echo mine >app", "git checkout -q app", "your changes in app"],
    ["a staged edit", "echo mine >app; git add app; : >app", "git reset -q", "your changes in app"],
    ["an edit that git assumes away", "git update-index --assume-unchanged app; echo mine >app", ": >app", "in app"],
    ["a deletion", "rm app", "git checkout -q app", "in app"],
    ["an edit to a file that goes", "echo mine >old", ": >old", "in old"],
    ["an ignored file", "echo log >.gitignore; echo mine >log", "git stash -a -- log", "`git stash -a -- log`"],
    ["a file where a folder goes", "echo mine >dir", "rm dir", "in dir"],
    ["a folder where a file goes", "mkdir log; touch log/mine", "rm log/mine", "in log/mine"],
    ["another branch", "git switch -qc side", "git switch -q nightshift", "on the branch side"],
    ["a merge", "git rev-parse HEAD >.git/MERGE_HEAD", "rm .git/MERGE_HEAD", "middle of a merge"],
    ["another git's lock", "touch .git/index.lock", "rm .git/index.lock", "index.lock"],
  ])("%s", async (_, block, clear, said) => {
    const migrations = { "1.md": shell(`${work}; cd "$DECREE_CHECKOUT"; ${block}; ls -R >"$HOME/before"`) };
    const project = makeWorktreeRepo({ files: { app: "", old: "" }, migrations });
    expect(await project.exits(4, "process")).toContain(said);
    expect([project.subjects(), project.ledger(), project.must("ls -R")]).toEqual([
      [],
      [],
      project.read(project.inHome("before")),
    ]);
    project.must(clear);
    await project.exits(0, "process");
    expect([project.landed(), project.starts(), project.record("").attempts]).toEqual([
      ["app", "dir/new", "log", "old"],
      1,
      1,
    ]);
  });
});

test("beside a sparse checkout, a run has every file, and may change those that the checkout leaves out", async () => {
  const migrations = { "1.md": shell("echo more >>out/a; mkdir new; touch new/c") };
  const project = makeWorktreeRepo({ files: { "in/a": "", "out/a": "old\n", "out/b": "" }, migrations });
  project.must("git sparse-checkout set --sparse-index in .decree");
  await project.exits(0, "process");
  expect([project.must("git show HEAD:out/a"), project.landed()]).toEqual(["old\nmore\n", ["new/c", "out/a"]]);
  expect([project.exists("out/b"), project.dirty()]).toEqual([false, []]);
});

test.if(Bun.which("git-lfs"))(
  "LFS files land as pointers in git and whole in the checkout, under attributes that the run adds too",
  async () => {
    const migrations = { "1.md": shell("echo more >>a.bin; git lfs track '*.psd'; echo picture >b.psd") };
    const project = makeWorktreeRepo({ programs: { "git-lfs": `exec ${Bun.which("git-lfs")} "$@"` }, migrations });
    project.must("git lfs install; git lfs track '*.bin'; echo data >a.bin");
    project.commit("lfs");
    await project.exits(0, "process");
    expect([project.read("a.bin"), project.read("b.psd"), project.dirty()]).toEqual(["data\nmore\n", "picture\n", []]);
    expect(project.must("git show HEAD:a.bin HEAD:b.psd").match(/^oid /gm)).toHaveLength(2);
  },
);

test("a ledger that git checks out with CRLF is committed without", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("true") } });
  await project.exits(0, "process");
  project.must("git config core.autocrlf true; rm .decree/processed.md; git checkout -q .");
  project.write(".decree/migrations/2.md", shell("true"));
  await project.exits(0, "process");
  expect(project.must("git show HEAD:.decree/processed.md")).toBe("1.md\n2.md\n");
});

test("a commit that gets in just before the branch moves only makes the work land on top of it", async () => {
  const git = Bun.which("git");
  const theirs = `${git} update-ref HEAD $(${git} commit-tree -p HEAD -m theirs HEAD^{tree})`;
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch made") } });
  project.program("git", `case "$*" in *"update-ref -m"*) mkdir ~/once && ${theirs} ;; esac 2>&-; exec ${git} "$@"`);
  await project.exits(0, "process");
  expect([project.subjects(), project.landed(), project.dirty()]).toEqual([["theirs", "touch made"], ["made"], []]);
});

test.each(["before", "after"])("a kill %s git moves the branch leaves no lock, and no failed attempt", async (when) => {
  const git = `${Bun.which("git")} "$@"`;
  const dies = `${when === "after" ? git : ":"}; touch .git/HEAD.lock; kill -9 $PPID; exit`;
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch made") } });
  project.program(
    "git",
    `case "$*" in *"update-ref -m"*) mkdir ~/once && { ${dies}; } ;; esac 2>/dev/null; exec ${git}`,
  );
  await project.exits(137, "process");
  expect(await project.exits(0, "process")).not.toContain("failed");
  expect([project.landed(), project.list(".git").filter((name) => name.endsWith(".lock"))]).toEqual([["made"], []]);
});

test("a branch that is made in the instant of a landing does not take the work from the run's own", async () => {
  const git = Bun.which("git");
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch made") } });
  project.program(
    "git",
    `case "$*" in *"update-ref -m"*) ${git} switch -qc side ;; esac 2>/dev/null; exec ${git} "$@"`,
  );
  await project.exits(0, "process");
  expect([project.must("git branch --show-current; git ls-tree --name-only nightshift made"), project.dirty()]).toEqual(
    ["side\nmade\n", []],
  );
});

test("no run starts in the middle of a rebase, and it then starts from the branch", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch made") } });
  project.must(
    "git commit -q --allow-empty -m more; GIT_SEQUENCE_EDITOR='sed -i.bak s/pick/edit/' git rebase -qi HEAD~1 2>&1",
  );
  expect(await project.exits(4, "process")).toContain("middle of a rebase");
  expect(project.starts()).toBe(0);
  project.must("git rebase --continue 2>&1");
  await project.exits(0, "process");
  expect(project.must("git branch --show-current; ls")).toBe("nightshift\nmade\n");
});

describe("when the branch has moved", () => {
  test("the work is checked again on its new tip", async () => {
    const config = `check: 'ls | paste -sd, - >>"$HOME/ran"'`;
    const project = makeWorktreeRepo({
      config,
      migrations: { "1.md": shell(`touch work; ${personCommits("theirs", "mine")}`) },
    });
    await project.exits(0, "process");
    expect([project.ran(), project.subjects().length, project.starts()]).toEqual([["work", "theirs,work"], 2, 1]);
  });

  test("a conflict goes back to the AI, at no cost and with no hook", async () => {
    const turns = [
      passes({ write: { app: "work\n" }, run: personCommits("app", "mine") }),
      passes({ run: "grep -q '^<<<<<<<' app; printf 'mine\\nwork\\n' >app" }),
    ];
    const project = makeWorktreeRepo({
      files: { app: "old\n" },
      routines: { before: NOTE },
      migrations: { "1.md": forRoutine("develop", "Work") },
      turns,
    });
    project.write(".decree/config.yml", project.read(".decree/config.yml").replace('"git-baseline"', "before"));
    await project.exits(0, "process");
    expect(project.ai.calls()[1].prompt).toContain("there is a conflict in app");
    expect([project.read("app"), project.record("").attempts, project.ran().length]).toEqual(["mine\nwork\n", 1, 1]);
  });

  test("conflict markers never land, and the last attempt starts from the new tip", async () => {
    const project = makeWorktreeRepo({
      files: { app: "old\n" },
      routines: { asks: `echo "\${DECREE_PREVIOUS_FAILURE:-}"; echo work >>app; ${personCommits("app", "mine")}` },
      migrations: { "1.md": forRoutine("asks", "Work") },
    });
    await project.exits(0, "process");
    expect([project.read("app"), project.record("").attempt_log[0].reason]).toEqual([
      "mine\nwork\n",
      "conflict markers are still in app",
    ]);
  });

  test("two changes that pass alone and fail together do not land, and a third return costs an attempt", async () => {
    const line =
      'n=$(grep -c . "$HOME/starts"); rm -f work*; touch work$n; cd "$DECREE_CHECKOUT"; touch theirs$n; git add theirs$n; git commit -qm theirs';
    const config = `check: 'for file in work*; do test ! -e "theirs\${file#work}" || exit 1; done'`;
    const project = makeWorktreeRepo({
      config,
      migrations: { "1.md": message({ routine: "sh", max_retries: 1 }, line) },
    });
    await project.exits(1, "process");
    expect([project.starts(), project.subjects(), project.record("").reason]).toEqual([
      3,
      ["theirs", "theirs", "theirs"],
      expect.stringContaining("on its new tip the check failed"),
    ]);
  });
});

describe("the repository's commit hooks", () => {
  test("run from a relative, ignored hooksPath as husky sets, and a formatter gets a second try", async () => {
    const project = makeWorktreeRepo({
      config: "check: grep WORK app",
      files: { ".gitignore": "_\n" },
      migrations: { "1.md": shell("echo work >app") },
    });
    hook(project, "pre-commit", "grep -q WORK app || { echo WORK >app; exit 1; }", ".husky/_");
    hook(project, "commit-msg", 'echo "Change-Id: 1" >>"$1"', ".husky/_");
    project.must("git config core.hooksPath .husky/_");
    await project.exits(0, "process");
    expect([project.read("app"), project.starts(), project.must("git log -1 --format=%B")]).toEqual([
      "WORK\n",
      1,
      expect.stringContaining("Change-Id: 1"),
    ]);
  });

  test("fail the attempt when they refuse, and the AI is told why", async () => {
    const turns = [passes({ write: { app: "x" } }), passes({ text: "COMMIT: fix: it\nVERDICT: PASS" })];
    const project = makeWorktreeRepo({ migrations: { "1.md": forRoutine("develop", "Work") }, turns });
    hook(project, "commit-msg", 'grep -q "^fix: " "$1" || { echo "start with a type"; exit 1; }');
    await project.exits(0, "process");
    expect([project.subjects(), project.record("").attempts]).toEqual([["fix: it"], 2]);
    expect(project.ai.calls()[1].prompt).toContain("start with a type");
  });
});

test("a commit is signed if git says so, and a key that cannot sign keeps the work", async () => {
  const gpg = `test -e "$HOME/go" || exit 1; cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature`;
  const project = makeWorktreeRepo({ programs: { gpg }, migrations: { "1.md": shell("touch made") } });
  project.must("git config commit.gpgSign true");
  expect(await project.exits(4, "process")).toContain("Unlock your signing key");
  project.release();
  await project.exits(0, "process");
  expect([project.must("git cat-file commit HEAD"), project.starts()]).toEqual([
    expect.stringContaining("gpgsig signature"),
    1,
  ]);
});

describe("beside a run in a worktree", () => {
  test("a daemon runs checkout work, and a second process runs no migration twice or early", async () => {
    const project = makeWorktreeRepo({
      migrations: { "1.md": shell(`${HOLD}; touch one`), "2.md": shell("test -e one") },
    });
    const first = await startHeld(project);
    const [daemon, second] = [project.start(["daemon"]), project.start(["process"])];
    await project.exits(0, "send", "--routine", "note", "meanwhile");
    await waitFor(() => project.ran().length > 0 && second.seen.stderr.includes("is running the migrations"));
    project.release();
    expect([(await first.done).code, (await second.done).code, (await stop(daemon)).code]).toEqual([0, 0, 0]);
    expect([project.starts(), project.subjects().length, project.ran()]).toEqual([2, 2, ["meanwhile"]]);
  });

  test("that is paused, a daemon goes on, and lands it once the way is clear", async () => {
    const inbox = {
      "a.md": message({ routine: "sh", workspace: "worktree" }, "echo work >app\n"),
      "b.md": forRoutine("note", "next"),
    };
    const project = makeWorktreeRepo({ inbox });
    project.write("app", "mine");
    const daemon = project.start(["daemon"]);
    await waitFor(() => project.ran().length > 0);
    expect(project.subjects()).toEqual([]);
    project.must("rm app");
    await waitFor(() => project.inbox().length === 0);
    expect([(await stop(daemon)).code, project.landed(), project.starts()]).toEqual([0, ["app"], 1]);
  });
});
