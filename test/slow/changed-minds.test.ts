// A person renames, resets, cleans or reconfigures while work is unfinished, or comes back to finished work.
import { describe, expect, test } from "bun:test";
import { message, waitFor } from "../support/project.ts";
import {
  BRANCH,
  FAR,
  forRoutine,
  HOLD,
  makeRepo,
  passes,
  resumed,
  startHeld,
  startWaiting,
  stop,
} from "../support/repo.ts";
import { DONE, HOLD as HOLD_TASK, makeTeamRepo, succeeds, WRITE } from "../support/team.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const migrations = { "01.md": forRoutine("develop", "Greet.") };
const LOGGED_OUT = { error: "Not logged in · Please run /login" };

test("a note that is given during a wait reaches the AI", async () => {
  const turns = [{ write: { "a.txt": "a\n" }, limit: FAR }, passes({ write: { "b.txt": "b\n" } })];
  const project = makeWorktreeRepo({ migrations, turns });
  await stop(await startWaiting(project));
  await project.exits(0, "retry", "01", "-m", "Say it in French.");
  await project.exits(0, "process");
  expect(project.ai.calls()[1].prompt).toContain("Say it in French.");
  expect([resumed(project.ai), project.landed()]).toEqual([
    [false, false],
    ["a.txt", "b.txt"],
  ]);
});

test.each([
  ["stays there with its work", { "a.txt": "a\n" }, []],
  ["moves if it had done none", {}, ["Greet."]],
])("when worktrees are turned on, a run that began in the checkout %s", async (_, write, subjects) => {
  const project = makeRepo({ migrations, turns: [{ write, ...LOGGED_OUT }, passes({ write: { "b.txt": "b\n" } })] });
  await project.exits(4, "process");
  // A save within a tick of the stop could be the run's own.
  await Bun.sleep(50);
  project.write(".decree/config.yml", `${project.read(".decree/config.yml")}workspace: worktree\n`);
  await project.exits(0, "process");
  expect([project.linesOf("git log --format=%s").slice(0, -1), project.exists("b.txt")]).toEqual([subjects, true]);
});

test.each(["routine", "afterEach"])("a message that a %s drops in its worktree's inbox is kept", async (who) => {
  const drop = "mkdir -p .decree/inbox; echo Later. >.decree/inbox/later.md";
  const project = makeWorktreeRepo({
    routines: { drop },
    migrations: { "1.md": shell(`touch a; ${who === "routine" ? drop : ":"}`) },
  });
  if (who === "afterEach") project.must("sed -i.old 's/afterEach: .*/afterEach: drop/' .decree/config.yml");
  await project.exits(0, "process");
  expect(project.read(`${project.runDir("-0")}/inbox-unsent/later.md`)).toBe("Later.\n");
  expect(await project.flags()).toContain("later.md was not queued");
});

test.each([
  ["skipped once a reset has taken its work", "git reset -q --hard HEAD~", "skipped"],
  ["done if its commit was only rewritten", "git commit -q --amend --no-edit --date 2020-01-01", "done"],
])("skipping a retry leaves the migration %s", async (_, command, outcome) => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch a") } });
  project.commit("spec");
  await project.exits(0, "process");
  await project.exits(0, "retry", "1");
  project.must(command);
  await project.exits(0, "skip", "1");
  expect(project.receipt("1.md").outcome).toBe(outcome);
});

test("undo spares the work of an earlier migration that had the same name", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch first") } });
  await project.exits(0, "process");
  project.must("git rm -q .decree/migrations/1.md");
  await project.exits(0, "skip", "1");
  project.commit("tidy");
  project.write(".decree/migrations/1.md", shell("touch second"));
  await project.exits(0, "process");
  await project.exits(0, "undo", "1");
  expect([project.exists("first"), project.exists("second")]).toEqual([true, false]);
});

test("undo takes out every landing of a migration whose file was deleted by mistake", async () => {
  const project = makeWorktreeRepo({ migrations: { "1.md": shell("echo x >>a") } });
  await project.exits(0, "process");
  project.must("git rm -q .decree/migrations/1.md; git commit -qm oops; git revert --no-edit HEAD");
  for (const args of [["retry", "1"], ["process"], ["undo", "1"]]) await project.exits(0, ...args);
  expect(project.exists("a")).toBe(false);
});

test("a file that is saved while the router decides does not keep the run out of its worktree", async () => {
  const turns = [{ run: "echo mine >mine.txt", text: "develop" }, passes({ write: { "a.txt": "a\n" } })];
  const project = makeWorktreeRepo({ migrations: { "1.md": "Greet.\n" }, turns });
  await project.exits(0, "process");
  expect([project.landed(), project.dirty()]).toEqual([["a.txt"], ["?? mine.txt"]]);
});

describe("work that has passed and waits to land", () => {
  async function paused() {
    const project = makeWorktreeRepo({ migrations: { "1-a.md": shell("echo theirs >a") } });
    project.commit("spec");
    project.write("a", "mine\n");
    await project.exits(4, "process");
    project.must("rm a");
    return project;
  }
  const expectLandedOnce = async (project) => {
    await project.exits(0, "process");
    expect([project.starts(), project.read("a"), project.ledger().length]).toEqual([1, "theirs\n", 1]);
  };

  test("outlasts git clean", async () => {
    const project = await paused();
    project.must("git clean -qfdX");
    await expectLandedOnce(project);
  });

  test("outlasts a `process` on a branch that lacks its migration", async () => {
    const project = await paused();
    project.must("git switch -qc older HEAD~");
    await project.run("process");
    project.must(`git switch -q ${BRANCH}`);
    await expectLandedOnce(project);
  });
});

test("a migration that is renamed in mid-chain lands once", async () => {
  const first = message({ routine: "sh" }, "echo x >>a; decree send --routine sh 'echo y >>a'\n");
  const project = makeWorktreeRepo({ migrations: { "1-a.md": first } });
  project.commit("spec");
  await project.exits(4, "process", "--max-runs", "1");
  project.must("git mv .decree/migrations/1-a.md .decree/migrations/2-a.md; git commit -qm rename");
  expect(await project.exits(4, "process")).toContain("this looks like a rename of 1-a.md");
  expect(project.read("a")).toBe("x\ny\n");
});

test.each([
  ["at its first attempt", "true", 0],
  ["when its last attempt starts afresh", '[ "$DECREE_ATTEMPT" = 3 ]', 0],
  ["unless that conflicts with the chain's work", "true", 1],
])("a dead step that is retried sees the commit that mends it, %s", async (_, condition, code) => {
  const second = `echo 2 >>b; ${condition} && bash tool.sh`;
  const project = makeWorktreeRepo({
    migrations: { "1.md": shell(`echo 1 >a; decree send --routine sh '${second}'`) },
  });
  await project.exits(1, "process");
  project.must(
    `echo 'touch c' >tool.sh; ${code ? "echo mine >a; git add a;" : ""} git add tool.sh; git commit -qm tool`,
  );
  await project.exits(0, "retry", "1");
  await project.exits(code, "process");
  expect(project.landed()).toEqual(code ? ["a", "tool.sh"] : ["a", "b", "c"]);
  expect(project.lines("b")).toEqual(code ? [] : ["2"]);
});

describe("a stash", () => {
  async function retried(line) {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("echo x >>a") } });
    await project.exits(0, "process");
    project.write(".decree/migrations/1.md", shell(`echo x >>a; ${line}`));
    project.commit("more");
    await project.exits(0, "retry", "1");
    return project;
  }

  test.each([
    ["lands it", [], "x\nx\n"],
    ["drops it after a skip", ["skip"], "x\n"],
  ])("that clears the way for a retry that has passed %s", async (_, commands, text) => {
    const project = await retried(":");
    project.write("a", "mine\n");
    await project.exits(4, "process");
    project.must("git stash -q");
    for (const command of commands) await project.exits(0, command, "1");
    await project.exits(0, "process");
    expect([project.starts(), project.read("a"), project.ledger()]).toEqual([2, text, ["1.md"]]);
  });

  test("that is popped after a retry has landed does not make it run again", async () => {
    const project = await retried(HOLD);
    const running = await startHeld(project);
    project.must("git stash -q");
    project.release();
    expect((await running.done).code).toBe(0);
    project.must("! git stash pop");
    expect(await project.exits(4, "process")).toContain("`decree skip 1.md`");
    await project.exits(0, "skip", "1");
    project.must("git add .decree");
    await project.exits(0, "process");
    expect([project.starts(), project.dirty()]).toEqual([2, []]);
  });

  test("below another keeps the run of the migration that it holds", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("echo theirs >a") } });
    project.write("a", "mine\n");
    await project.exits(4, "process");
    project.must("git stash -qu; touch b; git stash -qu");
    expect(await project.exits(4, "process")).toContain("1.md has gone into a stash");
  });

  async function stashedInTask(command, spec) {
    const project = makeTeamRepo({ 1: {} }, `${HOLD_TASK}; ${WRITE}; ${DONE}`, spec);
    const running = project.drain();
    await waitFor(() => project.inHome("at-TASK-1"));
    project.git(...command);
    project.touch("go");
    return [project, await running];
  }

  test("that takes a task's In Progress does not send its work back", async () => {
    const [project, { code }] = await stashedInTask(["stash"]);
    expect([code, project.ai.calls().length, project.landed(), project.dirty()]).toEqual([0, 1, ["TASK-1"], []]);
  });

  test("that takes an uncommitted task holds its work until it is popped", async () => {
    const [project, { code, output }] = await stashedInTask(["stash", "-u"], { uncommitted: "backlog/tasks" });
    expect([code, output]).toEqual([4, expect.stringContaining("TASK-1 has gone into a stash")]);
    project.git("stash", "pop");
    await succeeds(project.drain());
    expect([project.ai.calls().length, project.landed()]).toEqual([1, ["TASK-1"]]);
  });
});

test.each([
  ["alone", ""],
  ["in a chain", "; decree send --routine sh true"],
])("a routine that has passed %s waits, and does not repeat, if an earlier migration is reverted", async (_, more) => {
  const project = makeWorktreeRepo({
    migrations: { "1.md": shell("echo 1 >>a"), "2.md": shell(`echo 2 >>b; ${HOLD}${more}`) },
  });
  project.commit("specs");
  const running = await startHeld(project);
  project.must("git revert --no-edit HEAD");
  project.release();
  expect((await running.done).code).toBe(4);
  await project.exits(0, "process");
  expect([project.read("a"), project.read("b"), project.ledger()]).toEqual(["1\n", "2\n", ["1.md", "2.md"]]);
});

describe("a dead follow-up", () => {
  async function withDeadStep() {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch half; decree send --routine sh false") } });
    project.must("git branch older");
    project.commit("spec");
    await project.exits(1, "process");
    project.write(".decree/migrations/2.md", shell("touch two"));
    return project;
  }

  test("holds nothing on a branch that lacks its migration", async () => {
    const project = await withDeadStep();
    project.must("git switch -q older");
    await project.exits(0, "process");
    project.must(`git switch -q ${BRANCH}`);
    expect(await project.exits(1, "process")).toContain("is a dead letter");
  });

  test("of a deleted migration lands nothing when it is skipped", async () => {
    const project = await withDeadStep();
    project.must("git rm -q .decree/migrations/1.md; git commit -qm gone");
    await project.exits(0, "skip", project.dead()[0]);
    await project.exits(0, "process");
    expect([project.exists("half"), project.ledger()]).toEqual([false, ["2.md"]]);
  });

  test("of a renamed migration lands the steps before it when it is skipped", async () => {
    const project = await withDeadStep();
    project.must("git mv .decree/migrations/1.md .decree/migrations/1-b.md; git commit -qm rename");
    await project.exits(0, "skip", project.dead()[0]);
    expect(await project.exits(4, "process")).toContain("this looks like a rename");
    expect([project.exists("half"), project.starts()]).toEqual([true, 4]);
  });

  test("of a retry still holds the queue when a stash brings the old receipt back", async () => {
    const line = "[ ! -e a ] || decree send --routine sh false; touch a";
    const project = makeWorktreeRepo({ migrations: { "1.md": shell(line) } });
    await project.exits(0, "process");
    await project.exits(0, "retry", "1");
    await project.exits(1, "process");
    project.must("git stash -q");
    project.write(".decree/migrations/2.md", shell("touch two"));
    expect(await project.exits(1, "process")).toContain("is a dead letter");
  });

  test("holds nothing once a pull has brought its migration in as done", async () => {
    const project = await withDeadStep();
    const receipt = { outcome: "done", date: "2027-01-01T00:00:00Z", run: "D0009-0101-1-0" };
    project.write(".decree/receipts/1.md.json", JSON.stringify(receipt));
    project.must("echo 1.md >>.decree/processed.md");
    project.commit("theirs");
    await project.exits(0, "process");
    await project.exits(0, "skip", project.dead()[0]);
    await project.exits(0, "process");
    expect([project.exists("half"), project.ledger()]).toEqual([false, ["1.md", "2.md"]]);
  });
});

test.each(["reset --hard HEAD~", "revert --no-edit HEAD"])(
  "after git %s, the report calls only that work gone",
  async (command) => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch a"), "2.md": shell("touch b") } });
    await project.exits(0, "process");
    project.must(`git ${command}`);
    await project.exits(0, "retry", "1");
    expect((await project.json("report")).runs.map(({ outcome }) => outcome)).toEqual(["done", "gone"]);
  },
);

test.each(["rm -rf .decree/runs/*", "git revert --no-edit HEAD"])("a note stays spent after %s", async (command) => {
  const project = makeWorktreeRepo({ migrations, turns: [passes({ run: "echo x >>a" })] });
  await project.exits(0, "process");
  await project.exits(0, "retry", "01", "-m", "In French.");
  await project.exits(0, "process");
  project.must(command);
  await project.exits(0, "retry", "01");
  await project.exits(0, "process");
  expect(project.ai.calls().map(({ prompt }) => prompt.includes("In French."))).toEqual([false, true, false]);
});
