import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { projectAt } from "../../src/project/layout.ts";
import { readDaemonState } from "../../src/project/queue/daemon-state.ts";
import { isRunning, makeProject, message, routine, waitFor } from "../support/project.ts";

const NOTE = 'tail -n 1 "$message_file" >>seen';
const GATED = `${NOTE}; while [ ! -e go ]; do sleep 0.02; done`;
const stateOf = (project) => readDaemonState(projectAt(project.dir));
const seen = (project, count) => waitFor(() => project.lines("seen").length >= count && project.lines("seen"));
const drained = (project) => waitFor(() => project.inbox().length === 0);
const occurrences = (text, part) => text.split(part).length - 1;

/** With so long an interval, whatever the daemon notices, it noticed from a file event. */
async function startDaemon(project, ...flags) {
  const daemon = project.start(["daemon", "--interval", "3600", ...flags]);
  const says = (text) => waitFor(() => (daemon.seen.stdout + daemon.seen.stderr).includes(text), text);
  await waitFor(() => daemon.seen.stdout !== "", "the daemon's first line");
  const stop = (signal = "SIGTERM") => {
    daemon.kill(signal);
    return daemon.done;
  };
  return { ...daemon, says, stop };
}

test("it fires a cron job as it starts, says so, and exits 0 when told to stop", async () => {
  const project = makeProject({
    config: "hooks:\n  beforeAll: hook\n  afterAll: hook\n",
    routines: {
      develop: 'echo "$DECREE_TRIGGER $bed $(env | grep -c ^cron=)" >>seen',
      hook: "echo $DECREE_HOOK >>seen",
    },
    files: { ".decree/cron/water.md": message({ cron: '"* * * * *"', bed: "roses" }) },
  });
  const daemon = project.start(["daemon"]);
  expect(await seen(project, 2)).toEqual(["beforeAll", "cron:water roses 0"]);
  await drained(project);
  daemon.kill("SIGINT");
  const { code, stdout } = await daemon.done;
  const [id] = project.runs();
  const lines = [...stdout.matchAll(/(.*) \[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\]$/gm)].map(([, line]) => line);
  expect(code).toBe(0);
  expect(lines.slice(0, 3)).toEqual([
    "decree daemon: polling every 2s",
    `decree daemon: cron fired: water.md -> ${id}.md`,
    `decree daemon: processing ${id} (attempt 1/3) via develop`,
  ]);
  expect(lines.at(-1)).toBe("decree daemon: shutting down");
  expect(project.lines("seen")).not.toContain("afterAll");
  expect((await project.json("cron", "list"))[0].last_run).not.toBeNull();
});

test("a job that falls due during a long run fires once afterwards, and not again after a restart", async () => {
  const project = makeProject({ routines: { develop: GATED } });
  const due = new Date(Date.now() + 2000);
  const cron = `"${due.getUTCSeconds()} ${due.getUTCMinutes()} ${due.getUTCHours()} * * *"`;
  project.write(".decree/cron/job.md", message({ cron }, "cron\n"));
  fs.utimesSync(project.path(".decree/cron/job.md"), 0, 0);
  await project.run("send", "long");
  const first = await startDaemon(project);
  await waitFor(() => Date.now() > due);
  project.write("go", "");
  await seen(project, 2);
  await drained(project);
  await first.stop();
  await startDaemon(project);
  await project.run("send", "last");
  expect((await seen(project, 3)).sort()).toEqual(["cron", "last", "long"]);
});

test("a file written in two pieces runs once and whole, and editors' files not at all", async () => {
  const project = makeProject({ routines: { develop: NOTE } });
  await startDaemon(project);
  for (const name of [".a.md.swp", ".#a.md", "#a.md#", "a.md~", "._a.md"])
    project.write(`.decree/inbox/${name}`, "no\n");
  project.write(".decree/inbox/a.md", "first half, ");
  await Bun.sleep(100);
  fs.appendFileSync(project.path(".decree/inbox/a.md"), "second half\n");
  expect(await seen(project, 1)).toEqual(["first half, second half"]);
  expect(project.runs()).toHaveLength(1);
});

test("a sent message does not wait for a dropped file that is still being written", async () => {
  const project = makeProject({ routines: { develop: NOTE }, inbox: { "a.md": "" } });
  const writer = setInterval(() => fs.appendFileSync(project.path(".decree/inbox/a.md"), "more\n"), 20);
  try {
    await startDaemon(project);
    await project.run("send", "sent");
    expect(await seen(project, 1)).toEqual(["sent"]);
  } finally {
    clearInterval(writer);
  }
});

test("a broken message, a failing beforeEach and a bad cron file each cost one report, and it goes on", async () => {
  const project = makeProject({
    config: "hooks:\n  beforeEach: guard\n",
    routines: { develop: NOTE, guard: '! grep -q forbidden "$message_file"' },
    inbox: { "a.md": "---\na: [\n---\n", "b.md": "forbidden\n" },
    files: { ".decree/cron/bad.md": message({ cron: "junk" }) },
  });
  const daemon = await startDaemon(project);
  await waitFor(() => project.dead().length === 2);
  await project.run("send", "fine");
  expect(await seen(project, 1)).toEqual(["fine"]);
  const { code, output } = await daemon.stop();
  const reports = ["invalid YAML", "beforeEach hook failed", "cron/bad.md"].map((part) => occurrences(output, part));
  expect([code, ...reports]).toEqual([0, 1, 1, 1]);
});

test("it takes up new routines and config, and keeps the last good config through a bad edit", async () => {
  const project = makeProject({ routines: { develop: NOTE } });
  const daemon = await startDaemon(project);
  project.write(".decree/routines/other.sh", routine("echo other >>seen"));
  await waitFor(() => project.read(".decree/config.yml").includes("other:"));
  project.write(".decree/config.yml", `default_routine: other\n${project.read(".decree/config.yml")}`);
  await project.run("send", "one");
  await seen(project, 1);
  project.write(".decree/config.yml", "max_retries: lots\n");
  await daemon.says("config.yml:1");
  project.write(".decree/inbox/two.md", "two\n");
  expect(await seen(project, 2)).toEqual(["other", "other"]);
  expect(occurrences((await daemon.stop()).output, "config.yml:1")).toBe(1);
});

test("it leaves migrations to process, and takes turns with it", async () => {
  const project = makeProject({
    routines: { develop: `mkdir busy; ${GATED}; rmdir busy` },
    config: "max_retries: 1\n",
    migrations: { "01-a.md": "a\n", "02-b.md": "b\n" },
  });
  const daemon = await startDaemon(project);
  const process = project.start(["process"]);
  await seen(project, 1);
  await project.run("send", "sent");
  await daemon.says("holds the lock");
  project.write("go", "");
  expect((await process.done).code).toBe(0);
  expect(await seen(project, 3)).toEqual(["a", "sent", "b"]);
  expect(project.dead()).toEqual([]);
});

test("a migration that was cut off stays in the inbox for process", async () => {
  const project = makeProject({ routines: { develop: GATED }, migrations: { "01-a.md": "a\n" } });
  const process = project.start(["process"]);
  await seen(project, 1);
  process.kill("SIGINT");
  await process.done;
  project.write("go", "");
  await startDaemon(project);
  await project.run("send", "sent");
  expect(await seen(project, 2)).toEqual(["a", "sent"]);
  expect(project.ledger()).toEqual([]);
});

test("a project has one daemon, even after its inbox is deleted, and a killed one is not running", async () => {
  const project = makeProject({ routines: { develop: NOTE } });
  const daemon = await startDaemon(project);
  expect(stateOf(project).pid).toBe(daemon.pid);
  fs.rmSync(project.path(".decree/inbox"), { recursive: true, force: true });
  await project.run("send", "still here");
  await seen(project, 1);
  const second = await project.run("daemon");
  expect(second.code).toBe(1);
  expect(second.stderr).toContain(`a daemon is already running in this project (pid ${daemon.pid}`);
  expect(await project.json("daemon")).toMatchObject({ type: "stopped", stop: { kind: "failed" } });
  await daemon.stop("SIGKILL");
  expect(stateOf(project)).toBeUndefined();
});

test("stopping it ends the routine, and the next daemon runs that message again", async () => {
  const project = makeProject({ routines: { develop: `echo $$ >pid; ${GATED}` } });
  await project.run("send", "job");
  const daemon = await startDaemon(project);
  await seen(project, 1);
  expect((await daemon.stop()).code).toBe(0);
  expect(isRunning(project.read("pid").trim())).toBe(false);
  project.write("go", "");
  await startDaemon(project);
  await drained(project);
  expect(project.record("job-0")).toMatchObject({ outcome: "done", attempts: 1 });
});

test("a day's budget holds across a restart, and dead-letters nothing", async () => {
  const project = makeProject({ config: "budget:\n  max_runs: 1\n", routines: { develop: NOTE } });
  for (const text of ["one", "two"]) await project.run("send", text);
  for (let start = 0; start < 2; start++) {
    const daemon = await startDaemon(project);
    const { reason, until } = await waitFor(() => stateOf(project)?.resting);
    expect([reason, until.slice(10)]).toEqual(["today's budget of 1 run is used up", "T00:00:00+00:00"]);
    expect((await daemon.stop()).code).toBe(0);
  }
  expect([project.lines("seen"), project.inbox().length, project.dead()]).toEqual([["one"], 1, []]);
});

test("a limit given as a flag ends it: 4 with work waiting, else 0", async () => {
  const project = makeProject({ routines: { develop: NOTE } });
  for (const text of ["one", "two"]) await project.run("send", text);
  expect((await project.run("daemon", "--max-runs", "1")).code).toBe(4);
  expect((await project.run("daemon", "--max-runs", "1")).code).toBe(0);
  expect((await project.run("daemon", "--max-time", "0.2s")).code).toBe(0);
  expect(project.lines("seen")).toEqual(["one", "two"]);
});

test("an AI that cannot work makes it back off, with the message kept", async () => {
  const project = makeProject({ config: "ai:\n  tool: claude\n", routines: { develop: "decree ai hello" } });
  await project.run("send", "job");
  const daemon = await startDaemon(project);
  expect((await waitFor(() => stateOf(project)?.resting)).reason).toContain("claude");
  expect((await daemon.stop()).code).toBe(0);
  expect([project.inbox().length, project.dead()]).toEqual([1, []]);
});

test("a usage limit is waited out, across a restart, with no attempt spent", async () => {
  const resets = Math.floor(Date.now() / 1000) + 3600;
  const develop = `${NOTE}; echo "Claude AI usage limit reached|${resets}"; exit 1`;
  const project = makeProject({ config: "max_retries: 1\n", routines: { develop } });
  await project.run("send", "job");
  for (let start = 0; start < 2; start++) {
    const daemon = await startDaemon(project);
    await daemon.says("Usage limit reached. Waiting until");
    expect((await daemon.stop()).code).toBe(0);
  }
  expect([project.lines("seen"), project.inbox().length, project.dead()]).toEqual([["job"], 1, []]);
});

test("with --json every line is an event, and an idle daemon names its next job", async () => {
  const project = makeProject({ files: { ".decree/cron/leap.md": message({ cron: "0 0 29 2 *" }) } });
  const daemon = await startDaemon(project, "--json");
  await daemon.says("leap.md");
  const events = (await daemon.stop()).stdout.trimEnd().split("\n").map(JSON.parse);
  const until = expect.stringContaining("-02-29T00:00:00");
  expect(events).toContainEqual(expect.objectContaining({ kind: "idle", reason: "next: leap.md", until }));
});

test("it exits 1 if beforeAll fails, or when its project is deleted", async () => {
  const failing = makeProject({ config: "hooks:\n  beforeAll: no\n", routines: { no: "exit 1" } });
  expect(await failing.run("daemon")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("beforeAll hook failed"),
  });
  const project = makeProject();
  const daemon = await startDaemon(project, "--json");
  await daemon.says("idle");
  fs.renameSync(project.path(".decree"), project.path("elsewhere"));
  expect((await daemon.done).code).toBe(1);
  expect(project.exists(".decree")).toBe(false);
});

test.each(["0", "-1", "1.5", "soon"])("--interval %s is a usage error", async (value) => {
  const result = await makeProject().run("daemon", `--interval=${value}`);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("--interval") });
});

test("a daemon that keeps its state elsewhere is refused too, so no cron job fires twice", async () => {
  const project = makeProject({ files: { ".decree/cron/yearly.md": '---\ncron: "0 0 1 7 *"\n---\nhello\n' } });
  const daemon = await startDaemon(project);
  const { code, stderr } = await project.sh('XDG_STATE_HOME=$PWD/../elsewhere "$DECREE" daemon');
  await daemon.stop("SIGKILL");
  expect([code, stderr]).toEqual([1, expect.stringContaining("a daemon is already running")]);
});

test.each(["daemon", "process", "skip 1", "doctor"])(
  "`%s` names XDG_STATE_HOME if it cannot be used",
  async (command) => {
    const project = makeProject({ routines: { develop: NOTE }, migrations: { "1.md": "one" }, files: { blocked: "" } });
    const { code, stdout } = await project.sh(`XDG_STATE_HOME=$PWD/blocked "$DECREE" ${command} 2>&1`);
    expect([code, stdout]).toEqual([1, expect.stringContaining("Set XDG_STATE_HOME")]);
  },
);
