import { beforeAll, describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { boardFiles, FINISH, setField, withBacklogCli } from "../support/board.ts";
import { isRunning, message, waitFor } from "../support/project.ts";
import { buildReleased, hasReleasedCommit, RELEASED, startWith } from "../support/released.ts";
import { FAR, fails, forRoutine, HOLD, makeRepo, NOTE, passes, resumed, stop } from "../support/repo.ts";

const absent = !hasReleasedCommit();
if (absent) console.warn(`Skipping the upgrade tests: this clone is too shallow to hold the commit ${RELEASED}.`);

let released = "";
beforeAll(async () => {
  if (!absent) released = await buildReleased();
}, 300_000);

const NAMES = ["01-a.md", "02-b.md"];
const chainOfTwo = `${NOTE}; decree send --routine second two`;
const thenLater = (routine) => ({ "01-a.md": forRoutine(routine, "one"), "02-b.md": forRoutine("note", "later") });
/** Holds still at its first start only, and is never released, so that an orphan notes nothing. */
const HANGS_ONCE = `if [ ! -e "$HOME/held" ]; then echo $$ >"$HOME/orphan"; ${HOLD}; fi`;
const board = (tasks) => ({ ...boardFiles(tasks), "agents/dev.md": "Work well.\n" });

/** The text, inode and time of each file that is the user's own. */
function userFiles(project) {
  const pattern = "{.decree/{config.yml,router.md,.git*},.decree/{routines,prompts,migrations,cron}/*,agents/*}";
  return [...new Bun.Glob("{.decree,agents}/**").scanSync({ cwd: project.dir, dot: true })]
    .filter((name) => new Bun.Glob(pattern).match(name))
    .sort()
    .map((name) => {
      const { ino, mtimeMs } = fs.statSync(project.path(name));
      return { name, ino, mtimeMs, text: project.read(name) };
    });
}

/** A project that the released binary set up. `old` runs that binary and expects an exit code; `startOld` starts it. */
function oldProject(spec) {
  const project = makeRepo({ initWith: released, env: { LETSDO_RETRY_BASE: "0" }, ...spec });
  const before = userFiles(project);
  expect(before.map(({ name }) => name)).toContain(".decree/routines/develop.sh");
  const startOld = (...args) => startWith(released, project, args);
  return Object.assign(withBacklogCli(project), {
    startOld,
    async old(code, ...args) {
      const run = await startOld(...args).done;
      expect(run.code, run.output).toBe(code);
    },
    expectUpgraded() {
      expect(userFiles(project)).toEqual(before);
      expect(project.exists(".decree/state")).toBe(false);
    },
  });
}

describe.skipIf(absent).each([
  ["in git", true],
  ["outside git", false],
])("a project %s that 1.0 left", (_, git) => {
  async function expectFinished(project, ran) {
    await project.exits(0, "process");
    expect([project.ran(), project.ledger(), project.inbox(), project.dead()]).toEqual([ran, NAMES, [], []]);
    expect(await project.json("status")).toMatchObject({ waiting: null, interrupted: [], problems: [] });
    project.expectUpgraded();
    expect((await project.json("status")).migrations.no_receipt).toEqual([]);
  }

  test("with finished work runs only what is new, and still knows its history", async () => {
    const project = oldProject({
      git,
      migrations: { "01-a.md": forRoutine("develop", "one"), "02-b.md": forRoutine("develop", "two") },
      turns: [passes({ run: "echo x >>store.js", text: "Items live in store.js.\nVERDICT: PASS" })],
    });
    await project.old(4, "process", "--max-runs", "1");
    const sums = project.read(".decree/processed.sum");
    await project.exits(0, "process");
    expect(project.ai.calls().map(({ env }) => env.DECREE_MIGRATION)).toEqual(NAMES);
    expect(project.ai.calls()[1].prompt).toContain("Items live in store.js.");
    expect((await project.json("status")).recent.map(({ migration }) => migration)).toEqual(NAMES);
    expect(await project.exits(0, "log", "01")).toContain("Items live in store.js.");
    await expectFinished(project, []);
    expect([project.read(".decree/processed.sum"), project.receipt("02-b.md").outcome]).toEqual([sums, "done"]);
    project.write(".decree/migrations/01-a.md", "Edited.\n");
    expect((await project.json("status")).migrations.edited).toEqual(["01-a.md"]);
  });

  test.each(["SIGINT", "SIGKILL"])("in a usage-limit wait, by %s, waits on and resumes the session", async (signal) => {
    // The resumed session only sums up, so the run passes only if the work from before the wait counts.
    const turns = [{ write: { "made.txt": "x\n" }, limit: FAR }, passes()];
    const project = oldProject({ git, migrations: thenLater("develop"), turns });
    const old = project.startOld("process");
    await old.sees("Waiting until");
    const { id, until } = JSON.parse((await project.startOld("status", "--json").done).output).waiting;
    await old.stop(signal);
    expect((await project.json("status")).waiting).toMatchObject({ id, until });
    await project.exits(4, "process", "--max-time", "10m");
    expect((await project.json("status")).waiting).toMatchObject({ id, until, pid: null });
    await project.endWait();
    await project.exits(0, "process");
    expect(resumed(project.ai)).toEqual([false, "session-1"]);
    expect(project.record(id)).toMatchObject({ outcome: "done", attempts: 1 });
    expect(project.read("made.txt")).toBe("x\n");
    await expectFinished(project, ["later"]);
  });

  test("in a usage-limit wait is woken by a retry that comes before any new runner", async () => {
    const turns = [{ limit: FAR }, passes({ write: { "made.txt": "x\n" } })];
    const project = oldProject({ git, migrations: thenLater("develop"), turns });
    await project.old(4, "process", "--max-time", "10m");
    await project.endWait();
    await project.exits(0, "process", "--max-time", "10m");
    expect(resumed(project.ai)).toEqual([false, "session-1"]);
    await expectFinished(project, ["later"]);
  });

  test.each([
    ["SIGKILL", "attempt 3"],
    ["SIGINT", "attempt 2"],
  ])("by %s in a second attempt ends what still runs, and goes on with %s", async (signal, next) => {
    const work = `[ "$DECREE_ATTEMPT" != 1 ]; ${HANGS_ONCE}; echo "attempt $DECREE_ATTEMPT" >>"$HOME/ran"`;
    const project = oldProject({ git, migrations: thenLater("work"), routines: { work } });
    const old = project.startOld("process");
    await project.held();
    await old.stop(signal);
    const [id] = project.runs();
    expect((await project.json("status")).interrupted).toEqual([id]);
    await project.exits(0, "process");
    expect(isRunning(project.read(project.inHome("orphan")).trim())).toBe(false);
    expect([project.runs().length, project.record(id).outcome]).toEqual([2, "done"]);
    await expectFinished(project, [next, "later"]);
  });

  test("with a dead migration begins it afresh", async () => {
    const routines = { work: `[ -e "$HOME/repaired" ]; ${NOTE}` };
    const project = oldProject({ git, migrations: thenLater("work"), routines });
    await project.old(1, "process");
    project.write(project.inHome("repaired"), "");
    await expectFinished(project, ["one", "later"]);
  });

  test.each([
    ["retry", ["one", "two", "later"]],
    ["skip", ["one", "later"]],
  ])("with a dead follow-up is held until %s", async (command, ran) => {
    const routines = { first: chainOfTwo, second: `[ -e "$HOME/repaired" ]; ${NOTE}` };
    const project = oldProject({ git, migrations: thenLater("first"), routines });
    await project.old(1, "process");
    project.write(project.inHome("repaired"), "");
    expect(await project.exits(1, "process")).toContain("decree retry");
    expect(project.ran()).toEqual(["one"]);
    await project.exits(0, command, project.dead()[0]);
    await expectFinished(project, ran);
  });

  test.each(["SIGINT", "SIGKILL"])("in mid-chain, by %s, goes on at that step", async (signal) => {
    const routines = { first: `${chainOfTwo}; decree send --routine note three`, second: `${HANGS_ONCE}; ${NOTE}` };
    const project = oldProject({ git, migrations: thenLater("first"), routines });
    const old = project.startOld("process");
    await project.held();
    await old.stop(signal);
    await expectFinished(project, ["one", "two", "three", "later"]);
  });

  test("between two steps of a chain, by a budget, goes on with the second", async () => {
    const project = oldProject({ git, migrations: thenLater("first"), routines: { first: chainOfTwo, second: NOTE } });
    await project.old(4, "process", "--max-runs", "1");
    await expectFinished(project, ["one", "two", "later"]);
  });

  test("with a task that was given up passes it over until a retry", async () => {
    const project = oldProject({ git, files: board({ 1: {} }), turns: [{}, {}, {}, withWork(FINISH)] });
    await project.old(1, "agent", "dev", "--once");
    await project.exits(0, "agent", "dev", "--once");
    expect(project.ai.calls()).toHaveLength(3);
    expect((await project.json("status")).dead_letters).toMatchObject([{ task: "TASK-1" }]);
    await project.exits(0, "retry", "TASK-1");
    await project.exits(0, "agent", "dev", "--once");
    expect([project.ai.calls().length, project.dead()]).toEqual([4, []]);
    expect(project.task(1)).toMatchObject({ status: "Done", comments: [{ author: "@decree" }] });
    project.expectUpgraded();
  });

  test.each([
    ["a usage-limit wait", { run: setField("status", "In Progress"), limit: FAR }, "session-1"],
    ["an attempt", { run: `${setField("status", "In Progress")}; ${HOLD}` }, false],
  ])("with a task cut off in %s has its agent finish that run, and process leave it", async (_, turn, session) => {
    const project = oldProject({ git, files: board({ 1: {}, 2: {} }), turns: [turn, withWork(FINISH)] });
    const old = project.startOld("agent", "dev", "--once");
    await (session ? old.sees("Waiting until") : project.held());
    await old.stop(session ? "SIGTERM" : "SIGKILL");
    const [id] = project.runs();
    await project.exits(0, "process");
    expect(project.ai.calls()).toHaveLength(1);
    if (session) await project.endWait();
    await project.exits(0, "agent", "dev", "--once");
    expect([project.runs(), resumed(project.ai)]).toEqual([[id], [false, session]]);
    expect(project.record(id)).toMatchObject({ outcome: "done", task: "TASK-1", trigger: "agent:dev" });
    await project.exits(0, "agent", "dev", "--once");
    expect([project.record("task-2-0").outcome, project.inbox()]).toEqual(["done", []]);
    project.expectUpgraded();
  });

  /** A project with a cron job that is due in this minute, of which enough is left for two daemons to start. */
  async function withJobDueNow() {
    await waitFor(() => new Date().getUTCSeconds() < 50);
    const now = new Date();
    const cron = `"${now.getUTCMinutes()} ${now.getUTCHours()} * * *"`;
    return oldProject({ git, files: { ".decree/cron/job.md": message({ cron, routine: "note" }, "cron\n") } });
  }

  async function expectFiredOnce(project) {
    const daemon = project.start(["daemon", "--json"]);
    await waitFor(() => daemon.seen.stdout.includes('"idle"') && project.ran().length > 0, "the daemon to go idle");
    await project.exits(0, "send", "--routine", "note", "last");
    await waitFor(() => project.ran().includes("last") && project.inbox().length === 0);
    expect((await stop(daemon)).code).toBe(0);
    expect(project.ran()).toEqual(["cron", "last"]);
    expect((await project.json("cron", "list"))[0].last_run).not.toBeNull();
    project.expectUpgraded();
  }

  test("with a cron job that has fired does not fire it again", async () => {
    const project = await withJobDueNow();
    const old = project.startOld("daemon");
    await waitFor(() => project.ran().length > 0 && project.inbox().length === 0);
    await old.stop("SIGTERM");
    await expectFiredOnce(project);
  });

  test("with a cron job half fired runs it once", async () => {
    const project = await withJobDueNow();
    // With the inbox a dead link, 1.0 notes the firing and cannot deliver it, as if it had been killed in between.
    project.must("rm -rf .decree/inbox; ln -s nowhere .decree/inbox");
    const old = project.startOld("daemon");
    await old.sees("inbox");
    await old.stop("SIGKILL");
    project.must("rm .decree/inbox");
    expect([project.ran(), project.list(".decree/state/cron-staged").length]).toEqual([[], 1]);
    await expectFiredOnce(project);
  });

  test("with the day's budget spent starts nothing more that day", async () => {
    const project = oldProject({ git, configure: (config) => `${config}budget:\n  max_runs: 1\n` });
    for (const text of ["one", "two"]) await project.old(0, "send", "--routine", "note", text);
    const old = project.startOld("daemon");
    await old.sees("budget");
    await old.stop("SIGTERM");
    const daemon = project.start(["daemon"]);
    const { reason } = await waitFor(async () => (await project.json("status")).daemon?.resting, "the daemon to rest");
    await stop(daemon);
    expect(reason).toContain("budget");
    expect([project.ran(), project.inbox().length, project.dead()]).toEqual([["one"], 1, []]);
    project.expectUpgraded();
  });

  test("with its daemon still running starts no new runner", async () => {
    const project = oldProject({ git, migrations: thenLater("note"), files: board({}) });
    const old = project.startOld("daemon");
    await old.sees("polling");
    for (const args of [["process"], ["daemon"], ["agent", "dev", "--once"]]) {
      expect(await project.exits(1, ...args)).toContain("still running");
    }
    expect(await project.exits(0, "status")).toMatch(/still running in this project \(pid \d+\)/);
    await project.exits(0, "send", "--routine", "note", "sent");
    await waitFor(() => project.ran().length > 0 && project.inbox().length === 0);
    expect((await old.stop("SIGTERM")).code).toBe(0);
    await expectFinished(project, ["sent", "one", "later"]);
  });
});

/** An agent's turn that also changes a file, without which its task would not count as done. */
const withWork = (turn) => ({ ...turn, run: `echo "$task" >>work.txt\n${turn.run}` });

describe.skipIf(absent)("the git hooks that 1.0 wrote stay as they are, and yet", () => {
  const migrations = { "01-a.md": forRoutine("develop", "one") };

  test("a rollback keeps a file's inode and mode, and spares the only copy of an ignored one", async () => {
    const project = oldProject({
      migrations,
      files: { ".gitignore": ".env\n", ".env": "only copy\n", "app.txt": "committed\n" },
      turns: [fails({ run: "echo broken >>app.txt; [ ! -e .env ] || mv .env .env.local" })],
    });
    project.must("echo mine >>app.txt; chmod 640 app.txt");
    const { ino, mode } = fs.statSync(project.path("app.txt"));
    await project.exits(1, "process");
    expect([project.read("app.txt"), project.exists(".env.local")]).toEqual(["committed\nmine\n", true]);
    expect(fs.statSync(project.path("app.txt"))).toMatchObject({ ino, mode });
    expect(await project.flags()).toContain(".env.local");
    project.expectUpgraded();
  });

  test.each([
    ["afterEach", "git-stash-changes"],
    ["beforeEach", "git-baseline"],
  ])("a person's %s that starts %s still has failed work rolled back", async (hook, script) => {
    const project = oldProject({
      migrations,
      routines: { mine: `bash "$(dirname "$0")/${script}.sh"` },
      configure: (config) => config.replace(new RegExp(`${hook}: .*`), `${hook}: mine`),
      turns: [fails({ write: { "dead.txt": "x\n" } })],
    });
    await project.exits(1, "process");
    expect([project.exists("dead.txt"), project.stashes().length]).toEqual([false, 2]);
  });

  test.each([
    ["the checkout", ""],
    ["a config that now asks for worktrees", "workspace: worktree\n"],
  ])("a task whose code was written before the upgrade is finished with it, in %s", async (_, more) => {
    const project = oldProject({
      files: board({ 1: {} }),
      turns: [{ write: { "early.txt": "x\n" }, limit: FAR }, FINISH],
    });
    const old = project.startOld("agent", "dev", "--once");
    await old.sees("Waiting until");
    await old.stop("SIGTERM");
    project.write(".decree/config.yml", project.read(".decree/config.yml") + more);
    await project.endWait();
    await project.exits(0, "agent", "dev", "--once");
    expect(project.record("task-1-0")).toMatchObject({ outcome: "done", attempts: 1 });
    expect([project.record("task-1-0").workspace, project.exists("early.txt")]).toEqual([undefined, true]);
  });

  test("a run that waited across the upgrade and then fails spares what the person did meanwhile", async () => {
    const project = oldProject({
      migrations,
      files: { "app.txt": "committed\n" },
      turns: [{ write: { "early.txt": "x\n" }, limit: FAR }, fails({ write: { "late.txt": "x\n" } })],
    });
    await project.old(4, "process", "--max-time", "10m");
    project.must("echo mine >>app.txt; echo mine >mine.txt");
    await project.endWait();
    await project.exits(1, "process");
    expect([project.read("app.txt"), project.read("mine.txt")]).toEqual(["committed\nmine\n", "mine\n"]);
    expect(project.exists("late.txt")).toBe(false);
    project.expectUpgraded();
  });
});
