import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { makeProject, message, repoRoot, scratchDir, waitFor } from "../support/project.ts";
import {
  FAR,
  forRoutine,
  HOLD,
  makeRepo,
  NOTE,
  passes,
  resumed,
  startHeld,
  startWaiting,
  stop,
} from "../support/repo.ts";

const SIGNALS = ["SIGINT", "SIGKILL"];
const develop = { "01-a.md": forRoutine("develop", "one") };

describe("a header in a dropped file", () => {
  const migrations = { "01-a.md": forRoutine("note", "one") };

  test("cannot make it a migration", async () => {
    const inbox = { "note.md": message({ routine: "note", migration: "01-a.md" }, "dropped\n") };
    const project = makeRepo({ migrations, inbox });
    await project.exits(0, "process");
    expect([project.ran(), project.ledger()]).toEqual([["dropped", "one"], ["01-a.md"]]);
    expect(project.record("note-0").migration).toBeUndefined();
    expect(project.receipt("01-a.md").run).toBe(project.record("01-a-0").message_id);
  });

  test.each(["migration", "decree_origin"])("cannot make its death hold a migration up, with %s", async (field) => {
    const inbox = { "note.md": message({ routine: "broken", [field]: "01-a.md" }) };
    const project = makeRepo({ migrations, inbox, routines: { broken: "exit 1" } });
    await project.exits(1, "process");
    expect([project.ran(), project.ledger(), project.dead().length]).toEqual([["one"], ["01-a.md"], 1]);
    await project.exits(0, "process");
  });
});

describe("a dead migration that is queued again just as process begins it afresh", () => {
  test.each([
    ["decree retry", "decree retry"],
    ["moving its letter, as a retry that had already looked would", "mv .decree/inbox/dead/*.md .decree/inbox/"],
  ])("by %s, succeeds once across a stop in its follow-up", async (_, requeue) => {
    // The routine queues its own dead letter, so that the moment is the same in every run of the test.
    const first = `[ -e "$HOME/repaired" ]; ${requeue} || true; ${NOTE}; decree send --routine second two`;
    const project = makeRepo({
      migrations: { "01-a.md": forRoutine("first", "one") },
      routines: { first, second: `${HOLD}; ${NOTE}` },
    });
    await project.exits(1, "process");
    project.write(project.inHome("repaired"), "");
    await stop(await startHeld(project));
    project.release();
    await project.exits(0, "process");
    expect([project.ran(), project.ledger()]).toEqual([["one", "two"], ["01-a.md"]]);
    expect([project.inbox(), project.dead()]).toEqual([[], []]);
  });
});

describe("a run that waits out a usage limit", () => {
  const write = { "made.txt": "x\n", ".decree/outbox/next.md": forRoutine("note", "follow-up") };

  test.each([
    ["a migration", "SIGINT", { migrations: develop }],
    ["a migration", "SIGKILL", { migrations: develop }],
    ["an inbox message", "SIGINT", { inbox: develop }],
  ])("keeps the follow-up that the AI wrote first: %s, across %s", async (_, signal, work) => {
    const project = makeRepo({ ...work, turns: [{ write, limit: FAR }, passes()] });
    await stop(await startWaiting(project), signal);
    await project.endWait();
    await project.exits(0, "process");
    expect(resumed(project.ai)).toEqual([false, "session-1"]);
    expect([project.ran(), project.inbox()]).toEqual([["follow-up"], []]);
  });

  test.each([
    ["01", "SIGINT"],
    ["01-a.md", "SIGKILL"],
  ])("with no runner is woken by `retry %s`, after %s", async (name, signal) => {
    const turns = [{ limit: FAR }, passes({ write: { "made.txt": "x\n" } })];
    const project = makeRepo({ migrations: develop, turns });
    await stop(await startWaiting(project), signal);
    await project.exits(0, "retry", name);
    // With a time budget, a wait that still stood would end in exit 4 and not hang.
    await project.exits(0, "process", "--max-time", "10m");
    expect([resumed(project.ai), project.ledger()]).toEqual([[false, "session-1"], ["01-a.md"]]);
  });
});

describe("decree send from a job that a finished routine left in the background", () => {
  const leaves = `(${HOLD}; decree send --routine note late; touch "$HOME/sent") >/dev/null 2>&1 &`;
  const letItSend = (project) => {
    project.release();
    return waitFor(() => project.exists(project.inHome("sent")), "the job to send");
  };

  test("starts a new chain after process has ended", async () => {
    const project = makeRepo({ routines: { leaves }, migrations: { "01-a.md": forRoutine("leaves", "one") } });
    await project.exits(0, "process");
    await letItSend(project);
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["late"]);
    expect(project.record("late-0")).toMatchObject({ outcome: "done", trigger: "inbox" });
  });

  test("starts a new chain under a daemon that has gone idle", async () => {
    const project = makeRepo({ routines: { leaves } });
    await project.exits(0, "send", "--routine", "leaves", "one");
    project.start(["daemon"]);
    await waitFor(async () => (await project.json("status")).recent[0]?.state === "done", "the first run to end");
    await letItSend(project);
    await waitFor(() => project.ran().length > 0, "the late message to run", 10_000);
    expect([project.ran(), project.runs().filter((id) => !id.endsWith("-0"))]).toEqual([["late"], []]);
  });

  test("does not join the chain of whatever runs by then", async () => {
    const project = makeRepo({
      routines: { leaves, other: 'touch "$HOME/go"; until [ -e "$HOME/sent" ]; do sleep 0.02; done' },
      migrations: { "01-a.md": forRoutine("leaves", "one"), "02-b.md": forRoutine("other", "two") },
    });
    await project.exits(0, "process");
    await project.exits(0, "process");
    expect(project.ran()).toEqual(["late"]);
    expect(project.runs().filter((id) => !id.endsWith("-0"))).toEqual([]);
  });
});

test.each(SIGNALS)("a routine that has passed is done, with its follow-up, after %s in afterEach", async (signal) => {
  const project = makeRepo({
    routines: { first: `${NOTE}; decree send --routine note two`, slow: HOLD },
    migrations: { "01-a.md": forRoutine("first", "one") },
    configure: (config) => config.replace(/afterEach: .*/, "afterEach: slow"),
  });
  await stop(await startHeld(project), signal);
  project.release();
  await project.exits(0, "process");
  expect([project.ran(), project.ledger()]).toEqual([["one", "two"], ["01-a.md"]]);
  expect(project.record("01-a-0")).toMatchObject({ outcome: "done", attempts: 1 });
});

describe("on a file system that has no locks", () => {
  const launcher = join(scratchDir(), "no-locks");
  const build = Bun.spawnSync(["sh", "-c", 'cc -o "$0" "$1" && "$0" true', launcher, "test/tools/no-locks.c"], {
    cwd: repoRoot,
  });
  if (!build.success) console.warn(`Skipping the tests without locks, which need cc and seccomp: ${build.stderr}`);

  test.skipIf(!build.success).each(["process", "daemon"])("%s says so, and blames no other decree", async (command) => {
    const project = makeProject({ routines: { develop: "touch ran" }, migrations: { "01-a.md": "one\n" } });
    let run = { output: "still waiting" };
    project.sh(`exec "${launcher}" "$DECREE" ${command}`).then((ended) => {
      run = ended;
    });
    await waitFor(() => "code" in run, "decree to give up", 10_000);
    expect(run).toMatchObject({ code: 1, stderr: expect.stringMatching(/file ?system/) });
    expect(run.output).not.toMatch(/another decree|already running/);
    expect(project.exists("ran")).toBe(false);
  });
});
