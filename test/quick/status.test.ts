import { expect, test } from "bun:test";
import { appendFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { statusText } from "../../src/cli/commands/status.ts";
import { readStatus } from "../../src/cli/status/facts.ts";
import { adviceFor } from "../../src/cli/status/needs.ts";
import { projectAt } from "../../src/project/layout.ts";
import { FINISH, makeBoardProject } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";
import { storedProject, UNTIL_GO } from "../support/reports.ts";

const status = async (project) => {
  const { code, stdout, stderr } = await project.run("status");
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return stdout;
};

test("a broken config needs a person, and the rest is still reported", async () => {
  const { code, stdout } = await makeProject({ config: "a: [" }).run("status", "--check");
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Processed: 0 of 0.*config\.yml:1: invalid YAML/s)]);
});

test("an empty project has nothing to report", async () => {
  const project = makeProject();
  expect(await status(project)).toBe(`Migrations:
  Processed: 0 of 0

Inbox:
  Pending: 0 messages
  Dead-lettered: 0 messages

Recent Activity (last 5):
  No activity yet.

What next:
  Nothing needs you.
`);
  expect(await project.json("status")).toMatchObject({
    migrations: { total: 0, processed: 0, pending: [], edited: [], missing: [] },
    ...{ inbox: [], dead: [], running: null, waiting: null, recent: [] },
  });
  expect(project.list(".decree")).toEqual(["config.yml"]);
});

test("runs stored by the Rust decree get their true state and routine", async () => {
  const project = storedProject();
  rmSync(project.path(".decree/runs/D0002-0741-thermometer-0/message.md"));
  const text = await status(project);
  expect(text).toContain("Processed: 4 of 6\n  Next: 05-sow.md\n");
  expect(text).toContain("Pending: 1 message\n");
  expect(text).toMatch(/Dead-lettered: 1 message \(oldest: [\d-]+T[\d:]+\)/);
  const rows = text.split("(last 5):\n")[1].split("\n").slice(0, 5);
  expect(rows.map((row) => row.trim().split(/\s+/).slice(0, 4))).toEqual([
    ["D0001-1741-02-survey.spec-2", "develop", "done", "(follow-up)"],
    ["D0001-1841-03-water-0", "second-try", "done", "03-water.md"],
    ["D0001-1841-04-pump-0", "hopeless", "dead", "04-pump.md"],
    ["D0002-0741-thermometer-0", "—", "done", "(inbox)"],
    ["D0002-0841-message-0", "develop", "interrupted", "(inbox)"],
  ]);
  expect(text).toContain("Next cron job: thermometer.md at ");
  // It left a dropped file's name alone when that died.
  await project.sh("mv .decree/inbox/weeds.md .decree/inbox/dead/");
  expect(await status(project)).toMatch(/D0002-0841-message-0 +develop +dead/);
});

test("a failed migration and a dropped file that died are shown with their reasons", async () => {
  const project = makeProject({
    config: "max_retries: 2",
    routines: { develop: "true", flop: "exit 7" },
    migrations: { "01-a.md": "A", "02-b.md": message({ routine: "flop" }), "03-c.md": "C" },
    inbox: { "bug.md": message({ routine: "flop" }) },
  });
  await project.run("process");
  const text = await status(project);
  expect(text).toMatch(/-bug-0 +flop +dead +\(inbox\).*\n.*-01-a-0 +develop +done +01-a.md.*\n.*-02-b-0 +flop +dead/);
  expect(text).toMatch(/-02-b-0\n +the routine exited with code 7\n/);
  expect(text).toContain("02-b.md failed and is still pending");
  expect(text).toContain("-bug-0 holds nothing up");
  expect(text).not.toContain("can run");
  const json = await project.json("status");
  expect(json.migrations).toMatchObject({ total: 3, processed: 1, pending: ["02-b.md", "03-c.md"] });
  expect(json.dead).toEqual(project.dead());
  expect(json.recent[2]).toEqual({ ...project.record("02-b-0"), state: "dead" });
});

test("a dead follow-up holds the queue, and each refused one has its own parent's reason", async () => {
  const project = makeProject({
    routines: {
      develop: `printf -- '---\\na: [\\n---\\n' > .decree/outbox/x.md`,
      second: `printf '\\377' > .decree/outbox/x.md; decree send --routine nowhere hello`,
    },
    inbox: { "01-a.md": "A" },
    migrations: { "02-b.md": message({ routine: "second" }), "03-c.md": "C" },
  });
  await project.run("process");
  const text = await status(project);
  expect(text).toContain("Dead-lettered: 3 messages");
  expect(text).toMatch(/-02-b-1 \(holds the queue\)\n.*routine not found: nowhere/);
  expect(text).toMatch(/ x \(a refused follow-up of \S+-01-a-0\)\n.*invalid YAML/);
  expect(text).toMatch(/ x\.2 \(a refused follow-up of \S+-02-b-0\) \(holds the queue\)\n.*not UTF-8/);
  for (const [, name] of text.matchAll(/or `decree skip (\S+)`\./g)) await project.run("skip", name);
  expect(await status(project)).toContain("1 migration can run");
});

test("edited, missing, draft and broken migrations and a merge conflict are all named", async () => {
  const project = makeProject({ routines: { develop: "true" }, migrations: { "01-a.md": "A", "02-b.md": "B" } });
  await project.run("process");
  project.write(".decree/migrations/01-a.md", "changed");
  rmSync(project.path(".decree/migrations/02-b.md"));
  project.write(".decree/migrations/03-c.md", "C");
  project.write(".decree/migrations/04-d.md", message({ draft: true }));
  project.write(".decree/processed.md", "<<<<<<< ours\n01-a.md\n=======\n02-b.md\n>>>>>>> theirs\n");
  const text = await status(project);
  expect(text).toContain("Drafts: 04-d.md\n  Edited: 01-a.md\n  Missing: 02-b.md\n");
  expect(text).toContain(".decree/processed.md:1: this file has a merge conflict");
  expect(text).toContain("1 migration can run");
  project.write(".decree/migrations/05-e.md", message({ a: "[" }));
  const broken = await status(project);
  expect(broken).toContain(".decree/migrations/05-e.md:2: invalid YAML");
  expect(broken).not.toContain("can run");
});

test.each(["SIGINT", "SIGKILL"])("a run is running, and after %s interrupted", async (signal) => {
  const project = makeProject({ routines: { develop: UNTIL_GO }, migrations: { "01-a.md": "A" } });
  const runner = project.start(["process"]);
  await waitFor(() => project.exists("started"));
  const [id] = project.runs();
  expect((await project.json("status")).running).toMatchObject({ id, pid: runner.pid, attempt: 1 });
  expect(await status(project)).toContain(`Running: ${id} (attempt 1) via develop`);
  runner.kill(signal);
  await runner.done;
  project.write("go", "");
  expect(await project.json("status")).toMatchObject({ running: null, interrupted: [id] });
  expect(await status(project)).toMatch(/develop +interrupted +01-a.md[\s\S]*Run `decree process` to go on/);
});

test("a wait is shown with its reason and end, with or without a runner", async () => {
  const notice = `Claude AI usage limit reached|${Date.parse("2099-01-01T16:59:58Z") / 1000}`;
  const routines = { develop: `echo "${notice}"; exit 1` };
  const project = makeProject({ config: "max_wait_s: 9999999999", routines, migrations: { "01-a.md": "A" } });
  const runner = project.start(["process"]);
  const pause = { kind: "limit", reason: notice, until: "2099-01-01T17:00:00+00:00" };
  const { id, ...shown } = await project.waiting();
  expect([[id], shown]).toEqual([project.runs(), { ...pause, pid: runner.pid }]);
  runner.kill("SIGINT");
  await runner.done;
  expect(await project.json("status")).toMatchObject({ running: null, waiting: { id, ...pause, pid: null } });
  const text = await status(project);
  expect(text).toMatch(/Waiting: \S+ until 2099-01-01 17:00 \(in [\w ]+\)\n +A usage limit: Claude AI usage limit/);
  expect(text).toContain("no runner is left to take up");
  expect(text).toContain(`To try sooner, first run \`decree retry ${id}\``);
});

test("tokens and cost are shown per run and added up", async () => {
  const project = makeProject({
    config: "ai:\n  tool: claude",
    routines: { develop: "decree ai hello" },
    migrations: { "01-a.md": "A", "02-b.md": "B" },
  });
  fakeAi(
    project,
    [0.25, 1.5].map((cost) => ({ text: "ok", cost })),
  );
  await project.run("process");
  const text = await status(project);
  const { ai } = project.record("02-b-0");
  expect(text).toContain(`${ai.input_tokens + ai.output_tokens} tokens, $1.50`);
  expect(text).not.toContain(ai.sessions[0]);
  expect(text).toMatch(/AI use since .*: 2 runs, \d+ tokens, \$1\.75/);
});

test("the daemon is reported only while its lock is held", async () => {
  const project = makeProject({ files: { ".decree/cron/a.md": message({ cron: '"0 9 * * *"' }) } });
  const daemon = project.start(["daemon"]);
  await waitFor(() => existsSync(project.state("daemon.json")));
  expect(await status(project)).toMatch(new RegExp(`Daemon: running \\(pid ${daemon.pid}, .*idle\n.*a.md at .*09:00`));
  const resting = { reason: "the day's budget is spent", until: "2099-01-01T00:00:00Z" };
  writeFileSync(project.state("daemon.json"), JSON.stringify({ pid: daemon.pid, resting }));
  expect(await status(project)).toMatch(/resting until 2099-01-01 00:00 .*: the day's budget is spent/);
  daemon.kill("SIGKILL");
  await daemon.done;
  expect(await status(project)).toMatch(/Daemon: not running[\s\S]*Run `decree daemon`/);
});

test("lists stay short, and a reader that leaves early causes no error", async () => {
  const project = makeProject();
  for (const folder of ["migrations", "inbox", "inbox/dead"])
    for (let n = 0; n < 300; n++) project.write(`.decree/${folder}/m${n}.md`, "x");
  const text = await status(project);
  expect(text).toContain("and 290 more");
  expect(text.split("\n").length).toBeLessThan(60);
  expect(await project.sh(`"$DECREE" status --json | head -1`)).toMatchObject({ stdout: "{\n", stderr: "" });
});

test("files and folders in each other's places are reported, with exit 0", async () => {
  const project = makeProject({ files: { ".decree/runs/notes.txt": "", ".decree/cron/a.md": "\x1b[2J" } });
  for (const name of ["processed.md", "runs/r-0/run.json", "runs/r-0/routine.log"])
    mkdirSync(project.path(`.decree/${name}`), { recursive: true });
  expect(await status(project)).toContain(".decree/processed.md: this is not a plain file");
});

test("no value in a run's files makes the report fail or reach the terminal raw", async () => {
  const project = makeProject({ files: { ".decree/inbox/dead/r-0.md": "x", ".decree/outbox/dead/x.md": "x" } });
  project.write(".decree/inbox/w-0.md", "x");
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant("\x1b[2J"));
  const object = (keys, more = {}) =>
    fc.record({ ...Object.fromEntries(keys.split(" ").map((key) => [key, value])), ...more }, { requiredKeys: [] });
  const ai = fc.oneof(value, object("sessions input_tokens cost_usd"));
  const record = object("routine trigger migration outcome reason attempts start end duration_s refused flags origin", {
    ai,
  });
  const files = fc.record({
    "r-0/run.json": record.map((fields) => ({ ...fields, exit_code: 1 })),
  });
  const property = fc.asyncProperty(files, async (contents) => {
    for (const [name, json] of Object.entries(contents)) project.write(`.decree/runs/${name}`, JSON.stringify(json));
    const facts = await readStatus(projectAt(project.dir), 0);
    expect(statusText(facts, adviceFor(facts, 0), 0)).not.toContain("\x1b[2J");
  });
  await fc.assert(property, { seed: 46, numRuns: 200 });
});

test("a migration that the Rust decree recorded although it failed is pointed out", async () => {
  expect(await status(storedProject())).toContain("04-pump.md failed, and is no longer pending");
});

test.each([["skip D0001-1841-04-pump-0"], ["retry 04; $DECREE process"]])(
  "a run that failed under the Rust decree stays dead after %s",
  async (commands) => {
    const project = storedProject();
    await project.sh(`$DECREE ${commands}`);
    expect(project.dead()).not.toContain("D0001-1841-04-pump-0.md");
    const [run] = await project.json("log", "D0001-1841-04-pump-0");
    expect(run).toMatchObject({ state: "dead", routine: "hopeless", migration: "04-pump.md", attempts: 2 });
  },
);

test("in the morning it says that the AI was logged out, until the work has gone on", async () => {
  const project = makeProject({
    config: "ai: {tool: claude}",
    routines: { develop: "decree ai go" },
    migrations: { "01-a.md": "A" },
  });
  fakeAi(project, [{ error: "Not logged in · Please run /login" }, { text: "Done." }]);
  expect((await project.run("process")).code).toBe(4);
  expect(await status(project)).toMatch(/-01-a-0 stopped: claude is logged out.*\n +Log in with/);
  await project.run("process");
  expect(await status(project)).toContain("Nothing needs you.");
});

test("a task that was given up is named as a task", async () => {
  const project = makeBoardProject({ 1: {} }, { env: { LETSDO_MAX_RETRIES: "1" } });
  fakeAi(project, [{ text: "Which one?" }], "pi");
  await project.run("agent", "dev", "--once");
  const text = await status(project);
  expect(text).toMatch(/TASK-1 was given up.*\n.*`decree retry TASK-1`/);
  expect(text).not.toContain("nothing up");
});

test("status and log need no init in a letsdo project, and write nothing there", async () => {
  const project = makeBoardProject({ 1: {} }, { bare: true });
  expect(await status(project)).toContain("No activity yet.");
  expect((await project.run("log")).stdout).toBe("No runs found.\n");
  expect(project.exists(".decree")).toBe(false);
});

test.each(["SIGTERM", "SIGKILL"])("the delay between attempts is a wait, which %s ends", async (signal) => {
  const project = makeProject({
    config: "retry_delay_s: 600",
    routines: { develop: "test -e go" },
    migrations: { "01-a.md": "a\n" },
  });
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("the delay between attempts"));
  const text = await status(project);
  expect(text).toMatch(
    /Waiting: .*01-a-0 until .*\n +The delay after a failed attempt: the routine exited with code 1/,
  );
  expect(text).not.toContain("Running:");
  expect(await project.json("status")).toMatchObject({ waiting: { kind: "retry" }, recent: [{ state: "waiting" }] });

  running.kill(signal);
  await running.done;
  expect(await project.json("status")).toMatchObject({ waiting: null, recent: [{ state: "interrupted" }] });
  project.write("go", "");
  expect((await project.run("process")).code).toBe(0);
  expect(project.record("01-a-0").attempts).toBe(2);
});

test("an agent is shown for as long as it runs, even with nothing to do", async () => {
  const project = makeBoardProject({}, { files: { "agents/QA.md": "Test.\n" } });
  const agent = project.start(["agent", "QA"]);
  await waitFor(() => agent.seen.stdout.includes("Watching the board"));
  expect(await status(project)).toContain("Agent QA: running, idle\n");
  expect((await project.json("status")).agents).toEqual([{ name: "QA", running: true, queued: [] }]);
  agent.kill("SIGKILL");
  await agent.done;
  expect(await status(project)).not.toContain("Agent QA");
});

test("a task that is queued again is left to its agent, not to process", async () => {
  const project = makeBoardProject({ 1: {} }, { env: { LETSDO_MAX_RETRIES: "1" } });
  fakeAi(project, [{ text: "Which one?" }, { run: UNTIL_GO }], "pi");
  await project.run("agent", "dev", "--once");
  await project.run("retry");
  const text = await status(project);
  expect(text).toContain("Run `decree agent dev`.");
  expect(text).not.toContain("decree process");
  project.start(["agent", "dev"]);
  await waitFor(() => project.exists("started"));
  expect(await status(project)).toMatch(/Agent dev: running, working on TASK-1, \d+s\n/);
});

test.each([[[]], [["process"]], [["daemon"]], [["retry"]]])("in a letsdo project, %j points to agent", async (args) => {
  const project = makeBoardProject({ 1: {} }, { bare: true });
  const { code, stderr } = await project.start(args, { cwd: "backlog" }).done;
  expect(code).toBe(1);
  expect(stderr).toContain("Run `decree agent` to list them");
  expect(project.exists(".decree")).toBe(false);
});

test("a history that a power cut left with NULs in it is still read", async () => {
  const project = makeProject({ routines: { develop: "echo hello" }, migrations: { "01-a.md": "a\n" } });
  await project.run("process");
  appendFileSync(project.state("history"), "\0\0\0\0");
  expect(await status(project)).toMatch(/01-a-0 +develop +done/);
  expect((await project.run("log")).stdout).toContain("hello");
});

test("a migration that was retried is not called late, but a new one in its place is", async () => {
  const project = makeProject({ routines: { develop: "true" }, migrations: { "02-a.md": "A", "03-b.md": "B" } });
  await project.run("process");
  await project.run("retry", "02");
  expect(await status(project)).not.toContain("late");
  project.write(".decree/migrations/01-new.md", "New");
  expect(await status(project)).toContain("migrations that sort behind it: 01-new.md\n");
});

test("an agent that is stopped during its last task counts no open one", async () => {
  const project = makeBoardProject({ 1: {} });
  fakeAi(project, [{ run: `decree stop; ${FINISH.run}` }], "pi");
  expect((await project.run("agent", "dev")).stderr).toContain("1 done, 0 failed, 0 interrupted, 0 left open");
});

test("cron shows a job's warning although its routine is fine", async () => {
  const job = message({ cron: '"0 9 * * *"', routine: "develop", enabled: "maybe" });
  const project = makeProject({ routines: { develop: "true" }, files: { ".decree/cron/a.md": job } });
  expect((await project.run("cron")).stdout).toContain("the job stays on");
});
