import { describe, expect, test } from "bun:test";
import { setField, taskPath, tasksGiven } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { message, waitFor } from "../support/project.ts";
import { DONE, FINISH, FIRST, HOLD, makeTeamRepo, meet, succeeds, TAKEN, WRITE } from "../support/team.ts";

describe("a task that a person takes away", () => {
  const WAYS = [
    ["deleted", `rm "${taskPath(1)}"`],
    ["unassigned", `task=TASK-1; ${setField("assignee", "[]")}`],
  ];
  const expectCancelled = async (project, output) => {
    expect(output).toContain("TASK-1 has been taken off the board, or from its agent");
    expect([project.record("-0").outcome, project.dead(), project.inbox()]).toEqual(["cancelled", [], []]);
    expect([project.landed(), project.ai.calls().length]).toEqual([[], 1]);
    await succeeds(project.run("status", "--check"));
  };

  describe.each(["worktree", "checkout"])("while its run in the %s is cut off", (workspace) => {
    test.each(WAYS.flatMap((way) => ["SIGINT", "SIGKILL"].map((signal) => [way[0], signal, way[1]])))(
      "is cancelled if it was %s after a %s",
      async (_, signal, takeAway) => {
        const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${HOLD}`, { agent: message({ workspace }) });
        const agent = project.start(["agent", "dev", "--once"]);
        await waitFor(() => project.inHome("at-TASK-1"));
        agent.kill(signal);
        await agent.done;
        await project.sh(takeAway);
        await expectCancelled(project, (await succeeds(project.drain())).output);
      },
    );
  });

  test.each(WAYS)("is cancelled if it was %s while it ran in a worktree, and its work is kept", async (_, takeAway) => {
    const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; (cd "$DECREE_CHECKOUT"; ${takeAway}); ${FINISH}`);
    await expectCancelled(project, (await succeeds(project.drain())).output);
    expect((await project.run("log", "TASK-1", "--diff")).stdout).toContain("+TASK-1");
  });

  describe.each(["worktree", "checkout"])("while its run in the %s waits for a usage limit", (workspace) => {
    const drainAfter = async (change) => {
      const project = makeTeamRepo({ 1: TAKEN }, "", { agent: message({ workspace }) });
      project.ai = fakeAi(project, [{ write: { "a.txt": "a" }, limit: 3600 }, { run: FINISH }]);
      const agent = project.start(["agent", "dev", "--drain"]);
      await project.waiting();
      await project.sh(change);
      await succeeds(project.run("retry", "TASK-1"));
      return { project, output: (await succeeds(agent.done)).output };
    };

    test.each(WAYS)("is cancelled if it was %s", async (_, takeAway) => {
      const { project, output } = await drainAfter(takeAway);
      await expectCancelled(project, output);
    });

    test("is not resumed if it was reassigned", async () => {
      const { project } = await drainAfter(`task=TASK-1; ${setField("assignee", "human")}`);
      expect([project.landed(), project.dead(), project.ai.calls().length]).toEqual([[], [], 1]);
    });

    test("goes on in its session if it was only saved again", async () => {
      const { project } = await drainAfter(`touch "${taskPath(1)}"`);
      expect(project.ai.calls().map(({ args }) => args.includes("session-1"))).toEqual([false, true]);
      expect([project.record("-0").attempts, project.read("a.txt")]).toEqual([1, "a"]);
    });
  });

  test("is resumed after a usage limit though the checkout is on a branch that lacks it", async () => {
    const project = makeTeamRepo({ 1: TAKEN }, "");
    const ai = fakeAi(project, [{ write: { "a.txt": "a" }, limit: 3600 }, { run: FINISH }]);
    const agent = project.start(["agent", "dev", "--drain"]);
    await project.waiting();
    await project.sh(`git switch -c other; git rm "${taskPath(1)}"; git commit -m other; "$DECREE" retry TASK-1`);
    expect([(await agent.done).code, ai.calls().length]).toEqual([4, 2]);
    project.git("switch", "main");
    await succeeds(project.drain());
    expect([project.landed(), ai.calls().length]).toEqual([["TASK-1"], 2]);
  });

  test("is not withdrawn because another branch gives it to someone else", async () => {
    const project = makeTeamRepo({ 1: TAKEN }, `if ${FIRST}; then ${WRITE}; ${HOLD}; fi; ${FINISH}`);
    const agent = project.start(["agent", "dev", "--once"]);
    await waitFor(() => project.inHome("at-TASK-1"));
    agent.kill("SIGINT");
    await agent.done;
    await project.sh(`git switch -c other; task=TASK-1; ${setField("assignee", "human")}; git commit -am other`);
    expect((await project.drain()).output).toContain("the git branch changed from main to other");
    project.git("switch", "main");
    await succeeds(project.drain());
    expect([project.landed(), project.exists("TASK-1.txt")]).toEqual([["TASK-1"], true]);
  });

  test("is worked afresh if it comes back", async () => {
    const run = `${WRITE}; if ${FIRST}; then mv "$DECREE_CHECKOUT/${taskPath(1)}" "$HOME/away"; fi; ${FINISH}`;
    const project = makeTeamRepo({ 1: TAKEN }, run);
    await succeeds(project.drain());
    await project.sh(`mv "$HOME/away" "${taskPath(1)}"`);
    await succeeds(project.drain());
    expect(project.landed()).toEqual(["TASK-1"]);
  });
});

test("an agent takes its workspace from a shared develop routine, as it does its check", async () => {
  const config = "shared_routines:\n  develop:\n    workspace: checkout\n";
  const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${FINISH}`, { config });
  await succeeds(project.drain());
  expect([project.exists("TASK-1.txt"), project.landed()]).toEqual([true, []]);
});

describe("boards as people keep them", () => {
  test("one that git ignores is copied and written back, and never committed", async () => {
    const run = `[ $task = TASK-2 ] || ${WRITE}; ${FINISH}\necho A note >>"$file"
mkdir -p backlog/completed; [ $task = TASK-1 ] || mv "$file" backlog/completed/; ${meet(2)}`;
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, run, { files: { ".gitignore": "backlog/\n" } });
    await succeeds(project.drain("--jobs", "2"));
    for (const path of [taskPath(1), taskPath(2, "completed")]) expect(project.read(path)).toContain("status: Done");
    expect([project.exists(taskPath(2)), project.landed(), project.dirty()]).toEqual([false, ["TASK-1"], []]);
    expect(project.git("ls-files", "backlog")).toEqual([]);
  });

  test("with autoCommit, the AI's commits are folded in, and the board's own cause no second check", async () => {
    const run = `[ $task = TASK-2 ] || { ${WRITE}; ${DONE}; (cd "$DECREE_CHECKOUT"; backlog task edit 2 -l new >/dev/null); }`;
    const spec = { board: "auto_commit: true\n", config: 'check: echo >>"$HOME/checks"\n' };
    const project = makeTeamRepo({ 1: {}, 2: { assignee: "[]" } }, run, spec);
    await succeeds(project.drain());
    expect([project.git("log", "--format=%s").length, project.landed()]).toEqual([4, ["TASK-1"]]);
    expect(project.git("status", "--porcelain", "backlog/tasks")).toEqual([]);
    expect(project.read("../home/checks")).toBe("\n\n");
  });

  test("one that is not copied does not stay Done when a kill ends the last attempt", async () => {
    const run = `${WRITE}; (cd "$DECREE_CHECKOUT"; ${FINISH}); ${HOLD}`;
    const project = makeTeamRepo({ 1: TAKEN }, run, { uncommitted: "backlog", agent: message({ max_attempts: 1 }) });
    project.git("init", "-q", "backlog");
    const agent = project.start(["agent", "dev", "--once"]);
    await waitFor(() => project.inHome("at-TASK-1"));
    agent.kill("SIGKILL");
    await agent.done;
    expect((await project.drain()).code).toBe(1);
    expect([project.read(taskPath(1)), project.landed()]).toEqual([
      expect.stringMatching(/status: In Progress.*gave up/s),
      [],
    ]);
  });

  test("a secret in a task does not reach the prompt", async () => {
    const env = { SHOP_API_KEY: "sk-123456789" };
    const project = makeTeamRepo({ 1: { ...TAKEN, body: "It failed with sk-123456789." } }, `${WRITE}; ${FINISH}`, {
      env,
    });
    await succeeds(project.drain());
    expect(project.ai.calls()[0].prompt).toContain("It failed with [masked SHOP_API_KEY].");
  });

  test("BACKLOG_CWD leads the AI to its copy", async () => {
    const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${DONE}; cp "$DECREE_CHECKOUT/${taskPath(1)}" seen`);
    await succeeds(project.start(["agent", "dev", "--once"], { env: { BACKLOG_CWD: project.dir } }).done);
    expect(project.read("seen")).toContain("In Progress");
  });

  test("agents in two linked worktrees that share a board work a task once", async () => {
    const project = makeTeamRepo({ 1: {} }, `${WRITE}; ${HOLD}; ${DONE}`, {
      agent: message({ workspace: "checkout" }),
    });
    project.git("worktree", "add", "-qb", "other", "../other");
    const start = (cwd) => project.start(["agent", "dev", "--once"], { cwd, env: { BACKLOG_CWD: project.dir } }).done;
    const first = start("../other");
    await waitFor(() => project.inHome("at-TASK-1"));
    expect((await start(".")).stdout).toMatch(/TASK-1: claimed by dev in .*other/);
    project.touch("go");
    await succeeds(first);
    expect(tasksGiven(project.ai)).toEqual(["TASK-1"]);
  });

  test("an idle agent holds still on an old commit", async () => {
    const project = makeTeamRepo({ 1: {} }, "", { agent: message({ workspace: "checkout" }) });
    await project.sh(`task=TASK-1; ${FINISH}; git commit -qam done`);
    const agent = project.start(["agent", "dev"]);
    await waitFor(() => agent.seen.stdout.includes("Watching"));
    project.git("checkout", "-q", "HEAD~1");
    await waitFor(() => agent.seen.stderr.includes("no task is started, since the checkout is on a detached HEAD"));
    agent.kill("SIGTERM");
    await agent.done;
    expect(project.runs()).toEqual([]);
  });

  test("an AI that takes the board's changes to another branch is called once for each task", async () => {
    const run = `git checkout -qb "$task"; ${FINISH}; git commit -qam work; git checkout -q main`;
    const project = makeTeamRepo({ 1: {}, 2: {} }, run, { agent: message({ workspace: "checkout", max_retries: 1 }) });
    expect((await project.drain()).code).toBe(1);
    await project.drain();
    expect(tasksGiven(project.ai)).toEqual(["TASK-1", "TASK-2"]);
  });
});

describe("what workers share", () => {
  test("pause holds every worker, and cancel ends one run alone", async () => {
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN, 3: TAKEN }, `${WRITE}; ${HOLD}; ${FINISH}`);
    const team = project.start(["agent", "dev", "--jobs", "2", "--drain"]);
    await waitFor(() => project.inHome("at-TASK-1") && project.inHome("at-TASK-2"));
    await succeeds(project.run("pause"));
    await succeeds(project.run("cancel", "TASK-1"));
    project.touch("go");
    await waitFor(async () => (await project.json("status")).workers.every(({ waiting }) => waiting?.kind === "hold"));
    expect(project.landed()).toEqual(["TASK-2"]);
    await succeeds(project.run("resume"));
    await succeeds(team.done);
    expect(project.landed()).toEqual(["TASK-2", "TASK-3"]);
  });

  test("a usage limit that one worker meets holds the others", async () => {
    const project = makeTeamRepo({ 1: TAKEN, 2: { ...TAKEN, assignee: "[]" } }, "", { turn: { limit: 3600 } });
    const team = project.start(["agent", "dev", "--jobs", "3"]);
    const limited = async () =>
      (await project.json("status")).workers.filter(({ waiting }) => waiting?.kind === "limit");
    await waitFor(async () => (await limited()).length === 1);
    await project.sh(`task=TASK-2; ${setField("assignee", "dev")}`);
    await waitFor(async () => (await limited()).length === 2);
    expect(project.ai.calls()).toHaveLength(1);
    team.kill("SIGTERM");
    expect((await succeeds(team.done)).stderr).toContain("2 interrupted");
  });

  test("agents in the checkout take turns, so two that are busy do not starve a third", async () => {
    const names = ["dev", "ops", "qa"];
    const tasks = Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((n) => [n, { assignee: names[n % 3] }]));
    const files = Object.fromEntries(names.map((name) => [`agents/${name}.md`, message({ workspace: "checkout" })]));
    const project = makeTeamRepo(tasks, `${WRITE}; ${FINISH}`, { files });
    await succeeds(project.run("agent", "--all", "--drain"));
    expect(project.ai.calls().map(({ env }) => env.DECREE_TRIGGER.slice(6))).toEqual([...names, ...names, ...names]);
  });

  test("a paused landing holds up no other task, and lands later without the AI", async () => {
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, `${WRITE}; ${FINISH}`);
    project.write("TASK-1.txt", "mine\n");
    expect((await project.drain()).code).toBe(4);
    expect([project.landed(), project.read("TASK-1.txt")]).toEqual([["TASK-2"], "mine\n"]);
    await project.sh("rm TASK-1.txt");
    await succeeds(project.drain());
    expect([project.landed(), tasksGiven(project.ai)]).toEqual([
      ["TASK-2", "TASK-1"],
      ["TASK-1", "TASK-2"],
    ]);
  });
});
