import { describe, expect, test } from "bun:test";
import { BRANCH, cloneOf, forRoutine, HOLD, makeRepo, NOTE, passes, startHeld, stop } from "../support/repo.ts";

const first = `${NOTE}; decree send --routine second two`;
const migrations = { "01-a.md": forRoutine("first", "one"), "02-b.md": forRoutine("note", "later") };

async function expectHeld(project) {
  const output = await project.exits(1, "process");
  for (const way of ["decree retry", "decree skip"]) expect(output).toContain(way);
  expect([project.ledger(), project.receipts()]).toEqual([[], []]);
}

describe("a migration whose follow-up has died", () => {
  async function withDeadStep() {
    const project = makeRepo({ migrations, routines: { first, second: `[ -e "$HOME/repaired" ]; ${NOTE}` } });
    await project.exits(1, "process");
    return project;
  }

  test("is not in the ledger, so a clone does not go past it", async () => {
    const project = await withDeadStep();
    project.must("git add -A; git commit -q --allow-empty -m night");
    const clone = cloneOf(project);
    await clone.exits(1, "process");
    expect([clone.ran(), clone.ledger()]).toEqual([["one"], []]);
  });

  test.each(["migration", "letter"])("is held until a retry of the %s goes on at that step", async (which) => {
    const project = await withDeadStep();
    await expectHeld(project);
    project.write(project.inHome("repaired"), "");
    await project.exits(0, "retry", which === "letter" ? project.dead()[0] : "01");
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "two", "later"]);
    expect([project.ledger(), project.dead()]).toEqual([["01-a.md", "02-b.md"], []]);
    expect(project.receipt("01-a.md").outcome).toBe("done");
  });

  test.each(["migration", "letter"])("is recorded as done, with a flag, by a skip of the %s", async (which) => {
    const project = await withDeadStep();
    await expectHeld(project);
    await project.exits(0, "skip", which === "letter" ? project.dead()[0] : "01");
    expect(project.receipt("01-a.md")).toMatchObject({ outcome: "done", flags: [{ kind: "step_skipped" }] });
    expect([project.ledger(), project.receipts()]).toEqual([["01-a.md"], ["01-a.md"]]);
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "later"]);
  });
});

describe("a migration whose follow-up was refused", () => {
  const steps = (count) => Array.from({ length: count }, (_, n) => String(n + 1));
  const twelveSteps = () =>
    makeRepo({
      routines: {
        deep: `${NOTE}; n=$(tail -n 1 "$message_file"); [ $n = 12 ] || decree send --routine deep $((n + 1))`,
      },
      migrations: { ...migrations, "01-a.md": forRoutine("deep", "1") },
    });

  test("for its depth is held, and a retry gives the rest of the chain a fresh allowance", async () => {
    const project = twelveSteps();
    await expectHeld(project);
    await expectHeld(project);
    expect(project.ran()).toEqual(steps(10));
    await project.exits(0, "retry", "01");
    await project.exits(0, "process");
    expect(project.ran()).toEqual([...steps(12), "later"]);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
  });

  test("for its broken header is held until that letter is skipped", async () => {
    const routines = { first: `${NOTE}; printf -- '---\\na: [\\n---\\n' >.decree/outbox/bad.md` };
    const project = makeRepo({ migrations, routines });
    await expectHeld(project);
    await expectHeld(project);
    await project.exits(0, "skip", (await project.json("status")).dead[0]);
    expect(project.receipt("01-a.md").flags).toMatchObject([{ text: expect.stringContaining("1 follow-up dropped") }]);
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "later"]);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
  });
});

describe("on another branch", () => {
  // Only the first start holds still, and it is never released, so a script that a kill has orphaned notes nothing.
  const routines = { first, second: `if [ ! -e "$HOME/held" ]; then ${HOLD}; fi; ${NOTE}` };
  const STOPS = {
    SIGINT: async (project) => stop(await startHeld(project)),
    SIGKILL: async (project) => stop(await startHeld(project), "SIGKILL"),
    "a budget": (project) => {
      project.release();
      return project.exits(4, "process", "--max-runs", "1");
    },
  };

  /** Stops `process`, switches branch, and expects the next one to run nothing. */
  async function expectToWaitElsewhere(project, how) {
    await STOPS[how](project);
    const before = project.ran();
    project.must("git switch -qc other");
    expect(await project.exits(4, "process")).toContain(BRANCH);
    expect([project.ran(), project.ledger()]).toEqual([before, []]);
  }

  test.each(Object.keys(STOPS))("a migration's chain that %s stopped waits for its own", async (how) => {
    const project = makeRepo({ migrations, routines });
    await expectToWaitElsewhere(project, how);
    project.must(`git switch -q ${BRANCH}`);
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "two", "later"]);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
  });

  test("an inbox message's chain waits for its own", async () => {
    const project = makeRepo({ inbox: { "job.md": forRoutine("first", "one") }, routines });
    await expectToWaitElsewhere(project, "SIGINT");
    project.must(`git switch -q ${BRANCH}`);
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "two"]);
  });

  test("a run that was cut off waits for its own", async () => {
    const project = makeRepo({ migrations: { "01-a.md": forRoutine("second", "one") }, routines });
    await expectToWaitElsewhere(project, "SIGINT");
    project.must(`git switch -q ${BRANCH}`);
    await project.exits(0, "process");
    expect([project.ran(), project.ledger()]).toEqual([["one"], ["01-a.md"]]);
  });

  test("a retry of the migration lets it finish there", async () => {
    const project = makeRepo({ migrations, routines });
    await expectToWaitElsewhere(project, "SIGINT");
    await project.exits(0, "retry", "01");
    await project.exits(0, "process");
    expect(project.ran().filter((step) => step !== "one")).toEqual(["two", "later"]);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
  });

  test.each(["git switch -qc other", "git switch -q --detach"])(
    "an attempt that passes after `%s` is recorded only once its own branch is back",
    async (leave) => {
      const project = makeRepo({
        migrations: { ...migrations, "01-a.md": forRoutine("develop", "one") },
        turns: [passes({ write: { "made.txt": "x\n" }, run: HOLD })],
      });
      const running = await startHeld(project);
      project.must(leave);
      project.release();
      expect(await running.done).toMatchObject({ code: 4, output: expect.stringContaining(BRANCH) });
      expect([project.ledger(), project.receipts(), project.ran()]).toEqual([[], [], []]);
      project.must(`git switch -q ${BRANCH}`);
      await project.exits(0, "process");
      expect([project.ledger(), project.ai.calls().length]).toEqual([["01-a.md", "02-b.md"], 1]);
    },
  );
});
