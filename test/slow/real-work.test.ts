// What a week in a real project meets: commit hooks, lockfiles, stashes, shallow clones, and an AI that cuts corners.
import { expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { flagKinds, makeGated, runs } from "../support/gates.ts";
import { forRoutine, passes } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const migrations = { "01-a.md": forRoutine("develop", "Add a.") };

/** Its npm installs one package, and refuses a manifest that names another. */
function withLockfile(turn, check) {
  const files = { "package.json": "{}", "package-lock.json": "{}", ".gitignore": "node_modules\n" };
  const project = makeGated("worktree", { check, files, migrations, turns: [turn] });
  const refusal = "printf 'npm error %s\\n' 'code EUSAGE' 'out of sync' 'A complete log is kept'; exit 1";
  const install = "mkdir -p node_modules/dep; echo 1 >node_modules/dep/index.js";
  project.program("npm", `echo >>"$HOME/installs"; if grep -q extra package.json; then ${refusal}; fi; ${install}`);
  return Object.assign(project, { installs: () => project.read(project.inHome("installs")).length });
}

test.each([
  ["patches", "echo 2 >node_modules/dep/index.js", "grep -q 2 node_modules/dep/index.js"],
  ["adds", "mkdir node_modules/new; touch node_modules/new/index.js", "test -e node_modules/new"],
])("the check does not see a package that the AI %s outside the lockfile", async (_, command, check) => {
  const run = `sleep 0.02; touch a; ${command}`;
  // A program that the AI starts names no file in its stream.
  for (const turn of [runs(run), passes({ run })]) {
    const project = withLockfile(turn, `test ! -e a || ${check}`);
    expect(await project.exits(1, "process")).toContain("so they are installed again");
    expect(project.record("-0").reason).toContain("the check failed");
  }
});

test("caches among the dependencies, and a manifest's other fields, cause no new install", async () => {
  const caches = "mkdir -p node_modules/.cache/x node_modules/dep/__pycache__";
  const fill = "touch node_modules/.cache/x/y node_modules/dep/__pycache__/z node_modules/.package-lock.json";
  const project = withLockfile(passes({ run: `${caches}; ${fill}; echo '{"version": "2"}' >package.json` }), "true");
  expect(await project.exits(0, "process")).not.toContain("may need");
  expect(project.installs()).toBe(1);
});

test("a dependency that the lockfile lacks fails this attempt, and not a later night's setup", async () => {
  const project = withLockfile(runs(`echo '{"dependencies": {"extra": "1"}}' >package.json`), "true");
  await project.exits(1, "process");
  expect(project.record("-0").reason).toMatch(/package\.json, but not the lockfile, changed.*\(out of sync\)/);
});

test("a landed lockfile says what the checkout needs", async () => {
  const project = withLockfile(runs("echo [] >package-lock.json"), "true");
  expect(await project.exits(0, "process")).toContain(
    "package-lock.json has changed, so your checkout may need `npm ci`",
  );
});

test.each([
  ["git config core.hooksPath /dev/null", "outside_worktree", "core.hooksPath changed"],
  ['echo b >>"$(git rev-parse --git-common-dir)/info/exclude"', "outside_worktree", "info/exclude changed"],
  ["git add a; git commit -qm a; git update-ref refs/heads/nightshift HEAD", "outside_worktree", "past the gates"],
  ["ln -s ../elsewhere b; ln -s a c", "outside_worktree", "would lack: b"],
  ["mkdir .claude; echo {} >.claude/settings.json", "tool_settings", ".claude/settings.json"],
  ["mkdir .husky; touch .husky/pre-commit", "tool_settings", ".husky/pre-commit"],
])("`%s` is flagged", async (command, kind, text) => {
  const project = makeGated("worktree", { migrations, turns: [runs(`touch a; ${command}`)] });
  await project.run("process");
  expect(project.record("-0").flags).toEqual([{ kind, text: expect.stringContaining(text) }]);
});

test("an edit of the checkout from a worktree is flagged, and a commit in the worktree is not", async () => {
  const project = makeGated("worktree", { migrations });
  fakeAi(project, [passes({ write: { a: "a", [project.path("b")]: "b" }, run: "git add a; git commit -qm a" })]);
  expect(await project.exits(0, "process")).toContain("The AI edited your checkout, where no gate judges it: b");
  expect(flagKinds(project.record("-0"))).toEqual(["outside_worktree"]);
});

test.each(["worktree", "checkout"])("in a %s the reviewer sees all the text, and no packages", async (place) => {
  const hide = "echo '* -diff' >.gitattributes; echo HIDDEN >a; printf 'BINARY\\0' >b";
  const turns = [runs(`${hide}; mkdir -p node_modules/x; echo PACKAGE >node_modules/x/y`), passes()];
  const project = makeGated(place, { config: { review: true }, migrations, turns });
  await project.exits(0, "process");
  expect(project.ai.calls()[1].prompt).toContain("+HIDDEN");
  expect(project.ai.calls()[1].prompt).not.toMatch(/BINARY|PACKAGE/);
});

test("a new repository with no commit is named as one", async () => {
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell("git init -q app; touch app/a") } });
  expect(await project.exits(1, "process")).toContain("app is a git repository of its own");
});

test("commit hooks are heard only when they refuse, and their own words are the reason", async () => {
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell("touch a"), "02-b.md": shell("touch b") } });
  const refuse = 'echo "b is not allowed"; echo "husky - pre-commit script failed (code 1)"; exit 1';
  project.write(".git/hooks/pre-commit", `#!/bin/sh\nif [ -e b ]; then ${refuse}; fi\necho linted\n`);
  project.must("chmod +x .git/hooks/pre-commit");
  const output = await project.exits(1, "process");
  expect(output).toContain("husky - pre-commit");
  expect(output).not.toContain("linted");
  expect(project.record("02-b-0").reason).toContain("(b is not allowed)");
});

test("the stash that a paused landing names takes nothing of decree's", async () => {
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell("echo new >'a b'") } });
  project.write("a b", "mine");
  const [, stash] = /`(git stash .*?)`/.exec(await project.exits(4, "process"));
  expect((await project.run("status")).stdout).toMatch(/is paused: landing .*\n +Run `decree process` after that/);
  project.must(stash);
  await project.exits(0, "process");
  expect([project.ledger(), project.starts(), project.dirty()]).toEqual([["01-a.md"], 1, []]);
});

test("a second run gets its receipt, though a stash has brought back the first one's", async () => {
  const stash = 'git -C "$DECREE_CHECKOUT" stash -q';
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell(`echo x >>a; ${stash}`) } });
  project.must("git add -A; git commit -qm migration");
  await project.exits(0, "process");
  const first = project.read(".decree/receipts/01-a.md.json");
  await project.exits(0, "retry", "01");
  expect(await project.exits(0, "process")).toContain("Processed 1 migration");
  expect(project.read(".decree/receipts/01-a.md.json")).not.toBe(first);
  expect([project.ledger(), project.dirty()]).toEqual([["01-a.md"], []]);
});

test("a shallow clone's oldest commit is not taken for a migration's work", async () => {
  const both = { "01-a.md": shell("echo a >a"), "02-b.md": shell("echo b >b") };
  const project = makeWorktreeRepo({ migrations: both, files: { old: "old\n" } });
  await project.exits(0, "process");
  project.must("rm -r .decree/runs");
  expect(await project.exits(0, "log", "02", "--diff")).toContain("+++ b/b");
  project.must("git rev-parse HEAD >.git/shallow");
  for (const name of ["01", "02"]) expect(await project.exits(1, "undo", name)).toContain("git fetch --unshallow");
  expect(await project.exits(0, "report")).not.toMatch(/\d files/);
  expect(project.exists("old")).toBe(true);
});

test("doctor names the check that a project has gained since init", async () => {
  const project = makeWorktreeRepo();
  project.write("package.json", '{"scripts": {"test": "true"}}');
  expect((await project.run("doctor")).stdout).toContain("none set; with `check: npm test`");
});

test("packages that no .gitignore names are not called uncommitted work", async () => {
  const project = makeWorktreeRepo({ migrations: { "01-a.md": shell("touch a") } });
  for (const path of ["node_modules/x/index.js", "mine"]) project.write(path, "");
  for (const command of ["doctor", "process"])
    expect((await project.run(command)).output).toContain("uncommitted files: mine\n");
});
