import { describe, expect, test } from "bun:test";
import { FINISH, makeBoardProject, setField } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message, waitFor } from "../support/project.ts";

const AI = "ai: {tool: claude}\n";
const LOGGED_OUT = { error: "Not logged in · Please run /login" };
const CLEAN = "git clean -fdxq";
const one = { "01-a.md": "one\n" };

const commitAll = (project) =>
  project.sh(`printf 'inbox/\\noutbox/\\nruns/\\n' >.decree/.gitignore
    git init -q -b main && git add -A && git commit -qm start`);

/** Runs a daemon up to its first wait that is not for the lock, and returns that wait. */
async function daemonUntilItWaits(project) {
  const daemon = project.start(["daemon", "--json"]);
  const line = await waitFor(() => /^.*"wait_started".*"kind":"(?!lock).*\n/m.exec(daemon.seen.stdout)?.[0]);
  daemon.kill("SIGTERM");
  await daemon.done;
  return JSON.parse(line);
}

describe("a day's budget", () => {
  const dies = 'decree ai work; [ "$DECREE_ATTEMPT" != 2 ] || kill -9 $PPID; [ "$DECREE_ATTEMPT" = 3 ]';

  test.each([
    ["the daemon", 0.75, "budget", 2],
    ["process", 0.75, "budget", 2],
    ["process", 1.25, "budget", 3],
    ["the daemon", 1.25, "idle", 3],
  ])("counts a killed attempt's cost once, when %s recovers it (limit $%d)", async (who, limit, kind, calls) => {
    const project = makeProject({
      config: `${AI}budget: {max_cost: ${limit}}`,
      routines: { develop: dies },
    });
    const fake = fakeAi(project, [{ cost: 0.5 }]);
    await project.run("send", "one");
    expect((await project.run("daemon")).code).toBe(137);
    if (who === "process") {
      await project.run("process");
      await project.run("send", "two");
    }
    expect([(await daemonUntilItWaits(project)).kind, fake.calls().length]).toEqual([kind, calls]);
  });

  test("counts a killed attempt's time", async () => {
    const develop = '[ "$DECREE_ATTEMPT" = 1 ] || exit 0; sleep 1.1; echo working; sleep 0.2; kill -9 $PPID';
    const project = makeProject({ config: "budget: {max_time: 1s}", routines: { develop } });
    await project.run("send", "one");
    expect((await project.run("daemon")).code).toBe(137);
    expect((await daemonUntilItWaits(project)).kind).toBe("budget");
  });

  test("is not used up by a run that was put back, as when the AI is logged out", async () => {
    const project = makeProject({ config: `${AI}budget: {max_runs: 1}`, routines: { develop: "decree ai work" } });
    fakeAi(project, [LOGGED_OUT, {}]);
    await project.run("send", "one");
    expect((await daemonUntilItWaits(project)).kind).toBe("backoff");
    expect((await daemonUntilItWaits(project)).kind).toBe("idle");
    expect(project.record("").outcome).toBe("done");
  });

  test("holds when every run deletes ignored files", async () => {
    const develop = `echo x >>../ran; ${CLEAN}; [ "$seq" = 4 ] || decree send more`;
    const project = makeProject({ config: "budget: {max_runs: 2}", routines: { develop } });
    await commitAll(project);
    await project.run("send", "one");
    expect((await daemonUntilItWaits(project)).kind).toBe("budget");
    expect(project.lines("../ran")).toHaveLength(2);
  });
});

describe("a routine that deletes its run folder, with earlier AI calls in it", () => {
  async function setUp(turns) {
    const develop = `${CLEAN}; decree ai work || true; [ "$DECREE_ATTEMPT" = 2 ]`;
    const project = makeProject({ config: AI, routines: { develop }, migrations: { ...one, "02-b.md": "two\n" } });
    fakeAi(project, turns);
    await commitAll(project);
    return project;
  }

  test("has every call counted, in the budget and the record", async () => {
    const project = await setUp([{ cost: 0.5 }]);
    expect((await project.run("process", "--max-cost", "1")).code).toBe(4);
    expect(project.ledger()).toEqual(["01-a.md"]);
    expect(project.record("01-a-0").ai).toMatchObject({ calls: 2, cost_usd: 1 });
  });

  test("is not done if its tool was logged out", async () => {
    const project = await setUp([{}, LOGGED_OUT]);
    expect([(await project.run("process")).code, project.ledger()]).toEqual([4, []]);
  });
});

test.each([
  ["the routine gives every file a new time", "find .decree/runs -exec touch {} +", undefined],
  ["the AI deletes ignored files", "", CLEAN],
])("each call counts once if %s", async (_, before, run) => {
  const develop = `${before}\ndecree ai work; [ "$DECREE_ATTEMPT" = 3 ]`;
  const project = makeProject({ config: AI, routines: { develop }, migrations: one });
  fakeAi(project, [{ run, cost: 1 }]);
  await commitAll(project);
  await project.run("process");
  expect(project.record("01-a-0").ai).toMatchObject({ calls: 3, cost_usd: 3 });
});

describe("decree ai outside the routine", () => {
  const withHook = (hook) => ({
    config: `${AI}hooks: {${hook}: ask}`,
    routines: { develop: "", ask: "decree ai ask" },
  });

  test.each([
    ["beforeEach", withHook("beforeEach")],
    [
      "a check that hides its exit code",
      { config: `${AI}check: "! decree ai review | grep BUG"`, routines: { develop: "" } },
    ],
  ])("a logout in %s exits 4, with the work neither done nor dead", async (_, spec) => {
    const project = makeProject({ ...spec, migrations: one });
    fakeAi(project, [LOGGED_OUT]);
    expect([(await project.run("process")).code, project.ledger(), project.dead()]).toEqual([4, [], []]);
  });

  test("onDeadLetter's call does not make the summary count the run's cost twice", async () => {
    const project = makeProject({ ...withHook("onDeadLetter"), migrations: one });
    project.write(".decree/routines/develop.sh", "decree ai work; exit 1");
    fakeAi(project, [{ cost: 1 }]);
    expect((await project.run("process")).stdout).toContain("Total cost: $3.00");
  });

  test("beforeEach's call is not told to an agent as earlier work, but its own cut-off call is", async () => {
    const project = makeBoardProject({ 1: {} }, withHook("beforeEach"));
    const fake = fakeAi(project, [{}, LOGGED_OUT, {}, FINISH]);
    expect((await project.run("agent", "dev", "--once")).code).toBe(4);
    expect((await project.run("agent", "dev", "--once")).code).toBe(0);
    expect(fake.calls().map(({ prompt }) => prompt.includes("# Earlier work"))).toEqual([false, false, false, true]);
  });

  test("a hook's limit wait is shown", async () => {
    const project = makeProject({ ...withHook("afterEach"), migrations: one });
    fakeAi(project, [{ limit: 2 }, {}]);
    const run = await project.run("process");
    expect(run).toMatchObject({ code: 0, stderr: expect.stringContaining("Usage limit reached. Waiting until") });
  });
});

describe("follow-ups", () => {
  test("beforeEach's is kept when a direct call's limit starts the routine again, and the routine's is not doubled", async () => {
    const project = makeProject({
      config: "hooks: {beforeEach: before}",
      routines: {
        before: '[ "$seq" != 0 ] || decree send --routine note hook',
        develop: `decree send --routine note routine
          [ ! -e limited ] || exit 0
          touch limited; reset=$(($(date +%s) + 2)); echo "Claude AI usage limit reached|$((reset + (reset % 60 == 0)))"; exit 1`,
        note: 'tail -n 1 "$message_file" >>notes',
      },
      migrations: { "1.md": message({ routine: "develop" }) },
    });
    expect([(await project.run("process")).code, project.lines("notes")]).toEqual([0, ["hook", "routine"]]);
  });

  test("a killed attempt's are set aside in its own folder, whatever runs next", async () => {
    const project = makeProject({
      routines: { develop: '[ -z "${DECREE_MIGRATION:-}" ] || { decree send more; kill -9 $PPID; }' },
      migrations: one,
    });
    await project.run("process");
    await project.run("send", "other");
    await daemonUntilItWaits(project);
    expect(project.list(`${project.runDir("01-a-0")}/outbox-unsent`)).toHaveLength(1);
  });

  test("an agent takes up its own unfinished chain before the next task, and nothing else in the inbox", async () => {
    const note = 'tail -n 1 "$message_file" >>"$HOME/worked"';
    const project = makeBoardProject({ 1: {}, 2: {} }, { routines: { note } });
    const sends = "decree send --routine note first; decree send --routine note second";
    fakeAi(project, [{ run: `${FINISH.run}\n${sends}` }, FINISH], "pi");
    await project.run("send", "--routine", "note", "unrelated");
    expect((await project.run("agent", "dev", "--once", "--max-runs", "1")).code).toBe(4);
    expect((await project.run("agent", "dev", "--once")).code).toBe(0);
    expect(project.lines("../home/worked")).toEqual(["TASK-1", "first", "second", "TASK-2"]);
    expect(project.inbox()).toHaveLength(1);
  });
});

test("hand-overs are counted even if each run deletes ignored files", async () => {
  const project = makeBoardProject({ 1: {} });
  await commitAll(project);
  await Bun.write(project.state("agents/task-1.passes"), "9\n");
  fakeAi(project, [{ run: `${CLEAN}\n${setField("assignee", "['@other']")}` }], "pi");
  expect((await project.run("agent", "dev", "--once")).code).toBe(0);
  expect((await project.run("agent", "other", "--once")).output).toContain("around 10 times");
});

test("a branch that a person switches to during a limit wait keeps its own ledger", async () => {
  const project = makeProject({
    config: AI,
    routines: { develop: "git add -A; git commit -qm work --allow-empty; decree ai work" },
    migrations: { ...one, "02-b.md": "two\n" },
  });
  fakeAi(project, [{}, { limit: 2 }]);
  await commitAll(project);
  await project.sh("git switch -qc feature");
  const running = project.start(["process"]);
  await waitFor(() => running.seen.stderr.includes("Waiting until"));
  await project.sh("git switch -q main");
  expect([(await running.done).code, project.ledger()]).toEqual([4, []]);
  expect([(await project.sh("git switch -q feature")).code, project.ledger()]).toEqual([0, ["01-a.md"]]);
});

test("a daemon that has waited for the lock runs with the config as it is by then", async () => {
  const project = makeProject({
    routines: { develop: "touch ready; until [ -e go ]; do sleep 0.02; done" },
    migrations: one,
  });
  const holder = project.start(["process"]);
  await waitFor(() => project.exists("ready"));
  const daemon = project.start(["daemon"]);
  await waitFor(() => daemon.seen.stderr.includes("holds the lock"));
  project.write(".decree/config.yml", "check: touch checked\n");
  await project.run("send", "one");
  project.write("go", "");
  await holder.done;
  await waitFor(() => project.inbox().length === 0);
  expect(project.exists("checked")).toBe(true);
});
