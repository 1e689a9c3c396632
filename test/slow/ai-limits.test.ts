import { describe, expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";

const HOOKS = ["beforeEach", "afterEach", "onDeadLetter"];
const VIA_STREAM = 'decree ai "Work on $(tail -n 1 "$message_file")"';
const DIRECT = 'claude -p ${DECREE_PREVIOUS_SESSION_ID:+--resume "$DECREE_PREVIOUS_SESSION_ID"} hello';
const FAR = 7200;

/** One attempt for each message, so a pause that spent it would leave a dead letter. Hooks log their names. */
function setUp(turns, { work = VIA_STREAM, config = "", routines, ...spec } = {}) {
  const project = makeProject({
    config: `ai: {tool: claude}\nmax_retries: 1\nhooks: {${HOOKS.map((hook) => `${hook}: ${hook}`)}}\n${config}`,
    routines: {
      develop: work,
      ...Object.fromEntries(HOOKS.map((hook) => [hook, `echo ${hook} >>hooks.txt`])),
      ...routines,
    },
    migrations: spec.inbox ? {} : { "01-a.md": "one\n" },
    files: { ".decree/router.md": "Choose from {routines} for {message}" },
    ...spec,
  });
  return { project, fake: turns && fakeAi(project, turns) };
}

const resumed = (fake) =>
  fake.calls().map(({ args }) => args.includes("--resume") && args[args.indexOf("--resume") + 1]);
const printedLimit = (seconds) => ({
  stdout: "Session ID: direct-1\n",
  after: `reset=$(($(date +%s) + ${seconds})); echo "Claude AI usage limit reached|$((reset + (reset % 60 == 0)))"`,
  exit: 1,
});

async function startWaiting(project) {
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("Usage limit reached. Waiting until"));
  return running;
}

function expectStillPending(project) {
  expect(project.ledger()).toEqual([]);
  expect(project.dead()).toEqual([]);
  expect(project.lines("hooks.txt").filter((hook) => hook !== "beforeEach")).toEqual([]);
}

const WAYS = [
  { way: "decree ai", work: VIA_STREAM, limit: (seconds) => ({ limit: seconds }), session: "session-1" },
  { way: "a direct call", work: DIRECT, limit: printedLimit, session: "direct-1" },
];

describe.each(WAYS)("a usage limit in $way", ({ work, limit, session }) => {
  test.each([
    ["SIGINT", 130],
    ["SIGKILL", 137],
  ])("after %s in the wait, the next start waits on and then resumes the session", async (signal, code) => {
    const { project, fake } = setUp([limit(FAR), {}], { work });
    const first = await startWaiting(project);
    expect((await project.json("status")).waiting.pid).toBe(first.pid);
    first.kill(signal);
    expect((await first.done).code).toBe(code);
    const second = await startWaiting(project);
    second.kill("SIGINT");
    expect((await second.done).code).toBe(130);
    expectStillPending(project);
    await project.endWait();
    expect((await project.run("process")).code).toBe(0);
    expect(resumed(fake)).toEqual([false, session]);
    expect(project.record("").attempts).toBe(1);
  });

  test.each([
    ["max_wait_s", "max_wait_s: 600", []],
    ["the time budget", "", ["--max-time", "10m"]],
  ])("exits 4 at once if the wait would pass %s, and goes on later", async (what, config, flags) => {
    const { project, fake } = setUp([limit(FAR), {}], { work, config });
    const run = await project.run("process", ...flags);
    expect(run.code).toBe(4);
    expect(run.stderr).toMatch(new RegExp(`would pass ${what}.*\\n +Come back after`));
    expect(run.stderr).not.toContain("Waiting until");
    expectStillPending(project);
    await project.endWait();
    expect((await project.run("process")).code).toBe(0);
    expect(resumed(fake)).toEqual([false, session]);
  });
});

// Each of these really waits, so its cases run side by side.
describe("a usage limit that is waited out, in decree ai or a direct call", () => {
  test("costs no attempt and fires no hook: for a migration, a follow-up, an inbox message and routing", async () => {
    const routers = { [VIA_STREAM]: "decree ai --read-only", [DIRECT]: DIRECT };
    const routed = (work) => `commands:\n  ai_router: ${JSON.stringify(routers[work])}`;
    const kinds = (work) => [
      { runs: 1, work },
      { runs: 2, work: "decree send --routine next two", routines: { next: work } },
      { runs: 1, work, inbox: { "note.md": "one\n" } },
      { runs: 1, work: "exit 1", routines: { next: "true" }, config: routed(work) },
    ];
    const play = async ({ work, limit, session }, { runs, ...spec }) => {
      const { project, fake } = setUp([limit(3), work === DIRECT ? { stdout: "next\n" } : { text: "next" }], spec);
      const run = await project.run("process");
      expect(run.stderr).toMatch(/Usage limit reached\. Waiting until \d\d:\d\d .*Retrying /s);
      expect(run.code).toBe(0);
      expect(resumed(fake)).toEqual([false, session]);
      expect(project.lines("hooks.txt")).toEqual(Array(runs).fill(["beforeEach", "afterEach"]).flat());
      const records = project.runs().map((id) => project.record(id));
      expect(records).toMatchObject(Array(runs).fill({ outcome: "done", attempts: 1 }));
    };
    await Promise.all(WAYS.flatMap((way) => kinds(way.work).map((kind) => play(way, kind))));
  });

  test("under decree ai, the routine never notices, and its timeout stands still", async () => {
    const work = `echo started >>starts.txt; ${VIA_STREAM} >answer.txt`;
    const { project } = setUp([{ limit: 2 }, { text: "Finished." }], { work, config: "timeout_s: 2" });
    const run = await project.sh('"$DECREE" process 2>&1');
    expect(run).toMatchObject({ code: 0, stdout: expect.stringMatching(/Retrying migration.*resuming session/s) });
    expect([project.read("starts.txt"), project.read("answer.txt")]).toEqual(["started\n", "Finished.\n"]);
  });

  test("ends in exit 4 if the branch has changed meanwhile", async () => {
    const play = async ({ work, limit }) => {
      const { project, fake } = setUp([limit(2), {}], { work });
      await project.sh("git init -q -b main");
      const running = await startWaiting(project);
      await project.sh("git switch -q -c other");
      const run = await running.done;
      expect(run.code).toBe(4);
      expect(run.stderr).toContain("the git branch changed from main to other");
      expectStillPending(project);
      expect(fake.calls()).toHaveLength(1);
    };
    await Promise.all(WAYS.map(play));
  });
});

describe("a routine with two calls, of which the second was cut off", () => {
  test.each([
    ["another prompt", "decree ai first; decree ai second", [false, false, false, "session-2"]],
    ["the same prompt", "decree ai same; decree ai same", [false, false, "session-2", false]],
  ])("after a restart, a call with %s does not take up the cut-off session too", async (_, work, sessions) => {
    const { project, fake } = setUp([{}, { limit: FAR }, {}], { work, config: "max_wait_s: 1" });
    expect((await project.run("process")).code).toBe(4);
    await project.endWait();
    expect((await project.run("process")).code).toBe(0);
    expect(resumed(fake)).toEqual(sessions);
  });
});

describe.each(WAYS)("a tool that cannot work, in $way", ({ work }) => {
  const fails = (text) => [work === DIRECT ? { stdout: `${text}\n`, exit: 1 } : { error: text }];
  test.each([
    ["logged out", fails("Not logged in · Please run /login"), /log ?in/i],
    ["out of credit", fails("Credit balance is too low"), /credit/],
    ["missing", undefined, /install/i],
  ])("%s exits 4 with the fix, and dead-letters nothing", async (_, turns, fix) => {
    const { project } = setUp(turns, { work });
    const run = await project.run("process");
    expect(run.code).toBe(4);
    expect(/^error: .*\n(.*)/m.exec(run.stderr)[1]).toMatch(fix);
    expectStillPending(project);
    fakeAi(project, [{}]);
    expect((await project.run("process")).code).toBe(0);
    expect(project.record("").attempts).toBe(1);
  });
});

describe("stops and failures under the runner", () => {
  test("a routine that swallows the stop is still not done", async () => {
    const { project } = setUp([{ deny: { Write: "a.txt" } }], {
      work: `${VIA_STREAM} || true; decree ai more || true`,
    });
    const run = await project.run("process");
    expect(run.code).toBe(4);
    expect(run.stderr).toContain("every edit was denied");
    expectStillPending(project);
  });

  test("a logout while routing stops without guessing a routine", async () => {
    const config = "commands: {ai_router: decree ai --read-only}";
    const spec = { work: "touch guessed", routines: { next: "true" }, config };
    const { project } = setUp([{ error: "Not logged in · Please run /login" }], spec);
    expect((await project.run("process")).code).toBe(4);
    expect(project.exists("guessed")).toBe(false);
  });

  test("a failed run's reason names the denied action and its allow line", async () => {
    const { project } = setUp([{ deny: { Bash: "npm ci" }, text: "VERDICT: FAIL" }], {
      work: "decree ai --verdict go",
    });
    expect((await project.run("process")).code).toBe(1);
    expect(project.record("").reason).toMatch(/verdict was FAIL.*Bash npm ci.*`allow: \[npm\]`/);
  });

  test("an AI that talks of a limit and fails has simply failed", async () => {
    const text = "You've hit your 5-hour limit · resets 10:41am (UTC)";
    const { project } = setUp([{ text }], { work: "decree ai go; exit 1", config: "max_wait_s: 1" });
    expect((await project.run("process")).code).toBe(1);
  });
});

describe("cost", () => {
  const migrations = { "01-a.md": "one\n", "02-b.md": "two\n", "03-c.md": message({ routine: "develop" }) };

  test("is in run.json and the summary, and --max-cost stops before the next attempt", async () => {
    const config = "commands: {ai_router: decree ai --read-only}";
    const turns = [{ text: "develop", cost: 0.3 }];
    const { project } = setUp(turns, { migrations, config, routines: { next: "true" } });
    const run = await project.run("process", "--max-cost", "1");
    expect(run.code).toBe(4);
    expect(project.ledger()).toEqual(["01-a.md", "02-b.md"]);
    expect(project.record("01-a-0").ai).toEqual({
      ...{ calls: 2, tools: ["claude"], sessions: ["session-1", "session-2"] },
      ...{ input_tokens: 200, output_tokens: 40, cost_usd: 0.6, cost_is_estimate: true },
    });
    expect(run.stdout).toMatch(/01-a\.md +done +1 attempt .*\$0\.60 \(estimate\)/);
    expect(run.stdout).toContain("Total cost: $1.20 (estimate)");
    expect(run.stdout).toContain("claude is billed to your subscription");
  });

  test("that a killed turn never gave is not made up: its tokens are recorded, and the budget owns up", async () => {
    const usage = { input_tokens: 7, cache_read_input_tokens: 1000, output_tokens: 1 };
    const stdout = ["m1", "m1", "m2"].map((id) => `${JSON.stringify({ type: "assistant", message: { id, usage } })}\n`);
    const { project } = setUp([{ stdout: stdout.join(""), after: "sleep 60" }, { cost: 0.3 }]);
    project.write(".decree/config.yml", "ai: {tool: claude, idle_timeout_s: 1}");
    const { code, stdout: events } = await project.run("process", "--max-cost", "1", "--json");
    expect(code).toBe(0);
    expect(events).toMatch(/"cost_changed".*"cost_usd":0.3,.*"unpriced_tokens":2016/);
    expect(events).toMatch(/before it gave the cost of at least 2,?016 tokens, so the cost budget does not count them/);
    const total = { input_tokens: 2114, output_tokens: 22, cost_usd: 0.3, unpriced_tokens: 2016 };
    expect(project.record("").ai).toMatchObject(total);
  });

  test("a tool that reports none is named before any work starts", async () => {
    const project = makeProject({ config: "ai: {tool: codex}", routines: { develop: "echo working >&2" }, migrations });
    const { stdout } = await project.sh('"$DECREE" process --max-cost 1 2>&1');
    expect(stdout).toMatch(/codex reports no cost.*working/s);
  });
});

describe("decree ai in a check or a hook", () => {
  const judged = { work: "echo worked >>work.txt", config: "check: decree ai judge\ntimeout_s: 2" };

  test("waits out a limit while the check's timeout stands still", async () => {
    const { project } = setUp([{ limit: 3 }, {}], judged);
    expect((await project.run("process")).code).toBe(0);
    expect(project.lines("work.txt")).toEqual(["worked"]);
  });

  test("stops with exit 4 when the check's tool is logged out, and spends no attempt", async () => {
    const { project } = setUp([{ error: "Not logged in · Please run /login" }], judged);
    const run = await project.run("process");
    expect(run).toMatchObject({ code: 4, stderr: expect.stringContaining("claude auth login") });
    expectStillPending(project);
  });

  test("counts towards the record and the cost budget", async () => {
    const routines = { beforeEach: "decree ai before", afterEach: "decree ai after" };
    const { project } = setUp([{ cost: 0.4 }], { ...judged, routines, migrations: { "1.md": "a", "2.md": "b" } });
    expect((await project.run("process", "--max-cost", "1")).code).toBe(4);
    expect(project.ledger()).toEqual(["1.md"]);
    expect(project.record("").ai).toMatchObject({ calls: 3, cost_usd: 1.2 });
  });

  test("is not taken for the routine's own call", async () => {
    const spec = { work: "echo 'error: no disk'; exit 1", routines: { beforeEach: "decree ai before || true" } };
    const { project } = setUp([{ error: "Something broke" }], spec);
    await project.run("process");
    expect(project.record("").reason).toBe("no disk");
  });
});
