import { expect, test } from "bun:test";
import { formatDuration } from "../../src/os/time.ts";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { cloneOf, passes } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

const PARALLEL = "---\nparallel: true\n---\nWork.\n";
const AI = "ai: {tool: claude}\n";

test.each([
  ["", ["--max-cost", "1"]],
  ["budget: {max_cost: 1}", []],
])("a cost budget is looked at before each call of one attempt (%s)", async (budget, flags) => {
  const project = makeProject({
    config: AI + budget,
    routines: { develop: "for n in $(seq 6); do decree ai work || true; done" },
    migrations: { "1.md": "x" },
  });
  const ai = fakeAi(project, [{ cost: 0.4 }]);
  const { code, stderr } = await project.run("process", ...flags);
  expect([code, ai.calls().length, project.ledger(), project.dead()]).toEqual([4, 3, [], []]);
  expect(stderr).toContain("Stopped: the budget of $1 is used up");
  expect((await project.run("process", "--max-cost", "10")).stdout).toContain("(attempt 1/3)");
  expect(project.ledger()).toEqual(["1.md"]);
});

test("a review that the budget refuses is made at the next start, and its cost is reported apart", async () => {
  const project = makeWorktreeRepo({
    migrations: { "1.md": message({ routine: "develop", review: true }) },
    turns: [passes({ write: { made: "x" }, cost: 2 }), passes({ cost: 0.5 })],
  });
  expect(await project.exits(4, "process", "--max-cost", "1")).toContain("Stopped: the budget of $1 is used up");
  expect([project.ai.calls().length, project.ledger()]).toEqual([1, []]);
  await project.exits(0, "process");
  expect([project.ai.calls().length, project.landed()]).toEqual([2, ["made"]]);
  for (const each of [project, cloneOf(project)])
    expect(await each.exits(0, "report")).toMatch(/\$2.50.*, of which \$0.50 for review/);
});

test("the daemon and process spend one budget, which only a flag overrides", async () => {
  const project = makeProject({
    config: "budget: {max_runs: 2}",
    routines: { develop: "" },
    inbox: { "a.md": "a" },
    migrations: { "1.md": "x", "2.md": "x", "3.md": "x" },
  });
  expect((await project.run("daemon", "--max-runs", "1")).code).toBe(0);
  expect([(await project.run("process")).code, project.ledger()]).toEqual([4, ["1.md"]]);
  await project.run("send", "b");
  const daemon = project.start(["daemon"]);
  await waitFor(() => daemon.seen.stderr.includes("today's budget of 2 runs is used up"));
  daemon.kill("SIGTERM");
  await daemon.done;
  expect([(await project.run("process", "--max-runs", "3")).code, project.runs().length]).toEqual([0, 5]);
});

test.each([
  ["budget: {max_runs: 2}", []],
  ["", ["--max-runs", "2"]],
])("agents that work side by side start no more runs than the budget has (%s)", async (budget, flags) => {
  const project = makeBoardProject(
    { 1: {}, 2: {}, 3: { assignee: "['@ops']" }, 4: { assignee: "['@ops']" }, 5: { assignee: "['@qa']" } },
    {
      config: AI + budget,
      agent: PARALLEL,
      files: { "agents/ops.md": PARALLEL, "agents/qa.md": PARALLEL },
    },
  );
  const ai = fakeAi(project, [{ text: "NO CHANGE NEEDED: it is there.", run: `sleep 0.5; ${FINISH.run}` }]);
  const names = budget ? ["dev", "ops", "qa"] : ["--all"];
  const ends = await Promise.all(names.map((name) => project.run("agent", name, "--drain", ...flags)));
  expect(Math.max(...ends.map(({ code }) => code)), ends.map(({ output }) => output).join()).toBe(4);
  expect([ai.calls().length, project.runs().map((id) => project.record(id).outcome)]).toEqual([2, ["done", "done"]]);
});

test("durations read as people say them", () => {
  const seconds = [-1, Number.NaN, 0.9, 45, 125, 600, 3600, 3659, 11_000, 86_400 * 9 + 14_400];
  expect(seconds.map((each) => formatDuration(each * 1000)).join()).toBe("0s,0s,0s,45s,2m 5s,10m,1h,1h,3h 3m,9d 4h");
});
