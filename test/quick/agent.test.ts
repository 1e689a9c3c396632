import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { backlogBin, FINISH, makeBoardProject, setField, taskPath, tasksGiven, taskText } from "../support/board.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { message, startInTerminal, waitFor } from "../support/project.ts";

const once = (project, ...more) => project.run("agent", "dev", "--once", ...more);
const plan = (project, name = "dev") => project.json("agent", name, "--dry-run");
const events = (stdout) => stdout.trim().split("\n").map(JSON.parse);
const WAIT = 'touch "$HOME/started"; until [ -e "$HOME/go" ]; do sleep 0.05; done';
const started = (project) => waitFor(() => fs.existsSync(`${project.home}/started`));
const go = (project) => fs.writeFileSync(`${project.home}/go`, "");

describe("one run", () => {
  test("the AI gets its identity, the chosen task as text and its prompt, but no front matter", async () => {
    const body = "Keep {prompt} and $(touch pwned) and $& as they are.";
    const agent = message({ model: "big-1", secret_key: "hidden" }, "Be careful with {id}.\n");
    const project = makeBoardProject({ 1: {}, 2: { priority: "high", body } }, { agent });
    const ai = fakeAi(project, [{ ...FINISH, cost: 0.25 }], "pi");
    const { code, stderr } = await once(project);
    expect(code).toBe(0);
    expect(tasksGiven(ai)).toEqual(["TASK-2"]);
    const [{ prompt, args }] = ai.calls();
    for (const part of ['agent "dev"', "@dev", body, "Nobody is there"]) expect(prompt).toContain(part);
    expect(prompt).toEndWith("Be careful with {id}.\n");
    expect(prompt).not.toContain("hidden");
    expect(args.join(" ")).toMatch(/--mode json.*--model[ =]big-1|--model[ =]big-1.*--mode json/);
    expect(project.record("task-2-0")).toMatchObject({ trigger: "agent:dev", task: "TASK-2", outcome: "done" });
    expect(stderr).toContain("1 done, 0 failed, 0 interrupted, 1 left open");
    expect(stderr).toContain("Total cost: $0.25");
    expect(project.inbox()).toEqual([]);
    expect((await project.run("log", "TASK-2")).stdout).toContain("Done.");
  });

  test("with nothing ready it exits 0 and says why", async () => {
    const project = makeBoardProject({ 1: { dependencies: "[TASK-9]" } });
    const { code, stdout } = await once(project);
    expect(code).toBe(0);
    expect(stdout).toBe(
      "Passing over TASK-1: blocked by TASK-9 (dangling: no such task)\nNo task is ready for @dev.\n",
    );
    expect(project.runs()).toEqual([]);
  });

  test("a failed check reopens the task, and the next attempt is told what went wrong", async () => {
    const agent = message({ check: "test -f out || { echo no output yet; false; }" });
    const project = makeBoardProject({ 1: {} }, { agent });
    const ai = fakeAi(project, [FINISH, { ...FINISH, write: { out: "" } }], "pi");
    expect((await once(project)).code).toBe(0);
    const { prompt } = ai.calls()[1];
    for (const part of ["status: In Progress", "Attempt 1 failed: the check failed", "\nno output yet\n"])
      expect(prompt).toContain(part);
  });

  test("a failed check takes back a task that was handed on", async () => {
    const project = makeBoardProject({ 1: {} }, { agent: message({ check: "false", max_retries: 1 }) });
    fakeAi(project, [{ run: setField("assignee", "qa") }], "pi");
    expect((await once(project)).code).toBe(1);
    expect(project.task(1)).toMatchObject({ assignees: ["@dev"], status: "To Do" });
  });

  test.each(["Done", "To Do"])("a failed check brings back a task that was put in completed/ as %s", async (status) => {
    const agent = message({ check: "false", max_retries: 2 });
    const project = makeBoardProject({ 1: {}, 2: { dependencies: "[1]" } }, { agent });
    const run = `${setField("status", status)}\nmkdir -p backlog/completed; mv backlog/tasks/task-1* backlog/completed/`;
    const ai = fakeAi(project, [{ run }], "pi");
    expect((await once(project)).code).toBe(1);
    expect(tasksGiven(ai)).toEqual(["TASK-1", "TASK-1"]);
    expect(project.list("backlog/completed")).toEqual([]);
    expect(project.task(1)).toMatchObject({
      status: status === "Done" ? "In Progress" : status,
      comments: [{ author: "@decree" }],
    });
    expect((await plan(project)).ready).toEqual([]);
  });

  test("reaching done_status and handing the task on are each a success, and completing it goes too far", async () => {
    const board = 'statuses: ["To Do", "Doing", "Review", "Shipped"]\n';
    const project = makeBoardProject(
      { 1: {}, 2: {}, 3: {} },
      { board, agent: message({ done_status: "review", max_retries: 1 }) },
    );
    const complete = "mkdir backlog/completed; mv backlog/tasks/task-3* backlog/completed/";
    const turns = [setField("status", "Review"), setField("assignee", "qa"), complete].map((run) => ({
      run,
      text: "NO CHANGE NEEDED: it holds.",
    }));
    const ai = fakeAi(project, turns, "pi");
    for (const code of [0, 0, 1]) expect((await once(project)).code).toBe(code);
    expect(tasksGiven(ai)).toEqual(["TASK-1", "TASK-2", "TASK-3"]);
    expect([project.record("-3-0").reason, project.list("backlog/completed")]).toEqual([
      expect.stringContaining("past Review"),
      [],
    ]);
  });

  test.each([
    ["archived", "rm backlog/tasks/*", "has left the board", 1],
    ["damaged", setField("title", "a: b"), "can no longer be read", 1],
    ["dropped", setField("assignee", "[]"), "has not reached Done", 2],
  ])("a task that the AI %s is not done", async (_, run, reason, calls) => {
    const project = makeBoardProject({ 1: {} }, { agent: message({ max_retries: 2 }) });
    const ai = fakeAi(project, [{ run }], "pi");
    expect((await once(project)).code).toBe(1);
    expect(project.record("-0").reason).toContain(reason);
    expect(ai.calls()).toHaveLength(calls);
  });

  test("an unassigned task of its types is assigned first, even while the CLI's lock is busy", async () => {
    const busy = `if mkdir "$HOME/once" 2>/dev/null; then echo "Task is being modified by another process" >&2; exit 1; fi`;
    const spec = { agent: message({ types: "[Bug]" }), programs: { backlog: `${busy}\nexec ${backlogBin} "$@"` } };
    const project = makeBoardProject({ 1: { assignee: "[]", type: "bug" } }, spec);
    const ai = fakeAi(project, [FINISH], "pi");
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()[0].prompt).toContain("assignee:\n  - '@dev'");
  });

  test("claude may run backlog, git add, git commit and the check, and gets none of pi's flags", async () => {
    const spec = { agent: message({ tool: "Claude", check: "true" }), env: { LETSDO_PI_FLAGS: "--thinking high" } };
    const project = makeBoardProject({ 1: {} }, spec);
    const ai = fakeAi(project, [FINISH]);
    expect((await once(project)).code).toBe(0);
    const args = ai.calls()[0].args.join(" ");
    for (const command of ["backlog", "git add", "git commit", "true"]) expect(args).toContain(`Bash(${command}`);
    expect(args).not.toContain("--thinking");
  });

  test("a missing AI stops with exit 4, and spends no attempt", async () => {
    const project = makeBoardProject({ 1: {} });
    expect(await once(project)).toMatchObject({ code: 4, stderr: expect.stringContaining("pi-coding-agent") });
    fakeAi(project, [FINISH], "pi");
    expect((await once(project)).code).toBe(0);
    expect(project.runs()).toHaveLength(1);
    expect(project.record("-0").attempts).toBe(1);
  });

  test("after a restart in a usage limit, the session is resumed although the task has changed", async () => {
    const project = makeBoardProject({ 1: {} });
    const ai = fakeAi(project, [{ run: setField("status", "In Progress"), limit: 7200 }, FINISH], "pi");
    expect((await once(project, "--max-time", "1m")).code).toBe(4);
    expect((await project.run("retry", project.runs()[0])).code).toBe(0);
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()[1].args.join(" ")).toContain("--session session-1");
  });

  test("after a restart in the check's own wait, the agent is not given the check's prompt", async () => {
    const project = makeBoardProject({ 1: {} }, { agent: message({ check: "decree ai --tool pi Review" }) });
    const ai = fakeAi(project, [FINISH, { limit: 7200 }, {}], "pi");
    const agent = project.start(["agent", "dev", "--once"]);
    await project.waiting();
    agent.kill("SIGTERM");
    await agent.done;
    await project.run("retry", project.runs()[0]);
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()[2].prompt).toContain("# Your task: TASK-1");
  });

  test("after a restart in a usage limit, the session is resumed although a hook has called the AI", async () => {
    const spec = { config: "hooks: {beforeEach: ask}", routines: { ask: "decree ai --tool pi Hello" } };
    const project = makeBoardProject({ 1: {} }, spec);
    const ai = fakeAi(project, [{}, { run: setField("status", "In Progress"), limit: 7200 }, {}, FINISH], "pi");
    expect((await once(project, "--max-time", "1m")).code).toBe(4);
    await project.run("retry", project.runs()[0]);
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()[3].args.join(" ")).toContain("--session session-2");
  });
});

describe("giving up", () => {
  test("leaves a note, holds across restarts, and ends with `retry` or an edit", async () => {
    const agent = message({ max_retries: 1, check: JSON.stringify("false # <!-- COMMENTS:END -->\n---") });
    const project = makeBoardProject({ 1: {}, 2: { dependencies: "[1]" } }, { agent });
    const ai = fakeAi(project, [{ text: "I did nothing." }], "pi");
    const givenUp = { id: "TASK-1", reason: "given up; edit the task, or run `decree retry TASK-1`" };
    expect((await once(project)).code).toBe(1);
    expect(project.task(1).comments).toMatchObject([{ body: expect.stringContaining("dev gave up on this task") }]);
    expect((await plan(project)).skipped[0]).toEqual(givenUp);
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()).toHaveLength(1);

    expect((await project.run("retry", "task-1")).stdout).toContain("Run `decree agent dev` to go on");
    expect((await project.run("process")).code).toBe(0);
    expect((await once(project)).code).toBe(1);
    expect((await plan(project)).skipped[0]).toEqual(givenUp);

    project.write("agents/dev.md", "Try harder.\n");
    project.write(taskPath(1), `${project.read(taskPath(1))}\nA hint.\n`);
    const second = fakeAi(project, [FINISH], "pi");
    expect((await once(project)).code).toBe(0);
    expect(tasksGiven(second)).toEqual(["TASK-1"]);
    expect(project.dead()).toEqual([]);
  });

  test("`skip` clears the dead letter, and the task stays passed over until `retry` or an edit", async () => {
    const project = makeBoardProject({ 1: {} }, { agent: message({ max_retries: 1 }) });
    const ai = fakeAi(project, [{}, {}, FINISH], "pi");
    await once(project);
    const passedOver = "Its agent passes over TASK-1 until you edit the task or run `decree retry TASK-1`.\n";
    expect((await project.run("skip", "task-1")).stdout).toEndWith(`-task-1-0.\n${passedOver}`);
    expect((await project.run("skip", "TASK-1")).stdout).toBe(passedOver);
    expect(await project.json("status")).toMatchObject({ dead: [], inbox: [], advice: [] });
    expect((await project.run("retry")).stdout).toBe("No dead letters.\n");
    expect((await once(project)).stdout).toContain("Passing over TASK-1: skipped; edit the task");
    expect(ai.calls()).toHaveLength(1);

    await project.run("retry", "TASK-1");
    expect((await once(project)).code).toBe(1);
    await project.run("skip", "TASK-1");
    project.write(taskPath(1), `${project.read(taskPath(1))}\nA hint.\n`);
    expect((await once(project)).stdout).toContain("TASK-1 is Done.");
    expect(project.list(".decree/inbox/skipped")).toEqual([]);
  });

  test("a task that agents have passed around ten times is given up", async () => {
    const project = makeBoardProject({ 1: {} }, { files: { "agents/qa.md": "Review.\n" } });
    const pass = `if [ "$DECREE_TRIGGER" = agent:dev ]; then to=qa; else to=dev; fi\n${setField("assignee", "$to")}`;
    const ai = fakeAi(project, [{ run: pass }], "pi");
    const agents = ["dev", "qa"].map((name) => project.start(["agent", name]));
    await waitFor(() => project.read(taskPath(1)).includes("passed TASK-1 around 10 times"));
    for (const agent of agents) agent.kill("SIGTERM");
    for (const agent of agents) expect((await agent.done).code).toBe(0);
    expect(ai.calls()).toHaveLength(10);
    expect(project.dead()).toHaveLength(1);
  });
});

describe("the loop", () => {
  test("works the board in order, wakes on a change, rereads its file and outlives bad ones", async () => {
    const tasks = { 1: { dependencies: "[2]" }, 2: {}, 3: { title: "a: b" }, 4: { dependencies: "[99]" } };
    const project = makeBoardProject(tasks, { env: { LETSDO_WAIT_SECONDS: "600" } });
    const ai = fakeAi(project, [FINISH], "pi");
    const agent = project.start(["agent", "dev"]);
    await waitFor(() => agent.seen.stdout.includes("Watching the board") && agent.seen.stderr.includes("task-3"));
    expect((await once(project)).stderr).toContain("agent dev is already running");
    project.write("agents/dev.md", message({ max_retries: "many" }));
    await waitFor(() => agent.seen.stderr.includes("agents/dev.md:2: max_retries must be a whole number"));
    project.write("agents/dev.md", "New orders.\n");
    project.write(taskPath(5), taskText(5));
    await waitFor(() => agent.seen.stdout.includes("TASK-5 is Done."));
    agent.kill("SIGINT");
    const { code, stdout, stderr } = await agent.done;
    expect(code).toBe(0);
    expect(tasksGiven(ai)).toEqual(["TASK-2", "TASK-1", "TASK-5"]);
    expect(ai.calls()[2].prompt).toEndWith("New orders.\n");
    expect(stdout.match(/Passing over TASK-4/g)).toHaveLength(1);
    expect(stderr.match(/task-3/g)).toHaveLength(1);
    expect(stderr).toContain("3 done, 0 failed, 0 interrupted, 1 left open");
  });

  test("a budget stops it with exit 4 and claims nothing more", async () => {
    const project = makeBoardProject({ 1: {}, 2: {} });
    fakeAi(project, [FINISH], "pi");
    const { code, stdout } = await project.run("agent", "dev", "--max-runs", "1", "--json");
    expect(code).toBe(4);
    expect(project.inbox()).toEqual([]);
    const counts = events(stdout).filter(({ type }) => type === "tasks_counted");
    expect(counts.map(({ done, left }) => `${done} ${left}`)).toEqual(["0 2", "1 1"]);
    expect(events(stdout).at(-1)).toMatchObject({ type: "summary", done: 1, left: 1 });
  });

  test("a budget ends it with exit 0 when no task is waiting", async () => {
    const project = makeBoardProject({ 1: {} });
    fakeAi(project, [FINISH], "pi");
    expect((await project.run("agent", "dev", "--max-runs", "1")).code).toBe(0);
  });

  test("the live view shows done and left, and q stops it", async () => {
    const project = makeBoardProject({ 1: {}, 2: { dependencies: "[9]" } });
    fakeAi(project, [FINISH], "pi");
    const terminal = startInTerminal(project, ["agent", "dev"]);
    await terminal.sees("waiting for a task for @dev");
    await terminal.sees("1 of 2");
    terminal.type("q");
    expect(await terminal.exited).toBe(0);
  });
});

describe("beside others", () => {
  test("a killed run comes first although its task says Done, and holds up what depends on it", async () => {
    const tasks = { 1: {}, 2: { assignee: "qa", dependencies: "[1]" }, 3: {} };
    const project = makeBoardProject(tasks);
    const ai = fakeAi(project, [{ run: `${FINISH.run}\n${WAIT}` }, FINISH], "pi");
    const agent = project.start(["agent", "dev"]);
    await started(project);
    agent.kill("SIGKILL");
    await agent.done;
    project.write(taskPath(3), taskText(3, { priority: "high" }));
    expect((await plan(project, "qa")).skipped).toEqual([
      { id: "TASK-2", reason: "blocked by TASK-1 (still being checked)" },
    ]);
    expect((await once(project)).code).toBe(0);
    expect(tasksGiven(ai)).toEqual(["TASK-1", "TASK-1"]);
    expect(project.record("task-1-0").attempts).toBe(2);
    expect((await plan(project, "qa")).ready).toMatchObject([{ id: "TASK-2" }]);
  });

  test("an unfinished run does not work a task that a person has taken meanwhile", async () => {
    const project = makeBoardProject({ 1: {} });
    const ai = fakeAi(project, [{ run: WAIT }], "pi");
    const agent = project.start(["agent", "dev", "--once"]);
    await started(project);
    agent.kill("SIGINT");
    expect(await agent.done).toMatchObject({ code: 130, stderr: expect.stringContaining("1 interrupted") });
    project.write(taskPath(1), taskText(1, { assignee: "@human" }));
    expect((await once(project)).code).toBe(0);
    expect(ai.calls()).toHaveLength(1);
  });

  test("a parallel agent runs beside another, but never on the same task", async () => {
    const both = { assignee: "[dev, qa]" };
    const project = makeBoardProject({ 1: both, 2: both }, { files: { "agents/qa.md": message({ parallel: true }) } });
    const ai = fakeAi(project, [{ run: `${WAIT}\n${FINISH.run}` }, FINISH], "pi");
    const dev = once(project);
    await started(project);
    const qa = await project.run("agent", "qa", "--once");
    expect(qa).toMatchObject({ code: 0, stdout: expect.stringContaining("Passing over TASK-1: claimed by dev\n") });
    go(project);
    expect((await dev).code).toBe(0);
    expect(tasksGiven(ai)).toEqual(["TASK-1", "TASK-2"]);
  });

  test("parallel is refused while a hook could undo the work", async () => {
    const spec = { agent: message({ parallel: true }), config: "hooks:\n  afterEach: h\n", routines: { h: "true" } };
    const { code, stderr } = await once(makeBoardProject({ 1: {} }, spec));
    expect(code).toBe(1);
    expect(stderr).toContain("agents/dev.md:2: an agent cannot run in parallel while the afterEach hook is set");
  });
});

describe("a letsdo project", () => {
  test("runs as it stands, from a subfolder, and git sees only the agent's work", async () => {
    const project = makeBoardProject({ 1: {} }, { bare: true, files: { "src/a": "" }, folder: "it's café" });
    fakeAi(project, [FINISH], "pi");
    await project.sh("git init -q && git add -A && git commit -qm start");
    await project.run("agent", "dev", "--dry-run");
    expect(project.exists(".decree")).toBe(false);
    expect((await project.start(["agent", "dev", "--once"], { cwd: "src" }).done).code).toBe(0);
    expect((await project.sh("git status --porcelain")).stdout).toBe(` M "${taskPath(1)}"\n`);
  });

  test("each of its settings holds", async () => {
    const project = makeBoardProject({ 1: {}, 2: { assignee: "bot" } }, { bare: true, agent: message({ model: "a" }) });
    const ai = fakeAi(project, [{ text: "No." }, { text: "No." }, { text: "No." }, FINISH], "pi");
    fs.renameSync(`${project.bin}/pi`, `${project.bin}/my pi`);
    fs.rmSync(`${project.bin}/backlog`);
    const env = {
      LETSDO_ROOT: "project",
      LETSDO_PI_COMMAND: "bin/my pi",
      LETSDO_BACKLOG_COMMAND: `env 'A=b c' ${backlogBin}`,
      AGENT_PI_FLAGS: "--model 'b c'",
      AGENT_ASSIGNEE_HANDLE: "@Bot",
      LETSDO_MAX_RETRIES: "4",
      LETSDO_RETRY_BASE: "",
      AGENT_WAIT_SECONDS: "0.02",
      LETSDO_RETRY_CAP: "nonsense",
      LETSDO_METRICS_FILE: "project/metrics.jsonl",
      LETSDO_TASK_TIME_COMMENT: "1",
      LETSDO_DEBUG: "1",
    };
    const { code, stderr } = await project.start(["agent", "dev", "--once"], { cwd: "..", env }).done;
    expect(code, stderr).toBe(0);
    expect(stderr).toContain('debug: {"type":"run_started"');
    expect(tasksGiven(ai)).toEqual(Array(4).fill("TASK-2"));
    expect(ai.calls()[0].args).toEqual(["--mode", "json", "--model", "b c"]);
    expect(project.task(2).comments).toMatchObject([
      { author: "@letsdo", body: expect.stringMatching(/^letsdo: completed in \d+s$/) },
    ]);
    expect(project.lines("metrics.jsonl").map(JSON.parse)).toMatchObject([
      { event: "session_start", agent: "dev", handle: "@Bot", ts: expect.stringMatching(/^2.*Z$/) },
      { event: "run_finished", task: "TASK-2", exit: 0, outcome: "done", elapsed_s: expect.any(Number) },
      { event: "session_stop", done: 1, failed: 0, interrupted: 0, left: 0, runs_s: expect.any(Number) },
    ]);
  });

  test("the delay between attempts doubles, up to the cap", async () => {
    const env = { LETSDO_RETRY_BASE: "100", LETSDO_RETRY_CAP: "300", LETSDO_MAX_RETRIES: "9" };
    const project = makeBoardProject({ 1: {} }, { env });
    fakeAi(project, [{ text: "No." }], "pi");
    for (const seconds of [100, 200, 300]) {
      const agent = project.start(["agent", "dev", "--json"]);
      const [line] = await waitFor(() => /.*"kind":"retry".*\n/.exec(agent.seen.stdout));
      agent.kill("SIGTERM");
      await agent.done;
      expect((Date.parse(JSON.parse(line).until) - Date.now()) / 1000).toBeWithin(seconds - 30, seconds + 1);
    }
  });

  test.each([
    [{ LETSDO_BACKEND: "other" }, "LETSDO_BACKEND must be pi"],
    [{ LETSDO_ROOT: "nowhere" }, "LETSDO_ROOT is not a folder"],
    [{ LETSDO_PI_FLAGS: "'open" }, "LETSDO_PI_FLAGS has a quote"],
    [{ LETSDO_BACKLOG_COMMAND: "absent" }, "absent was not found"],
    [{ BACKLOG_CWD: "/" }, "there is no Backlog.md board"],
  ])("%j is refused before anything is made", async (env, cause) => {
    const project = makeBoardProject({ 1: {} }, { bare: true, env });
    expect(await once(project)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
    expect(project.exists(".decree")).toBe(false);
  });
});

describe("agent files", () => {
  test("`agent` lists them with their open tasks", async () => {
    const files = { "agents/qa.md": message({ tool: "cursor" }), "agents/README.md": "" };
    const project = makeBoardProject({ 1: {}, 2: { dependencies: "[1]" }, 3: { status: "Done" } }, { files });
    expect(await project.json("agent")).toEqual([
      { name: "dev", running: false, handle: "@dev", open: 2, ready: ["TASK-1"] },
      { name: "qa", running: false, problem: expect.stringContaining("agents/qa.md:2: tool must be one of") },
    ]);
    expect((await project.run("agent")).stdout).toStartWith("dev  stopped  2 open, 1 ready: TASK-1\n");
  });

  test("--init writes the built-in prompt, which is also used without a file, and never overwrites", async () => {
    const project = makeBoardProject({ 1: { assignee: "writer" }, 2: { assignee: "writer" } });
    const ai = fakeAi(project, [FINISH], "pi");
    const { stderr } = await project.run("agent", "writer", "--once");
    expect(stderr.match(/there is no .*agents\/writer.md/g)).toHaveLength(1);
    expect((await project.run("agent", "--init", "writer")).code).toBe(0);
    expect((await project.run("agent", "@Writer", "--once")).stderr).not.toContain("warning");
    const [builtIn, written] = ai.calls().map(({ prompt }) => prompt.split("# Your instructions")[1]);
    expect(written).toBe(builtIn);
    expect((await project.run("agent", "dev", "--init")).code).toBe(1);
    expect(project.read("agents/dev.md")).toBe("Work well.\n");
    for (const name of ["..", "a/b", "a\\b", ""]) expect((await project.run("agent", name, "--init")).code).toBe(2);
  });

  test("a name close to an agent's is an error", async () => {
    const project = makeBoardProject({}, { files: { "agents/developer.md": "" } });
    const { code, stderr } = await project.run("agent", "develoepr");
    expect(code).toBe(1);
    expect(stderr).toContain('Did you mean "developer"?');
  });

  test("front matter that is not YAML is ignored, as in letsdo, unless it holds one of decree's settings", async () => {
    const project = makeBoardProject({ 1: {} }, { agent: message({ about: "a: b", check: "false" }) });
    const ai = fakeAi(project, [FINISH], "pi");
    expect(await once(project)).toMatchObject({ code: 1, stderr: expect.stringContaining("dev.md:2: invalid YAML") });
    project.write("agents/dev.md", message({ about: "a: b" }));
    expect(await once(project)).toMatchObject({ code: 0, stderr: expect.stringContaining("front matter is ignored") });
    expect(ai.calls()[0].prompt).toEndWith("# Your instructions\n\nDo it.\n");
  });

  test("a cost budget that the agent's tool cannot hold is announced at the start", async () => {
    const { stderr } = await once(makeBoardProject({}, { agent: message({ tool: "codex" }) }), "--max-cost", "1");
    expect(stderr).toContain("codex reports no cost");
  });

  test("a file is read as people save it", async () => {
    const agent = "\uFEFF\r\n---\r\nDone-Status: in progress \r\nSkills: API, ui\r\n---\r\nWork.\r\n";
    const project = makeBoardProject(
      { 1: { status: "In Progress" }, 2: { assignee: "[]", labels: "[api]" } },
      { agent },
    );
    expect((await plan(project)).ready).toMatchObject([{ id: "TASK-2" }]);
    project.write("agents/dev.md", message({ done_status: "Shipped" }));
    expect((await once(project)).stderr).toContain("Choose one of: To Do, In Progress, Done.");
  });
});
