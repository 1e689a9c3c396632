import { describe, expect, test } from "bun:test";
import { DAY, HOUR } from "../../src/os/time.ts";
import { projectAt } from "../../src/project/layout.ts";
import { loadSyncedConfig } from "../../src/project/routines/registry.ts";
import { createRunner } from "../../src/runner/runner.ts";
import { work } from "../../src/runner/work.ts";
import { daemonSource } from "../../src/sources/daemon.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";

const LOGGED_OUT = { error: "Not logged in · Please run /login" };
const trace = (word) => `echo ${word} >>"$HOME/trace"`;
const routines = {
  develop: `${trace("before")}; decree ai work; ${trace("after")}`,
  backup: trace("backup"),
  slow: `${trace("slow")}; until [ -e "$HOME/go" ]; do sleep 0.05; done; ${trace("slow-end")}`,
};

async function setUp(turns, { place = "checkout", ...spec } = {}) {
  const workspace = place === "worktree" ? "routines: {develop: {workspace: worktree}}" : "";
  const project = makeProject({ config: `ai: {tool: claude}\n${workspace}`, routines, ...spec });
  if (place !== "no git") {
    await project.sh(`printf 'inbox/\\noutbox/\\nruns/\\n' >.decree/.gitignore; echo '*.log' >.gitignore
      echo old >old.txt; git init -q -b main && git add -A && git commit -qm start`);
  }
  const seen = () => project.lines("../home/trace");
  const send = (routine) => project.run("send", "--routine", routine, "Do it.");
  return { project, fake: fakeAi(project, turns), seen, send };
}

describe("a wait holds up only its own work", () => {
  test.each(["checkout", "worktree", "no git"])("the daemon goes on, and nothing runs twice (%s)", async (place) => {
    const { project, fake, seen, send } = await setUp([{ limit: 1 }, { write: { "a.txt": "a" } }], { place });
    await send("develop");
    await send("slow");
    const daemon = project.start(["daemon"]);
    await waitFor(() => seen().includes("slow"));
    // The limit is over, but the other run has the turn.
    await Bun.sleep(3500);
    expect(fake.calls()).toHaveLength(1);
    project.write("../home/go", "");
    await waitFor(() => project.inbox().length === 0);
    expect([seen(), fake.calls()[1].args.includes("session-1")]).toEqual([
      ["before", "slow", "slow-end", "after"],
      true,
    ]);
    expect(project.read("a.txt")).toBe("a");
    daemon.kill("SIGTERM");
    expect((await daemon.done).code).toBe(0);
  });

  test("messages of the routine that waits keep their places, and a restart resumes it", async () => {
    const { project, fake, seen, send } = await setUp([{ limit: 9000 }, {}]);
    for (const routine of ["develop", "develop", "develop", "backup"]) await send(routine);
    for (const backups of [1, 2]) {
      const daemon = project.start(["daemon"]);
      await waitFor(() => project.inbox().length === 3 && seen().length > backups);
      daemon.kill(backups === 1 ? "SIGKILL" : "SIGTERM");
      await daemon.done;
      if (backups === 1) await send("backup");
    }
    expect([seen(), fake.calls().length]).toEqual([["before", "backup", "backup"], 1]);
    await project.endWait();
    expect((await project.run("process")).code).toBe(0);
    expect([fake.calls().length, fake.calls()[1].args.includes("session-1")]).toEqual([4, true]);
  });

  test("a daemon goes on beside a `process` that waits", async () => {
    const { project, seen, send } = await setUp([{ limit: 9000, run: "echo x >ignored.log" }], {
      migrations: { "01-a.md": message({ routine: "develop" }) },
    });
    project.start(["process"]);
    await project.waiting();
    await send("backup");
    project.start(["daemon"]);
    await waitFor(() => seen().includes("backup"));
    expect(project.ledger()).toEqual([]);
  });

  test.each([
    ["checkout", "echo new >new.txt", { limit: 9000 }],
    ["checkout", "rm old.txt", { limit: 9000 }],
    ["no git", "mkdir -p a && echo new >a/new.txt", { limit: 9000 }],
    ["checkout", "echo new >new.txt", LOGGED_OUT],
  ])("a run that has changed files keeps the tree (%s: %s)", async (place, run, turn) => {
    const { project, seen, send } = await setUp([{ ...turn, run }], { place });
    await send("develop");
    await send("backup");
    const daemon = project.start(["daemon", "--json"]);
    await waitFor(() => /"kind":"(limit|backoff)"/.test(daemon.seen.stdout));
    await Bun.sleep(700);
    expect(seen()).toEqual(["before"]);
  });

  test("a logout leaves shell messages running, and an edit to the config tries again", async () => {
    const { project, fake, seen, send } = await setUp([LOGGED_OUT, {}]);
    for (const routine of ["develop", "develop", "backup"]) await send(routine);
    project.start(["daemon"]);
    await waitFor(() => seen().includes("backup"));
    expect([fake.calls().length, project.dead()]).toEqual([1, []]);
    project.write(".decree/config.yml", "ai: {tool: claude, model: other}\n");
    await waitFor(() => project.inbox().length === 0);
    expect([fake.calls().length, project.dead()]).toEqual([3, []]);
  });

  test("a daemon that reaches its limit leaves the run that waits for the next start", async () => {
    const { project, send } = await setUp([{ limit: 9000 }]);
    await send("develop");
    await send("backup");
    await project.run("daemon", "--max-runs", "1");
    expect([project.inbox().length, (await project.waiting()).kind, project.dead()]).toEqual([1, "limit", []]);
  });

  test("an AI that is out for five days costs the daemon none of its hourly shell jobs", async () => {
    const start = Math.ceil(Date.now() / HOUR) * HOUR + HOUR / 2;
    const out = `echo "Claude AI usage limit reached|${(start + 5 * DAY) / 1000}"; exit 1`;
    const project = makeProject({
      routines: { ask: `[ -e .decree/reset ] || claude -p work`, backup: "echo x >>.decree/backups" },
      programs: { claude: out },
      inbox: { "ask.md": message({ routine: "ask" }) },
      files: { ".decree/cron/backup.md": message({ cron: '"0 * * * *"', routine: "backup", timezone: "UTC" }) },
    });
    let [now, tick] = [start, Promise.withResolvers()];
    const clock = { now: () => now, sleep: (_, signal) => (signal?.aborted ? undefined : tick.promise) };
    const ticking = setInterval(() => {
      tick.resolve();
      tick = Promise.withResolvers();
    }, 2);
    const [stop, events, layout] = [new AbortController(), [], projectAt(project.dir)];
    const runner = createRunner({
      ...{ project: layout, config: loadSyncedConfig(layout).config, clock, signal: stop.signal },
      ...{ command: "daemon", looping: true, emit: (event) => void events.push(event) },
    });
    runner.env = { ...runner.env, PATH: project.env.PATH };
    using source = daemonSource(runner, 2000);
    const working = work(runner, source).catch((error) => error.stop.kind);
    try {
      await waitFor(() => events.some(({ kind }) => kind === "limit"));
      for (let hours = 1; hours <= 120; hours++) {
        now = start + hours * HOUR - HOUR / 2;
        await waitFor(() => events.filter(({ type }) => type === "run_finished").length === hours);
      }
      expect([project.lines(".decree/backups").length, project.dead()]).toEqual([120, []]);
      project.write(".decree/reset", "");
      now += HOUR - 1;
      await waitFor(() => project.inbox().length === 0);
      expect(project.record("ask-0")).toMatchObject({ outcome: "done", attempts: 1 });
    } finally {
      stop.abort("SIGTERM");
      await working;
      clearInterval(ticking);
    }
  });
});
