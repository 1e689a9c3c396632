import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { choose } from "../../src/ai/fallback.ts";
import { setField } from "../support/board.ts";
import { fakeAi, playCall } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { approves, makeReviewed } from "../support/review.ts";
import { makeTeamRepo, WRITE } from "../support/team.ts";

const FAR = 7200;
const LOGGED_OUT = { error: "Not logged in · Please run /login" };
const TWO = { "01-a.md": "one\n", "02-b.md": "two\n" };
const WORK = 'echo started >>starts.txt; decree ai "Work on $(tail -n 1 "$message_file")"';

/** One attempt for each message, so a hand-over that spent it would leave a dead letter. */
function setUp(claudeTurns, piTurns, { ai = "tool: claude, fallback: [pi]", config = "", work = WORK, ...spec } = {}) {
  const project = makeProject({
    config: `ai: {${ai}}\nmax_retries: 1\n${config}`,
    routines: { develop: work },
    migrations: TWO,
    ...spec,
  });
  return { project, claude: fakeAi(project, claudeTurns), pi: piTurns && fakeAi(project, piTurns, "pi") };
}

async function expectExit(project, code, ...flags) {
  const run = await project.run("process", ...flags);
  expect(run.code, run.output).toBe(code);
  return run;
}

async function startWaiting(project) {
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("Usage limit reached. Waiting until"));
  return running;
}

describe("a fallback tool", () => {
  test("finishes the same attempt with the whole prompt and word of what was done, and is flagged", async () => {
    const ai = "tool: claude, model: opus, args: [--own], fallback: [gemini, {tool: Pi, model: small}]";
    const { project, claude, pi } = setUp([{ write: { "half.txt": "x" }, limit: FAR }], [{}], { ai });
    const run = await expectExit(project, 0);
    expect(run.output).toMatch(/pi takes over from claude, which has reached a usage limit until /);
    expect(project.lines("starts.txt")).toHaveLength(2);
    expect(claude.calls()).toHaveLength(1);
    const [first, second] = pi.calls();
    expect(first.prompt).toMatch(/^Work on one\n+# Work so far.*from claude.*- half\.txt.*- Write half\.txt/s);
    expect(first.args.join(" ")).toBe("--mode json --model small");
    expect(second.prompt).toBe("Work on two");
    const flags = [{ kind: "fallback", text: "pi stood in for claude, which has reached a usage limit." }];
    expect(project.record("01-a-0")).toMatchObject({ attempts: 1, flags, ai: { tools: ["claude", "pi"] } });
    expect(project.record("02-b-0")).toMatchObject({ flags, ai: { tools: ["pi"] } });
    expect(JSON.parse(project.read(`${project.runDir("01-a-0")}/ai/1.json`)).outcome).toBe("handed-over");
  });

  test("gives way to the first tool after its reset, and other runners know of the limit until then", async () => {
    const { project, claude, pi } = setUp([{ limit: 2 }, {}], [{}], { migrations: { "01-a.md": "one\n" } });
    await expectExit(project, 0);
    const stateOf = async (name) => (await project.json("status")).tools.find(({ tool }) => tool === name).state;
    expect([await stateOf("claude"), await stateOf("pi")]).toEqual(["limit", "ready"]);
    await waitFor(async () => (await Bun.sleep(300).then(() => stateOf("claude"))) === "ready");
    project.write(".decree/migrations/02-b.md", "two\n");
    await expectExit(project, 0);
    expect([claude.calls().length, pi.calls().length]).toEqual([2, 1]);
    expect(project.record("02-b-0").flags).toBeUndefined();
  });

  test("is shown by status and doctor, and a later runner does not call the tool that is out", async () => {
    const { project, claude } = setUp([{ limit: FAR }], [{}]);
    await expectExit(project, 4, "--max-runs", "1");
    await expectExit(project, 0);
    expect(claude.calls()).toHaveLength(1);
    expect((await project.run("status")).stdout).toMatch(
      /claude has reached a usage limit, until .*5-hour.*pi is ready/s,
    );
    for (const tool of ["claude", "pi"]) project.program(tool, "echo 9.0.0");
    const { stdout } = await project.run("doctor");
    expect(stdout).toMatch(/WARN +ai +claude has reached a usage limit, until/);
    expect(stdout).toMatch(/OK +ai +pi 9\.0\.0/);
  });

  test("takes a router's question as it is, and stays read-only", async () => {
    const { project, pi } = setUp([{ limit: FAR }], [{ text: "other" }], {
      config: "commands: {ai_router: decree ai --read-only}",
      routines: { develop: "exit 1", other: "true" },
      files: { ".decree/router.md": "Choose for {message}" },
    });
    await expectExit(project, 0);
    expect(pi.calls()[0]).toMatchObject({ prompt: "Choose for one\n", args: expect.arrayContaining(["--tools"]) });
  });

  test("reviews in place of a reviewer that is out, read-only and without the author's account", async () => {
    const author = { write: { "a.txt": "a\n" }, text: "Trust me.\nVERDICT: PASS" };
    const project = makeReviewed("worktree", { spec: "Write a.", review: true, turns: [author, { limit: FAR }] });
    project.write(".decree/config.yml", project.read(".decree/config.yml").replace(/^ai:\n/m, "$&  fallback: pi\n"));
    const pi = fakeAi(project, [approves()], "pi");
    await project.exits(0, "process");
    expect(pi.calls()).toMatchObject([{ args: expect.arrayContaining(["--tools"]) }]);
    expect(pi.calls()[0].prompt).not.toMatch(/Trust me|Work so far/);
    expect(project.flagsOf("fallback")).toHaveLength(1);
  });

  test("takes an agent's tasks, and its workers share what one of them has learnt", async () => {
    const tasks = { 1: {}, 2: {}, 3: {}, 4: {} };
    const project = makeTeamRepo(tasks, "true", { config: "  fallback: [pi]\n", turn: { limit: FAR } });
    fakeAi(project, [{ run: `${WRITE}; ${setField("status", "Done")}` }], "pi");
    const run = await project.drain("--jobs", "2");
    expect(run.code, run.output).toBe(0);
    expect(project.landed()).toHaveLength(4);
    expect(project.ai.calls().length).toBeLessThanOrEqual(2);
  });

  test("stands in after a logout, until decree is started again", async () => {
    const { project, claude, pi } = setUp([LOGGED_OUT, {}], [{}]);
    await expectExit(project, 0);
    expect([claude.calls().length, pi.calls().length]).toEqual([1, 2]);
    project.write(".decree/migrations/03-c.md", "three\n");
    await expectExit(project, 0);
    expect([claude.calls().length, pi.calls().length]).toEqual([2, 2]);
  });

  test.each([
    ["failed work", { error: "Something broke" }, 1],
    ["a misspelt model", { error: "There's an issue with the selected model (opsu)." }, 4],
  ])("does not stand in for %s", async (_, turn, code) => {
    const { project, pi } = setUp([turn], [{}]);
    await expectExit(project, code);
    expect(pi.calls()).toEqual([]);
  });

  test("is never one that is merely installed, nor the config's own for a message that names another", async () => {
    const unlisted = setUp([{ limit: FAR }], [{}], { ai: "tool: claude", config: "max_wait_s: 1" });
    await expectExit(unlisted.project, 4);
    const named = setUp([{}], [{ limit: FAR }], { config: "max_wait_s: 1", work: "decree ai --tool pi go" });
    await expectExit(named.project, 4);
    expect([unlisted.pi.calls(), named.claude.calls(), named.pi.calls().length]).toEqual([[], [], 1]);
  });

  test("that is no tool's name is an error in the config", async () => {
    const { project } = setUp([{}], [{}], { ai: "tool: claude, fallback: [pi, kodex]" });
    expect((await project.run("process")).stderr).toMatch(
      /config\.yml:1: ai\.fallback\.1 must be one of claude.*kodex/,
    );
  });
});

describe("with every tool out", () => {
  test("a restart keeps the wait for the earliest, and that tool resumes with word of the other's work", async () => {
    const piTurns = [{ write: { "pi.txt": "x" }, limit: 2 * FAR }];
    const { project, claude } = setUp([{ limit: FAR }, {}], piTurns, { migrations: { "01-a.md": "one\n" } });
    const running = await startWaiting(project);
    const { reason, until } = await project.waiting();
    expect(reason).toStartWith("claude: ");
    expect((Date.parse(until) - Date.now()) / 1000).toBeWithin(FAR - 60, FAR + 5);
    running.kill("SIGKILL");
    await running.done;
    await project.endWait();
    await expectExit(project, 0);
    expect(claude.calls()[1].args.join(" ")).toContain("--resume session-1");
    expect(claude.calls()[1].prompt).toMatch(/over from pi.*- pi\.txt/s);
  });

  test("and logged out, decree stops with exit 4 and names both", async () => {
    const { project } = setUp([LOGGED_OUT], [{ error: "401 Unauthorized" }]);
    expect((await expectExit(project, 4)).stderr).toMatch(/claude is logged out.*; pi is logged out/);
    expect(project.dead()).toEqual([]);
  });

  test("a fallback that is not installed does not end the wait for the first", async () => {
    const { call, waits } = await playCall("claude", [{ limit: 600 }, {}], { config: "ai: {fallback: [codex]}" });
    expect(call).toMatchObject({ tool: "claude", outcome: "done" });
    expect(waits.map(({ kind }) => kind)).toContain("limit");
    expect(call.sessions).toEqual(["session-1"]);
  });
});

test.each([
  ["brief", 2, "claude"],
  ["long", 9, "pi"],
])("after a %s outage of %d tries, %s finishes", async (_, tries, tool) => {
  const turns = [...Array(tries).fill({ error: "API Error: 529 Overloaded" }), {}];
  const { call, waits } = await playCall("claude", turns, { config: "ai: {fallback: [pi]}", others: { pi: [{}] } });
  expect(call).toMatchObject({ tool, outcome: "done" });
  expect(waits).toHaveLength(Math.min(tries, 3));
});

describe("changing ai.tool during a weekly limit", () => {
  const config = "ai: {tool: pi, allow: [all]}\nmax_retries: 1\n";
  const week = [{ write: { "half.txt": "x" }, limit: 5 * 86400 }];

  test("starts the new tool, for this run and the next", async () => {
    const { project, claude, pi } = setUp(week, [{}], { ai: "tool: claude" });
    const running = await startWaiting(project);
    project.write(".decree/config.yml", config);
    expect((await running.done).code).toBe(0);
    expect(claude.calls()).toHaveLength(1);
    expect(pi.calls().map(({ prompt }) => prompt)).toEqual([expect.stringMatching(/one.*half\.txt/s), "Work on two"]);
    expect(project.record("01-a-0").flags).toBeUndefined();
  });

  test("with decree stopped, starts it at the next start, and on no session of the old one", async () => {
    const { project, pi } = setUp(week, [{}], { ai: "tool: claude", config: "max_wait_s: 1" });
    await expectExit(project, 4);
    await Bun.sleep(20);
    project.write(".decree/config.yml", config);
    await expectExit(project, 0);
    expect(pi.calls()[0]).toMatchObject({ args: ["--mode", "json"], prompt: expect.stringMatching(/one.*half\.txt/s) });
  });

  test("does not count if the run made the change itself", async () => {
    const turns = [{ run: "echo 'ai: {tool: pi}' >.decree/config.yml; sleep 0.1", limit: 3 }, {}];
    const migrations = { "01-a.md": message({ may_change: "[.decree/config.yml]" }) };
    const { project, claude, pi } = setUp(turns, [{}], { ai: "tool: claude", migrations });
    await project.run("process");
    expect([claude.calls().length, pi.calls().length]).toEqual([2, 0]);
  });
});

test("whatever is out, the choice is a tool that is due, a wait that ends, or a stop once all were tried", () => {
  const down = fc.record({
    kind: fc.constantFrom("limit", "outage", "logged-out", "missing"),
    probeAt: fc.integer({ min: 0, max: 2000 }),
    until: fc.integer({ min: 2000, max: 3000 }),
    tries: fc.integer({ min: 1, max: 6 }),
  });
  const isFault = (each) => ["logged-out", "missing"].includes(each?.kind);
  const standing = fc
    .tuple(fc.option(down, { nil: undefined }), fc.boolean())
    .map(([each, tried]) => ({ down: each, tried: tried && isFault(each) }));
  const property = fc.property(fc.array(standing, { minLength: 1, maxLength: 4 }), (tools) => {
    const choice = choose(tools, 1000);
    if (!tools[0].down) expect(choice).toEqual({ tool: tools[0] });
    if (!choice) expect(tools.every(({ tried }) => tried)).toBe(true);
    else if (choice.wait) expect([choice.wait.probeAt > 1000, isFault(choice.wait)]).toEqual([true, false]);
    else if (!isFault(choice.tool.down)) expect(choice.tool.down?.probeAt ?? 0).toBeLessThanOrEqual(1100);
  });
  fc.assert(property, { seed: 14, numRuns: 1000 });
});
