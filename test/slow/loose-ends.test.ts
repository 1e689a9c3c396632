import { describe, expect, test } from "bun:test";
import { findTestChanges } from "../../src/gates/old-tests/changes.ts";
import { findDefinition } from "../../src/gates/old-tests/definition.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeGated, runs } from "../support/gates.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { cloneOf, FAR, fails, forRoutine, passes } from "../support/repo.ts";
import { approves, makeReviewed } from "../support/review.ts";
import { FINISH, HOLD, makeTeamRepo, WRITE } from "../support/team.ts";
import { makeWorktreeRepo, personCommits, shell } from "../support/worktrees.ts";

const LOGGED_OUT = { error: "Not logged in · Please run /login" };
const TEST = "grep -q hello greet.txt\n";
const migrations = { "01.md": forRoutine("develop", "Greet.") };

describe("a test that a dead run weakened in the checkout", () => {
  const make = (place, turns) =>
    makeGated(place, { config: { review: undefined }, migrations, files: { "test/greet.sh": TEST }, turns });

  test.each([
    ["no hooks", "rm test/greet.sh"],
    ["no git", "echo true >test/greet.sh"],
  ])("is in question until it is put back (%s)", async (place, cheat) => {
    const mends = runs('echo "grep -q hello greet.txt" >test/greet.sh; echo hello >greet.txt');
    const project = make(place, [fails({ run: cheat }), runs("echo a >a.txt"), approves(), mends]);
    await project.exits(1, "process");
    expect(await project.exits(1, "process")).toContain("as an earlier run that failed has left it");
    expect(project.read(`${project.runDir("-0")}/old-tests/test/greet.sh`)).toBe(TEST);
    await project.exits(0, "process");
    expect([project.ledger(), project.ai.calls().length]).toEqual([["01.md"], 4]);
  });

  test("is in question too if the run only stopped, and its migration was then edited", async () => {
    const project = make("checkout", [{ run: "rm test/greet.sh", ...LOGGED_OUT }, runs("echo a >a.txt"), approves()]);
    await project.exits(4, "process");
    project.write(".decree/migrations/01.md", forRoutine("develop", "Greet kindly."));
    expect(await project.exits(1, "process")).toContain("as an earlier run that failed has left it");
  });

  test("is the person's once they have changed it", async () => {
    const project = make("no hooks", [fails({ run: "rm test/greet.sh" }), runs("echo a >a.txt")]);
    await project.exits(1, "process");
    project.write("test/greet.sh", "true\n");
    await project.exits(0, "process");
  });
});

test.each(["worktree", "checkout"])("a stop in the review keeps the author's follow-ups (%s)", async (place) => {
  const author = passes({ write: { "greet.txt": "hello" }, run: "decree send --routine note later" });
  const project = makeReviewed(place, {
    spec: "Greet.",
    review: true,
    turns: [author, LOGGED_OUT, LOGGED_OUT, approves()],
  });
  for (const code of [4, 4, 0]) await project.exits(code, "process");
  expect([project.ai.calls().length - project.reviews().length, project.ran(), project.ledger()]).toEqual([
    1,
    ["later"],
    ["01.md"],
  ]);
});

test.each(["worktree", "checkout"])(
  "a follow-up written again after a wait stays one past a stop (%s)",
  async (place) => {
    const work = { write: { "greet.txt": "hello" }, run: "decree send --routine note later" };
    const turns = [{ ...work, limit: FAR }, passes(work), LOGGED_OUT, approves()];
    const project = makeReviewed(place, { spec: "Greet.", review: true, turns });
    await project.exits(4, "process", "--max-time", "10m");
    await project.endWait();
    for (const code of [4, 0]) await project.exits(code, "process");
    expect([project.ran(), project.ledger()]).toEqual([["later"], ["01.md"]]);
  },
);

test("a chain's conflict does not put an earlier step's allowed change in question", async () => {
  const project = makeGated("worktree", {
    config: { review: undefined },
    files: { "test/greet.sh": TEST, "a.txt": "old\n" },
    migrations: { "01.md": message({ routine: "first", may_change: "[test/greet.sh]" }) },
    routines: { first: "decree ai work; decree send --routine develop Second." },
    turns: [
      runs("rm test/greet.sh"),
      runs(`echo ours >a.txt; ${personCommits("a.txt", "theirs")}`),
      runs("echo both >a.txt"),
    ],
  });
  await project.exits(0, "process");
  expect([project.ai.calls().length, project.read("a.txt"), project.exists("test/greet.sh")]).toEqual([
    3,
    "both\n",
    false,
  ]);
  expect(project.receipt("01.md").files.toSorted()).toEqual(["a.txt", "test/greet.sh"]);
});

test.each([
  ["echo x >dist/lib.js", 1],
  ["cd dist && echo x | tee lib.js", 1],
  ["cp lib.js dist/", 1],
  ["sh build.sh && cat dist/lib.js", 0],
])("an ignored file from `%s` makes `process` exit %d", async (command, code) => {
  const project = makeGated("worktree", {
    check: "test ! -e lib.js || test -e dist/lib.js",
    migrations,
    files: { ".gitignore": "dist/\n", "build.sh": "cp lib.js dist\n" },
    turns: [runs(`mkdir -p dist; echo x >lib.js; ${command}`)],
  });
  expect((await project.exits(code, "process")).includes("dist/lib.js had been moved")).toBe(code === 1);
});

test.each([
  ["worktree", "api/.env.local"],
  ["checkout", ".env"],
])("a secret that is only in a file is masked (%s, %s)", async (place, file) => {
  const secret = "sk-live-4f9a8b7c6d";
  const project = makeGated(place, {
    migrations,
    files: {
      ".gitignore": ".env*\n",
      ".worktreeinclude": ".env*\n",
      [file]: `export API_KEY="${secret}"\r\nDB_PASSWORD=greeter\n`,
    },
    turns: [
      passes({ write: { "a.txt": "a" }, text: `The greeter uses ${secret} and DB_PASSWORD=greeter.\nVERDICT: PASS` }),
    ],
  });
  await project.exits(0, "process");
  expect(project.receipt("01.md").summary).toBe("The greeter uses [masked API_KEY] and [masked DB_PASSWORD].");
  expect(project.must("git log -p") + (await project.exits(0, "report"))).not.toContain(secret);
});

test("a paused `process` ends when nothing is left to hold", async () => {
  const project = makeProject({ routines: { develop: "true" }, migrations: { "01.md": "Do it." } });
  await project.run("process");
  await project.run("pause");
  expect((await project.run("process")).code).toBe(0);
});

test("`status` in a clone shows the receipts' flags until a report has", async () => {
  const project = makeGated("worktree", {
    migrations,
    turns: [passes({ text: "NO CHANGE NEEDED: it greets\nVERDICT: PASS" })],
  });
  await project.exits(0, "process");
  expect((await project.json("status")).flags).toHaveLength(1);
  const clone = cloneOf(project);
  expect(await clone.flags()).toContain("it greets");
  expect((await clone.json("report")).needs_you).toHaveLength(1);
  expect(await clone.flags()).toBe("");
});

test.each(["cancel", "retry"])("`%s` of a run that a daemon has put to rest wakes those behind it", async (command) => {
  const project = makeProject({ config: "ai: {tool: claude}\n", routines: { develop: "decree ai work" } });
  fakeAi(project, [LOGGED_OUT, {}]);
  for (const text of ["First.", "Second."]) await project.run("send", "--routine", "develop", text);
  const daemon = project.start(["daemon"]);
  const id = await waitFor(async () => (await project.json("status")).interrupted[0]);
  expect((await project.run(command, id)).code).toBe(0);
  await waitFor(() => project.inbox().length === 0);
  daemon.kill("SIGTERM");
  expect((await daemon.done).code).toBe(0);
});

test.each([
  [{ workspace: "Checkout" }, {}],
  [{ sandbox: "false" }, { sandbox: true }],
  [{ sandbox: "[/]" }, { sandbox: true }],
])("a follow-up of the AI's cannot set %j", async (fields, config) => {
  const write = { "a.txt": "a", ".decree/outbox/next.md": message({ routine: "note", ...fields }, "later\n") };
  const project = makeGated("worktree", { migrations, turns: [passes({ write })] });
  if (config.sandbox)
    project.write(".decree/config.yml", `${project.read(".decree/config.yml")}sandbox: ["${project.home}"]\n`);
  if (config.sandbox && process.platform !== "linux") return;
  if (config.sandbox) project.must(`ln -s ${Bun.which("bwrap")} ${project.bin}`);
  expect(await project.exits(1, "process")).toContain("a message of the AI's cannot set");
  expect(project.ran()).toEqual([]);
});

test("`undo` names the finished work that needs what it takes out", async () => {
  const second = message({ routine: "sh", needs: "[01]" }, "touch b\n");
  const project = makeWorktreeRepo({
    migrations: { "01.md": shell("touch a"), "02.md": second, "03.md": shell("touch c") },
  });
  await project.exits(0, "process");
  expect(await project.exits(0, "undo", "01", "--dry-run")).toContain("needs 01.md stays: 02.md\n");
  expect(await project.exits(0, "undo", "01")).toContain("needs 01.md stays: 02.md\n");
  expect(await project.exits(0, "report")).toContain("1 undone, 2 done");
});

test("a worktree run waits for the commit of a checkout run that had no snapshots", async () => {
  const project = makeGated("no hooks", { routines: { sh: "echo $seq >$DECREE_MIGRATION.txt" } });
  project.write("mine.txt", "mine");
  project.write(".decree/migrations/01.md", shell("First."));
  await project.exits(0, "process");
  project.write(".decree/migrations/02.md", message({ routine: "sh", workspace: "worktree" }));
  expect(await project.exits(4, "process")).toContain("a worktree would lack it: 01.md.txt\n");
  project.must("git add 01.md.txt; git commit -qm first");
  await project.exits(0, "process");
});

test.each([
  ["process", "develop"],
  ["process", "direct"],
  ["daemon", "develop"],
])("`retry` ends a limit wait that %s is sitting out (%s)", async (command, routine) => {
  const direct =
    'mkdir "$HOME/once" 2>/dev/null || exit 0; echo "Claude AI usage limit reached|$(($(date +%s) + 7200))"; exit 1';
  const work = { [command === "daemon" ? "inbox" : "migrations"]: { "01.md": forRoutine(routine, "Greet.") } };
  const project = makeGated("worktree", { ...work, routines: { direct }, turns: [{ limit: FAR }, runs("touch a")] });
  const runner = project.start([command, "--max-runs", "1"]);
  const { id } = await project.waiting();
  expect(await project.exits(0, "status")).not.toContain("working on");
  expect(await project.exits(0, "retry", command === "daemon" ? id : "01")).toContain("stops waiting");
  expect([(await runner.done).code, project.record("-0").outcome, project.record("-0").attempts]).toEqual([
    0,
    "done",
    1,
  ]);
});

test("`status` lists a cancelled task, and `doctor` has nothing against an uncommitted one", async () => {
  const project = makeTeamRepo({ 1: {} }, `${HOLD}; ${WRITE}; ${FINISH}`, { uncommitted: "backlog/tasks" });
  expect((await project.run("doctor")).output).not.toContain("uncommitted");
  const agent = project.drain();
  await waitFor(() => project.inHome("at-TASK-1"));
  await project.run("cancel", "TASK-1");
  await agent;
  expect((await project.run("status")).stdout).toContain("set aside until `decree retry TASK-1`");
  await project.run("retry", "TASK-1");
  expect((await project.json("status")).untaken_tasks).toEqual([]);
});

const JAVA = "class ATest {\n  @Test\n  void adds() {\n    assertEquals(2, add(1, 1));\n  }\n}\n";
const CSHARP = "class ATests {\n  [Fact]\n  public void Adds() {\n    Assert.Equal(2, Add(1, 1));\n  }\n}\n";
const RUBY = 'describe "add" do\n  it "adds" do\n    expect(add(1, 1)).to eq 2\n  end\nend\n';
const PHP = "<?php\nclass ATest {\n  public function testAdds() {\n    $this->assertSame(2, add(1, 1));\n  }\n}\n";

test.each([
  ["src/test/ATest.java", JAVA, "@Test", "@Test @DisabledOnOs(LINUX)"],
  ["src/test/ATest.java", JAVA, "assertE", "assumeTrue(false);\n    assertE"],
  ["src/test/ATest.java", JAVA, "@Test", ""],
  ["ATests.cs", CSHARP, "[Fact]", '[Fact(Skip = "later")]'],
  ["spec/a_spec.rb", RUBY, "it ", "xit "],
  ["spec/a_spec.rb", RUBY, '"adds"', '"adds", :skip'],
  ["spec/a_spec.rb", RUBY, "expect", 'skip "later"\n    expect'],
  ["tests/ATest.php", PHP, "$this", "$this->markTestIncomplete();\n    $this"],
  ["tests/ATest.php", PHP, "testAdds", "adds"],
])("a test that is switched off in %s is seen (%#)", (path, before, old, now) => {
  const weakened = (after) =>
    findTestChanges(
      [{ path, before, after }],
      findDefinition("", () => undefined),
      () => true,
    )[0].weakened;
  expect(weakened(before.replace(old, () => now))).toBeString();
  expect(weakened(before.replace("1, 1", "0, 2"))).toBeUndefined();
});
