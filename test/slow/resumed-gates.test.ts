// A worktree run that is stopped after its routine goes on from its gates, and no gate is lost by a stop or a chain.
import { describe, expect, test } from "bun:test";
import { flagKinds, makeGated, runs } from "../support/gates.ts";
import { message } from "../support/project.ts";
import { forRoutine, HOLD, passes, startHeld, stop } from "../support/repo.ts";
import { makeWorktreeRepo, personCommits, shell } from "../support/worktrees.ts";

const DOUBLE = "echo $(($(cat price) * 2)) >price";
const develop = (fields = {}) => ({ "01.md": message({ routine: "develop", ...fields }, "Work.\n") });
const hook = (project, script) => {
  project.write(".git/hooks/pre-commit", `#!/bin/sh\n${script}\n`);
  project.must("chmod +x .git/hooks/pre-commit");
};

describe.each(["SIGINT", "SIGKILL"])("after %s in the check", (signal) => {
  test("a script does not make its change again, even for its last attempt, and its follow-up runs", async () => {
    const project = makeWorktreeRepo({
      config: `max_attempts: 2\ncheck: '${HOLD}'`,
      files: { price: "100\n" },
      migrations: { "1.md": shell(`${DOUBLE}; decree send --routine sh 'touch next'`) },
    });
    await stop(await startHeld(project), signal);
    project.release();
    await project.exits(0, "process");
    expect([project.read("price"), project.starts(), project.landed()]).toEqual(["200\n", 2, ["next", "price"]]);
  });

  test("a step that has only built ignored files leaves them to its chain", async () => {
    const project = makeWorktreeRepo({
      config: `max_attempts: 2\ncheck: '${HOLD}'`,
      files: { ".gitignore": "dist/\n" },
      migrations: { "1.md": shell("mkdir dist; echo built >dist/app; decree send --routine sh 'cp dist/app app'") },
    });
    await stop(await startHeld(project), signal);
    project.release();
    await project.exits(0, "process");
    expect([project.read("app"), project.starts()]).toEqual(["built\n", 2]);
  });

  test("a note from `retry` reaches the AI, once", async () => {
    const project = makeGated("worktree", {
      config: { max_retries: 4 },
      migrations: develop({ check: `'${HOLD}'` }),
      turns: [passes({ write: { app: "one" } }), passes({ write: { app: "two" } })],
    });
    await stop(await startHeld(project), signal);
    await project.exits(0, "retry", "01", "-m", "Write two instead");
    project.must('rm "$HOME/held"');
    await stop(await startHeld(project), signal);
    project.release();
    await project.exits(0, "process");
    const told = project.ai.calls().map(({ prompt }) => prompt.includes("Write two instead"));
    expect([told, project.read("app")]).toEqual([[false, true], "two"]);
  });

  test("a file that has been protected since does not land", async () => {
    const project = makeGated("worktree", {
      config: { max_retries: 2 },
      files: { spec: "strict" },
      migrations: develop({ check: `'${HOLD}'` }),
      turns: [passes({ write: { app: "x", spec: "loose" } }), passes()],
    });
    await stop(await startHeld(project), signal);
    project.release();
    project.write(".decree/config.yml", `${project.read(".decree/config.yml")}protect: [spec]\n`);
    await project.exits(0, "retry", "01");
    await project.run("process");
    expect(project.read("spec")).toBe("strict");
  });

  test("the AI is not called again, and the flags of its gates are kept", async () => {
    const project = makeGated("worktree", {
      config: { max_retries: 2 },
      migrations: develop({ check: `'${HOLD}'` }),
      turns: [passes({ text: "NO CHANGE NEEDED: it is there.\nVERDICT: PASS" })],
    });
    await stop(await startHeld(project), signal);
    project.release();
    await project.exits(0, "process");
    expect([project.ai.calls().length, flagKinds(project.record(""))]).toEqual([1, ["no_change"]]);
  });
});

test("a protected file stays protected if the routine that goes on after a signal calls no AI", async () => {
  const project = makeGated("worktree", {
    config: { protect: ["spec"] },
    files: { spec: "strict\n" },
    routines: { mend: `test -e app || decree ai mend; ${HOLD}` },
    migrations: { "01.md": forRoutine("mend", "Mend.") },
    turns: [passes({ write: { spec: "loose\n", app: "x" } })],
  });
  await stop(await startHeld(project));
  project.release();
  await project.exits(1, "process");
  expect([project.read("spec"), project.record("").reason]).toEqual(["strict\n", expect.stringContaining("protected")]);
});

describe.each(["worktree", "checkout"])("in the %s, the AI's follow-up", (place) => {
  const queue = "mkdir -p .decree/outbox; printf -- '---\\nroutine: develop\\n---\\nMore.\\n' >.decree/outbox/a.md";

  test.each([
    [{ protect: "[spec]" }, "protected files"],
    [{ check: "grep -q strict spec" }, "the check failed"],
    [{ check: 'grep -q "$word" spec', word: "strict" }, "the check failed"],
  ])("keeps its message's %j", async (fields, reason) => {
    const project = makeGated(place, {
      files: { spec: "strict\n" },
      migrations: develop(fields),
      turns: [runs(`touch app; ${queue}`), runs("echo loose >spec")],
    });
    await project.exits(1, "process");
    expect([project.ledger(), project.record("-1").reason]).toEqual([[], expect.stringContaining(reason)]);
  });
});

test("a script that only asks a read-only AI starts afresh when its landing sends it back", async () => {
  const line = `decree ai --read-only --tool claude why; ${DOUBLE}; echo work >>app; ${personCommits("app", "mine")}`;
  const project = makeWorktreeRepo({
    files: { price: "100\n", app: "old\n" },
    routines: { asks: line },
    migrations: { "1.md": forRoutine("asks", "Ask.") },
  });
  await project.exits(0, "process");
  expect(project.read("price")).toBe("200\n");
});

test("a beforeEach hook that formats an earlier attempt's file leaves it the AI's change", async () => {
  const project = makeWorktreeRepo({
    routines: { before: "test ! -e app || echo formatted >app" },
    migrations: develop({ check: 'test "$DECREE_ATTEMPT" = 2' }),
    turns: [passes({ write: { app: "new" } }), passes()],
  });
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace('"git-baseline"', "before"));
  await project.exits(0, "process");
  expect([project.read("app"), project.record("").attempts]).toEqual(["formatted\n", 2]);
});

test.each([
  ["true", 1],
  ["touch app", 0],
])("after a signal in the routine, a beforeEach hook's file is still not the AI's change: %s", async (work, code) => {
  const project = makeGated("worktree", {
    routines: { before: "echo again >>stamp; test ! -e app || echo formatted >app" },
    migrations: develop(),
    turns: [passes({ run: `${work}; ${HOLD}` }), passes()],
  });
  project.write(".decree/config.yml", project.read(".decree/config.yml").replace('"git-baseline"', "before"));
  await stop(await startHeld(project));
  project.release();
  await project.exits(code, "process");
});

test("a check that the AI wrote without its x bit is a failed attempt, not a fault of the set-up", async () => {
  const project = makeGated("worktree", {
    config: { max_retries: 3 },
    migrations: develop({ check: "./verify.sh" }),
    turns: [passes({ write: { "verify.sh": "true\n" } }), runs("chmod +x verify.sh")],
  });
  await project.exits(0, "process");
  expect(project.ai.calls()[1].prompt).toContain("Permission denied");
});

test("a script that changed nothing goes on from a commit that brings its check, and does not run again", async () => {
  const project = makeWorktreeRepo({ config: "check: ./verify.sh", migrations: { "1.md": shell("true") } });
  await project.exits(4, "process");
  project.must("echo true >verify.sh; chmod +x verify.sh; git add verify.sh; git commit -qm verify");
  await project.exits(0, "process");
  expect(project.starts()).toBe(1);
});

describe("a commit hook", () => {
  test("that adds everything adds no installed package, and no file that was copied in", async () => {
    const project = makeWorktreeRepo({
      files: { ".worktreeinclude": ".env\n" },
      migrations: { "1.md": shell("mkdir -p node_modules/x; touch app node_modules/x/index.js") },
    });
    project.must("echo .env >.gitignore; echo KEY=1 >.env");
    hook(project, "git add .");
    await project.exits(0, "process");
    expect(project.landed()).toEqual(["app"]);
  });

  test("that needs a branch stops decree, and the routine does not run again", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch app") } });
    hook(project, "git symbolic-ref --short HEAD");
    expect(await project.exits(4, "process")).toContain("asks for the branch");
    hook(project, "true");
    await project.exits(0, "process");
    expect([project.landed(), project.starts()]).toEqual([["app"], 1]);
  });

  test("that stops decree leaves the routine to run again if its worktree is then removed", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell('touch app; pwd >"$HOME/top"') } });
    hook(project, "git symbolic-ref --short HEAD");
    await project.exits(4, "process");
    hook(project, "true");
    project.must('git worktree remove --force "$(cat "$HOME/top")"');
    await project.exits(0, "process");
    expect([project.landed(), project.starts()]).toEqual([["app"], 2]);
  });
});

test("a merge that the run leaves open lands as one commit on a branch that has moved", async () => {
  const line = `git merge -q --no-commit --no-ff side; ${personCommits("theirs", "mine")}`;
  const project = makeWorktreeRepo({ migrations: { "1.md": shell(line) } });
  project.must("git switch -qc side; touch side; git add side; git commit -qm side; git switch -q -");
  await project.exits(0, "process");
  expect([project.landed(), project.linesOf("git rev-list --merges HEAD")]).toEqual([["side"], []]);
});

test("what a check leaves in a submodule does not fail the next run", async () => {
  const project = makeWorktreeRepo({
    config: "check: touch lib/litter",
    migrations: { "1.md": shell("touch one"), "2.md": shell("touch two") },
  });
  project.must(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib
    git -c protocol.file.allow=always submodule add -q "$PWD/../lib" lib; git commit -qm lib`);
  await project.exits(0, "process");
  expect([project.ledger(), project.starts()]).toEqual([["1.md", "2.md"], 2]);
});

test("what `setup` makes and git does not ignore is named as it goes", async () => {
  const project = makeWorktreeRepo({ config: "setup: mkdir -p logs", migrations: { "1.md": shell("touch app") } });
  expect(await project.exits(0, "process")).toContain("so that was removed again: logs");
});

describe("no ledger line is committed while its work lies uncommitted", () => {
  const inCheckout = (line) => message({ routine: "sh", workspace: "checkout" }, `${line}\n`);

  test("by a chain that goes on in a worktree", async () => {
    const line = "touch first; decree send --routine sh --set workspace=worktree 'touch second'";
    const project = makeWorktreeRepo({ migrations: { "1.md": inCheckout(line) } });
    expect(await project.exits(4, "process")).toContain("would lack it: first");
    project.must("git add first; git commit -qm first");
    await project.exits(0, "process");
    expect([project.landed(), project.ledger()]).toEqual([["second"], ["1.md"]]);
  });

  test("by an undo", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch one"), "2.md": inCheckout("touch two") } });
    await project.exits(0, "process");
    expect((await project.run("undo", "1")).output).toContain("the work of 2.md lies uncommitted");
    expect(project.exists("one")).toBe(true);
  });

  test("by a night of 1.0's, which wrote no receipts", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": inCheckout("touch one") } });
    await project.exits(0, "process");
    project.must(`echo "${project.receipt("1.md").hash}  1.md" >.decree/processed.sum; rm -r .decree/receipts`);
    project.write(".decree/migrations/2.md", shell("touch two"));
    expect(await project.exits(4, "process")).toContain("the work of 1.md lies uncommitted");
  });
});

describe("undo", () => {
  const needsFirst = (line) => message({ routine: "sh", needs: "[1]" }, `${line}\n`);

  test("waits for a running migration that needs the work", async () => {
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch one"), "2.md": needsFirst(HOLD) } });
    const running = await startHeld(project);
    expect(await project.exits(1, "undo", "1")).toContain("is unfinished");
    project.release();
    expect((await running.done).code).toBe(0);
  });

  test("waits for a chain that needs the work, and has a dead step", async () => {
    const second = needsFirst("decree send --routine sh false");
    const project = makeWorktreeRepo({ migrations: { "1.md": shell("touch one"), "2.md": second } });
    await project.exits(1, "process");
    expect(await project.exits(1, "undo", "1")).toContain("is unfinished");
  });

  test("is not misled by trailers that the AI's summary quotes", async () => {
    const text = "As in:\nDecree-Run: D0001-0000-other-0\nVERDICT: PASS";
    const project = makeGated("worktree", { migrations: develop(), turns: [{ write: { app: "x" }, text }] });
    await project.exits(0, "process");
    await project.exits(0, "undo", "01");
    expect(project.exists("app")).toBe(false);
  });
});
