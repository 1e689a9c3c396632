import { describe, expect, test } from "bun:test";
import { FINISH, makeBoardProject, tasksGiven } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { isRunning, makeProject, message, waitFor } from "../support/project.ts";
import { FAR, forRoutine, HOLD, makeRepo, NOTE, startHeld, startWaiting, stop } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const held = { routines: { hold: `echo $$ >"$HOME/pid"; echo half >work.txt; ${HOLD}; ${NOTE}` } };
const two = { "01.md": forRoutine("hold", "one"), "02.md": forRoutine("note", "two") };
const twoMessages = { "a.md": forRoutine("hold", "one"), "b.md": forRoutine("note", "two") };
const sees = (running, text) => waitFor(() => (running.seen.stdout + running.seen.stderr).includes(text), text);
const checks = async (project) => (await project.run("status", "--check")).code;

describe("cancel", () => {
  test("ends a migration with no attempt or hook, takes its work out, and leaves it pending", async () => {
    const configure = (text) => text.replace(/(afterAll|onDeadLetter): ""/g, "$1: note");
    const project = makeRepo({ ...held, migrations: two, configure });
    const running = await startHeld(project);
    expect(await project.exits(0, "cancel", "01")).toContain("01.md is pending.");
    const { code, output } = await running.done;
    expect([code, output.match(/\(attempt/g).length]).toEqual([4, 1]);
    expect(isRunning(Number(project.read(project.inHome("pid"))))).toBe(false);
    expect([project.ran(), project.ledger(), project.dead(), project.inbox()]).toEqual([[], [], [], []]);
    expect([project.exists("work.txt"), project.stashes().length]).toEqual([false, 1]);
    expect([project.record("01-0").outcome, await checks(project)]).toEqual(["cancelled", 0]);
    project.release();
    await project.run("process");
    expect(project.ledger()).toEqual(["01.md", "02.md"]);
  });

  test("ends a whole chain in a worktree, and keeps its work out of the checkout", async () => {
    const line = `touch first; decree send --routine hold x; decree send --routine note never`;
    const project = makeWorktreeRepo({ ...held, migrations: { "01.md": shell(line) } });
    const running = await startHeld(project);
    await project.exits(0, "cancel", "01");
    expect((await running.done).code).toBe(4);
    expect([project.subjects(), project.inbox(), project.ran(), project.ledger()]).toEqual([[], [], [], []]);
    expect(await project.exits(0, "log", "01", "--diff")).toMatch(/b\/first.*\+half/s);
    expect((await project.json("status")).worktrees).toMatchObject([{ in_use: false }]);
  });

  test("leaves a daemon at work, and `retry` brings the message back", async () => {
    const project = makeRepo({ ...held, inbox: { ...twoMessages, "c.md": forRoutine("note", "three") } });
    const daemon = project.start(["daemon"]);
    await project.held();
    await project.exits(0, "cancel", "b");
    const { cancelled } = await project.json("cancel", "a");
    await waitFor(() => project.ran().length > 0);
    project.release();
    await project.exits(0, "retry", cancelled);
    await waitFor(() => project.ran().length > 1);
    expect([(await stop(daemon)).code, project.ran(), project.dead()]).toEqual([0, ["three", "one"], []]);
  });

  test.each(["waiting", "SIGINT", "SIGKILL"])("ends a run at a usage limit: %s", async (state) => {
    const project = makeRepo({ turns: [{ limit: FAR }], migrations: { "01.md": forRoutine("develop", "x") } });
    const running = await startWaiting(project);
    if (state !== "waiting") running.kill(state);
    if (state !== "waiting") await waitFor(() => !isRunning(running.pid));
    await project.exits(0, "cancel", "01.md");
    if (state === "waiting") expect((await running.done).code).toBe(4);
    expect(await project.json("status")).toMatchObject({ waiting: null, interrupted: [], inbox: [], dead: [] });
    expect([project.ai.calls().length, project.record("01-0").outcome]).toEqual([1, "cancelled"]);
  });

  test("ends a daemon's run that waits for its AI, and not the one that works beside it", async () => {
    const inbox = { "a.md": forRoutine("develop", "x"), "b.md": forRoutine("hold", "one") };
    const project = makeRepo({ ...held, inbox, turns: [{ limit: FAR }] });
    const daemon = project.start(["daemon"]);
    await project.held();
    await project.exits(0, "cancel", "a");
    project.release();
    await waitFor(() => project.exists(`${project.runDir("b-0")}/run.json`));
    await project.exits(0, "stop");
    expect([(await daemon.done).code, project.inbox(), project.read("work.txt")]).toEqual([0, [], "half\n"]);
    expect([project.record("a-0").outcome, project.record("b-0").outcome]).toEqual(["cancelled", "done"]);
  });

  test("ends a paused landing, which until then needs a person", async () => {
    const project = makeWorktreeRepo({ files: { app: "" }, migrations: { "01.md": shell("echo work >app") } });
    project.write("app", "mine");
    await project.exits(4, "process");
    expect(await project.exits(1, "status", "--check")).toMatch(/Paused: \S+01-0\n.*app/);
    await project.exits(0, "cancel", "01");
    expect([await checks(project), project.read("app"), project.subjects()]).toEqual([0, "mine", []]);
  });

  test("says so when the run has passed, or is not there", async () => {
    const configure = (text) => text.replace(/afterEach: .*/, "afterEach: hold");
    const project = makeRepo({ ...held, configure, migrations: { "01.md": forRoutine("note", "one") } });
    const running = await startHeld(project);
    const cancel = project.start(["cancel", "01"]);
    await waitFor(() => Bun.file(project.state("control/wake")).exists());
    project.release();
    expect(await cancel.done).toMatchObject({ code: 1, stderr: expect.stringContaining("too late") });
    expect([(await running.done).code, project.ledger()]).toEqual([0, ["01.md"]]);
    expect(await project.exits(1, "cancel", "01")).toContain("no running, waiting or queued run matches '01'");
  });
});

describe.each([
  ["process", { migrations: two }, 4],
  ["daemon", { inbox: twoMessages }, 0],
])("%s", (command, spec, codeAtStop) => {
  test("holds its next run from `pause` until `resume`", async () => {
    const project = makeRepo({ ...held, ...spec });
    const running = project.start([command]);
    await project.held();
    expect((await project.json("pause")).runners).toEqual([{ pid: running.pid, command }]);
    project.release();
    await sees(running, "paused until `decree resume`");
    expect([project.ran(), await checks(project)]).toEqual([["one"], 1]);
    await project.exits(0, "resume");
    await waitFor(() => project.ran().length === 2);
  });

  test("ends after its run at `stop`, which does not reach a later runner", async () => {
    const project = makeRepo({ ...held, ...spec });
    const running = project.start([command]);
    await project.held();
    await project.exits(0, "pause");
    await project.exits(0, "stop");
    project.release();
    expect([(await running.done).code, project.ran()]).toEqual([codeAtStop, ["one"]]);
    expect(await project.exits(0, "stop")).toBe("Nothing is running.\n");
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["one", "two"]);
  });
});

test("an agent passes over a cancelled task, and ends at `stop`", async () => {
  const project = makeBoardProject({ 1: {}, 2: {} });
  const ai = fakeAi(project, [{ run: HOLD }, FINISH], "pi");
  const agent = project.start(["agent", "dev"]);
  await waitFor(() => project.exists("../home/held"));
  expect((await project.run("cancel", "task-1")).stdout).toContain("`decree retry TASK-1`");
  await sees(agent, "No task is ready");
  await project.run("stop");
  expect([(await agent.done).code, tasksGiven(ai), project.dead()]).toEqual([0, ["TASK-1", "TASK-2"], []]);
  expect(project.task(1).status).toBe("To Do");
});

test("`cancel`, `pause` and `stop` reach each of an agent's workers", async () => {
  const project = makeBoardProject({ 1: {}, 2: {}, 3: {} }, { config: "workspace: worktree\n" });
  const ai = fakeAi(project, [{ run: `${HOLD}\necho work >"$task"\n${FINISH.run}` }], "pi");
  await project.sh("echo runs/ >.decree/.gitignore; git init -q; git add -A; git commit -qm start");
  const agent = project.start(["agent", "dev", "--jobs", "2"]);
  await waitFor(() => ai.calls().length === 2);
  await project.run("pause");
  expect((await project.run("cancel", "TASK-2")).code).toBe(0);
  await sees(agent, "paused until `decree resume`");
  await project.run("stop");
  project.write("../home/go", "");
  const { code, output } = await agent.done;
  expect([code, ai.calls().length], output).toEqual([0, 2]);
  expect([1, 3].map((number) => project.task(number).status)).toEqual(["Done", "To Do"]);
  expect(JSON.stringify(project.task(2))).toContain("it was cancelled");
  expect([project.exists("TASK-1"), project.exists("TASK-2")]).toEqual([true, false]);
});

describe("cron", () => {
  const job = (fields) => message({ routine: "note", cron: '"* * * * *"', ...fields }, "ran\n");

  test("a job that is turned off never fires and needs no daemon, but `cron run` queues it", async () => {
    const files = { ".decree/cron/a.md": job({ enabled: "No" }), ".decree/cron/b.md": job({ draft: true, cron: "x" }) };
    const project = makeRepo({ files });
    expect(await project.json("cron")).toMatchObject([{ enabled: false, next_run: null }, { enabled: false }]);
    expect(await checks(project)).toBe(0);
    const daemon = project.start(["daemon"]);
    await project.exits(0, "cron", "run", "A.md");
    await waitFor(() => project.exists(`${project.runDir("a-0")}/run.json`));
    expect((await stop(daemon)).output).not.toMatch(/cron fired|warning/);
    expect([project.runs().length, project.record("a-0").trigger]).toEqual([1, "cron:a"]);
  });

  test("an unusable `enabled` only warns, and a wrong name is an error", async () => {
    const project = makeProject({ files: { ".decree/cron/nightly.md": job({ enabled: "maybe" }) } });
    expect([(await project.json("cron"))[0].enabled, await checks(project)]).toEqual([true, 1]);
    expect(await project.run("cron", "run", "nightyl")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nightly"),
    });
    expect((await project.run("cron", "run")).code).toBe(2);
  });
});

test("keep_runs has a runner prune what is old", async () => {
  const project = makeWorktreeRepo({ config: "keep_runs: 30d", migrations: { "01.md": shell("touch a") } });
  await project.exits(0, "process");
  await project.exits(0, "process");
  expect(project.runs()).toHaveLength(1);
  project.write(`${project.runDir("01-0")}/run.json`, JSON.stringify({ ...project.record(""), end: "2020-01-01" }));
  await project.exits(0, "process");
  expect([project.runs(), project.linesOf("git for-each-ref refs/decree")]).toEqual([[], []]);
  expect((await project.json("status")).worktrees).toHaveLength(1);
});
