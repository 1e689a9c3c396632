import { describe, expect, test } from "bun:test";
import { setField, taskPath } from "../support/board.ts";
import { message, startInTerminal, waitFor } from "../support/project.ts";
import { DONE, FINISH, FIRST, HOLD, makeTeamRepo, meet, succeeds, TAKEN, WRITE } from "../support/team.ts";

describe("a task in a worktree", () => {
  test("shows In Progress until its code and its file land as one commit, and the AI has no git rights", async () => {
    const run = `cp "$DECREE_CHECKOUT/${taskPath(1)}" "$HOME/taken"; test -f "${taskPath(2)}" || exit 1
${WRITE}; ${DONE}; ${HOLD}`;
    const project = makeTeamRepo({ 1: {}, 2: { assignee: "[]" } }, run, {
      uncommitted: "backlog/tasks",
      agent: "",
      turn: { text: "Added it.\nCOMMIT: Add a file" },
    });
    const agent = project.start(["agent", "dev", "--once"]);
    await waitFor(() => project.inHome("at-TASK-1"));
    expect(project.read(taskPath(1))).toContain("status: In Progress");
    expect(project.exists("TASK-1.txt")).toBe(false);
    project.touch("go");
    expect((await succeeds(agent.done)).output).not.toContain("uncommitted");
    expect(project.read(taskPath(1))).toContain("status: Done");
    expect(project.git("log", "--format=%s")).toEqual(["Add a file", "start"]);
    expect(project.git("show", "--format=", "--name-only")).toEqual(["TASK-1.txt", taskPath(1)]);
    expect(project.landed()).toEqual(["TASK-1"]);
    expect(project.dirty()).toEqual([`?? "${taskPath(2)}"`]);
    const [{ prompt, args }] = project.ai.calls();
    expect(`${prompt} ${args}`).not.toMatch(/git (add|commit)/);
  });

  test("a person's edit to it survives, and goes to the AI at no cost", async () => {
    const edit = `(cd "$DECREE_CHECKOUT"; backlog task edit 1 --description "Also in French" >/dev/null)`;
    const run = `${WRITE}; if ${FIRST}; then ${edit}; fi; backlog task edit 1 -s Done --notes "My notes" >/dev/null`;
    const project = makeTeamRepo({ 1: TAKEN }, run, { agent: message({ max_retries: 1 }) });
    await succeeds(project.drain());
    const [, { prompt }] = project.ai.calls();
    for (const part of ["Also in French", "someone else has changed the same task", "+My notes"])
      expect(prompt).toContain(part);
    expect(project.read(taskPath(1))).toMatch(/status: Done.*Also in French/s);
    expect([project.landed(), project.dirty()]).toEqual([["TASK-1"], []]);
  });

  test.each([
    ["status", "Done"],
    ["assignee", "ann"],
  ])("its work does not land if a person sets its %s to %s meanwhile", async (field, value) => {
    const project = makeTeamRepo(
      { 1: TAKEN },
      `${WRITE}; (cd "$DECREE_CHECKOUT"; ${setField(field, value)}); ${FINISH}; echo Note >>"$file"`,
    );
    await succeeds(project.drain());
    expect([project.landed(), project.ai.calls().length, project.exists("TASK-1.txt")]).toEqual([[], 1, false]);
    expect(project.read(taskPath(1))).toContain(`${field}: ${value}`);
    const { text } = project.record("-0").flags.find(({ kind }) => kind === "withdrawn");
    expect(project.git("show", `${/commit (\w+)/.exec(text)[1]}:TASK-1.txt`)).toEqual(["TASK-1"]);
  });

  test("dead work never reaches the checkout, and its notes are in the comment", async () => {
    const run = `${WRITE}; backlog task edit 1 -s Done --notes "The API is missing" >/dev/null`;
    const project = makeTeamRepo({ 1: TAKEN }, run, {
      agent: message({ max_retries: 1, check: "test ! -f TASK-1.txt" }),
    });
    expect((await project.drain()).code).toBe(1);
    expect(project.read(taskPath(1))).toMatch(/status: In Progress.*gave up.*It had noted: The API is missing See/s);
    expect([project.landed(), project.exists("TASK-1.txt")]).toEqual([[], false]);
  });

  test.each([
    ["tracks", ""],
    ["ignores", "backlog/\n"],
  ])("the tasks that a dead run made on a board that git %s are named in the comment", async (_, ignored) => {
    const run = `backlog task create "Café API" >/dev/null; mkdir -p backlog/completed; mv "${taskPath(2)}" backlog/completed`;
    const project = makeTeamRepo({ 1: TAKEN, 2: { status: "Done" } }, run, {
      files: { ".gitignore": ignored },
      turn: { text: "The API is missing.\nVERDICT: BLOCKED" },
    });
    expect((await project.drain()).code).toBe(1);
    const [, names, id] = /not on the board: (.*?)\. `decree log (\S+) --diff`/.exec(project.read(taskPath(1))) ?? [];
    expect(names).toBe("task-3 - Café-API");
    expect((await project.run("log", id, "--diff")).stdout).toContain("+title: Café API");
  });

  test("a hand-over that fails the check lands only its board files", async () => {
    const run = `${WRITE}; ${setField("assignee", "human")}`;
    const project = makeTeamRepo({ 1: TAKEN }, run, { config: "check: test ! -f TASK-1.txt\n" });
    await succeeds(project.drain());
    expect(project.git("show", "--format=", "--name-only")).toEqual([taskPath(1)]);
    expect(project.record("-0").flags.map(({ kind }) => kind)).toContain("hand_over");
    expect((await project.json("status")).untaken_tasks).toMatchObject([{ id: "TASK-1", assignees: ["human"] }]);
  });

  test("the agent's file wins over the develop entry, and that over the top of the config", async () => {
    const config = "routines:\n  develop:\n    workspace: checkout\n";
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, `${WRITE}; ${FINISH}`, { config });
    await succeeds(project.run("agent", "dev", "--once"));
    project.write("agents/dev.md", message({ workspace: "Worktree" }));
    await succeeds(project.run("agent", "dev", "--once"));
    expect(project.landed()).toEqual(["TASK-2"]);
  });
});

describe("workers side by side", () => {
  test("two tasks that pass alone and fail together never leave the branch red", async () => {
    const run = `if ${FIRST}; then ${WRITE}; ${meet(2)}; else mv "$task.txt" "$task.mended"; fi; ${FINISH}`;
    const check = '"! { test -f TASK-1.txt && test -f TASK-2.txt; }"';
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, run, { agent: message({ check, max_retries: 1 }) });
    const { stdout } = await succeeds(project.drain("--jobs", "2"));
    expect(project.ai.calls()[2].prompt).toContain("on its new tip the check failed");
    expect(project.landed().sort()).toEqual(["TASK-1", "TASK-2"]);
    expect(project.list(".").filter((name) => name.endsWith(".txt"))).toHaveLength(1);
    for (const line of stdout.trim().split("\n")) expect(line).toMatch(/^\[dev [12]( TASK-[12])?\] \S/);
  });

  test("two that edit one line are resolved by the second's AI, and a dependant starts from both", async () => {
    const run = `if [ $task = TASK-3 ]; then cp line seen
elif ${FIRST}; then echo "$task" >line; ${meet(2)}
else grep -q '<<<<' line && echo both >line; fi; ${FINISH}`;
    const tasks = { 1: TAKEN, 2: TAKEN, 3: { ...TAKEN, dependencies: "[1, 2]" } };
    const project = makeTeamRepo(tasks, run, { agent: message({ jobs: 3 }), files: { line: "old\n" } });
    await succeeds(project.drain());
    expect(project.ai.calls()[2].prompt).toContain("conflict in line");
    expect([project.read("seen"), project.landed().at(-1), project.dirty()]).toEqual(["both\n", "TASK-3", []]);
  });

  test("two analysts never create the same id", async () => {
    // Both write TASK-3 by hand, as the CLI would if it could not see the other's worktree.
    const byHand = `sed "s/^id: .*/id: TASK-3/; s/^assignee: .*/assignee: []/" "${taskPath(1)}" >"backlog/tasks/task-3 - $task.md"`;
    const run = `if ${FIRST}; then ${byHand}; ${meet(2)}; else backlog task create "$task" >/dev/null; fi; ${FINISH}`;
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, run);
    await succeeds(project.drain("--jobs", "2"));
    expect(project.list("backlog/tasks").map((name) => name.split(" ")[0])).toEqual([
      "task-1",
      "task-2",
      "task-3",
      "task-4",
    ]);
    expect(project.dirty()).toEqual([]);
  });

  test("the next assignee is told that a hand-over's code has not landed, and is called once", async () => {
    const run = `if [ "$DECREE_TRIGGER" = agent:dev ]; then ${WRITE}; ${setField("assignee", "qa")}
else echo x >qa.txt; ${FINISH}; fi`;
    const files = { "agents/qa.md": "Review.\n" };
    const project = makeTeamRepo({ 1: TAKEN }, run, { files, config: "check: test ! -f TASK-1.txt\n" });
    await succeeds(project.run("agent", "--all", "--drain"));
    const prompts = project.ai.calls().map(({ prompt }) => prompt.includes("only the board has landed"));
    expect([prompts, project.git("status", "--porcelain", "backlog/tasks")]).toEqual([[false, true], []]);
  });

  test("--all --drain waits for what one agent hands to another", async () => {
    const run = `if [ "$DECREE_TRIGGER" = agent:dev ]; then ${WRITE}; ${setField("assignee", "qa")}; else test -f "$task.txt" && ${FINISH}
echo Checked >>"$file"; fi`;
    const project = makeTeamRepo({ 1: TAKEN }, run, { files: { "agents/qa.md": "Review.\n" } });
    const { stdout } = await succeeds(project.run("agent", "--all", "--drain", "--json"));
    const events = stdout.trim().split("\n").map(JSON.parse);
    expect(events.filter(({ type }) => type === "landed").map(({ worker }) => worker)).toEqual(["dev", "qa"]);
    expect(events.filter(({ type }) => type === "summary")).toMatchObject([
      { agent: "dev", done: 1 },
      { agent: "qa", done: 1 },
    ]);
  });

  test("each has a row in the view and in status; Ctrl-C leaves their runs for workers started by hand", async () => {
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN }, `echo more >>"$task.txt"; ${HOLD}; ${FINISH}`);
    const terminal = startInTerminal(project, ["agent", "dev", "--jobs", "3"]);
    await waitFor(() => project.inHome("at-TASK-1") && project.inHome("at-TASK-2"));
    await waitFor(() => /dev 1 +TASK-1 +attempt 1\/3 .*\s+dev 2 +TASK-2 .*\s+dev 3 +Idle/.test(terminal.text()));
    expect((await project.run("status")).stdout).toMatch(
      /worker 2: running, working on TASK-2, \d+s\n.*worker 3: running, idle/,
    );
    terminal.type("\x03");
    expect(await terminal.exited).toBe(0);
    expect(project.inbox()).toHaveLength(2);
    project.touch("go");
    await Promise.all([succeeds(project.drain()), succeeds(project.drain())]);
    expect(project.landed().sort()).toEqual(["TASK-1", "TASK-2"]);
    expect(project.read("TASK-1.txt")).toBe("more\nmore\n");
  });

  test("a team says that it is idle once its last run has ended", async () => {
    const project = makeTeamRepo({ 1: TAKEN }, `${WRITE}; ${FINISH}`);
    const team = project.start(["agent", "dev", "--jobs", "2"]);
    await waitFor(() => team.seen.stdout.includes("Watching the board"));
    expect(project.landed()).toEqual(["TASK-1"]);
  });

  test("a budget of runs counts those under way", async () => {
    const project = makeTeamRepo({ 1: TAKEN, 2: TAKEN, 3: TAKEN }, `${WRITE}; ${FINISH}`);
    expect((await project.drain("--jobs", "3", "--max-runs", "2")).code).toBe(4);
    expect(project.landed()).toHaveLength(2);
  });

  test.each([
    [["dev", "--jobs", "0"], "invalid value '0' for --jobs"],
    [["dev", "--once", "--jobs", "2"], "--once runs one task"],
    [["dev", "--all"], "--all starts every agent"],
    [["--drain"], "--drain needs an agent's name"],
  ])("agent %j is refused", async (args, text) => {
    expect(await makeTeamRepo({}, "").run("agent", ...args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(text),
    });
  });
});
