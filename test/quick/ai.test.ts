import { describe, expect, test } from "bun:test";
import { fakeAi } from "../support/fake-ai.ts";
import { isRunning, makeProject, startInTerminal, waitFor } from "../support/project.ts";

function setUp(turns, { tool = "claude", ai = "", ...spec } = {}) {
  const project = makeProject({ config: `ai:\n  tool: ${tool}\n${ai}`, ...spec });
  const inRun = (args, env) => project.start(["ai", ...args], { env: { DECREE_RUN_DIR: project.path("run"), ...env } });
  const record = (number = 1) => JSON.parse(project.read(`run/ai/${number}.json`));
  return { project, fake: fakeAi(project, turns, tool), inRun, record };
}

const SLEEPER = "setsid sleep 300 & echo $! >sleeper.pid; wait";
const sleeperPid = (project) => waitFor(() => Number(project.lines("sleeper.pid")[0]));

describe("a call", () => {
  test("sends the prompt on stdin, and prints progress on stderr and the answer on stdout", async () => {
    const { project, fake } = setUp([{ write: { "a.txt": "a" }, text: "Wrote 100%s of it." }]);
    const run = await project.start(["ai"], { input: "Write $(a) 'file'", env: { CLAUDECODE: "1" } }).done;
    expect(run).toMatchObject({ code: 0, stdout: "Wrote 100%s of it.\n" });
    expect(run.stderr).toContain("> Write a.txt\n");
    expect(fake.calls()[0].prompt).toBe("Write $(a) 'file'");
    expect(fake.calls()[0].env).not.toHaveProperty("CLAUDECODE");
  });

  test("shows the answer once where stdout and stderr are one", async () => {
    const { project } = setUp([{ text: "Forty-two." }]);
    expect((await project.sh('"$DECREE" ai hi 2>&1')).stdout.match(/Forty-two/g)).toHaveLength(1);
  });

  test("outside a project, uses the tool that is installed and leaves no file", async () => {
    const project = makeProject({ bare: true });
    fakeAi(project, [{ text: "Hello." }], "pi");
    expect(await project.json("ai", "hi")).toMatchObject({ tool: "pi", outcome: "done", answer: "Hello." });
    expect(project.list(".")).toEqual([]);
  });

  test("keeps its prompt, stream, answer and record in the run folder", async () => {
    const { project, inRun, record } = setUp([{ write: { "a.txt": "a" }, cost: 0.25 }]);
    await inRun(["Do it"]).done;
    expect(project.read("run/ai/1.prompt.md")).toBe("Do it");
    expect(project.read("run/ai/1.answer.md")).toBe("Done.\n");
    expect(JSON.parse(project.lines("run/ai/1.stream.jsonl").at(-1)).type).toBe("result");
    expect(record()).toEqual({
      ...{ tool: "claude", model: "fake-1", outcome: "done", sessions: ["session-1"], billing: "subscription" },
      ...{ input_tokens: 100, output_tokens: 20, cost_usd: 0.25, files_changed: ["a.txt"] },
      id: expect.any(String),
    });
  });

  test("calls at the same time get numbers of their own, and billing is shown once", async () => {
    const develop = "decree ai 0; for n in 1 2 3 4; do decree ai $n & done; wait";
    const project = makeProject({ config: "ai: {tool: claude}", routines: { develop }, migrations: { "1.md": "a" } });
    fakeAi(project, [{}]);
    expect((await project.run("process")).stdout.match(/claude is billed to your subscription/g)).toHaveLength(1);
    const prompts = [2, 3, 4, 5].map((n) => project.read(`${project.runDir("")}/ai/${n}.prompt.md`));
    expect([prompts.sort(), project.record("").ai.calls]).toEqual([["1", "2", "3", "4"], 5]);
  });

  test("keeps the start and the end of a stream that passes max_log_size", async () => {
    const run = `yes '{"type":"noise"}' | head -n 200000; head -c 40000000 /dev/zero | tr '\\0' x; echo`;
    const { project, inRun } = setUp([{ run }], { ai: "max_log_size: 4000\n" });
    expect((await inRun(["hi"]).done).code).toBe(0);
    const stream = project.read("run/ai/1.stream.jsonl");
    expect(stream.length).toBeLessThan(4100);
    expect(stream).toMatch(/^\{"type":"system".*decree\.cut.*"type":"result"/s);
  });

  test("survives the AI deleting the run folder", async () => {
    const { inRun, record } = setUp([{ run: "sleep 0.1; rm -rf run" }]);
    expect((await inRun(["hi"]).done).code).toBe(0);
    expect(record().outcome).toBe("done");
  });

  test("control characters from the AI do not reach the terminal", async () => {
    const { project } = setUp([{ text: "a\x1b]0;title\x07b" }]);
    const terminal = startInTerminal(project, ["ai", "hi"]);
    await terminal.sees("a\\x1b]0;title\\x07b");
  });

  test("an empty or oversized prompt is refused before any call", async () => {
    const { project, fake } = setUp([{}]);
    expect(await project.start(["ai"], { input: " \n" }).done).toMatchObject({ code: 2 });
    expect((await project.sh('yes | "$DECREE" ai')).stderr).toContain("over the limit of 10 MiB");
    expect(fake.calls()).toEqual([]);
  });
});

describe("choosing", () => {
  test("empty --tool and --model mean not given", async () => {
    const { project, fake } = setUp([{}], { ai: "  model: opus\n  args: [--effort, low]\n" });
    expect((await project.run("ai", "--tool", "", "--model", "", "hi")).code).toBe(0);
    expect(fake.calls()[0].args.slice(-4)).toEqual(["--model", "opus", "--effort", "low"]);
  });

  test("another tool gets neither the configured one's model nor its arguments", async () => {
    const { project } = setUp([{}], { ai: "  model: opus\n  args: [--effort, low]\n" });
    const pi = fakeAi(project, [{}], "pi");
    await project.run("ai", "--tool", "pi", "hi");
    expect(pi.calls()[0].args).toEqual(["--mode", "json"]);
  });

  test("without ai.tool, the tool is the one in ai_interactive", async () => {
    const { project } = setUp([{}], { config: "commands:\n  ai_interactive: env A=1 /opt/bin/pi --verbose\n" });
    fakeAi(project, [{}], "pi");
    expect((await project.json("ai", "hi")).tool).toBe("pi");
  });

  test("DECREE_AI_OPTIONS sets the program and its arguments, and is not passed on", async () => {
    const { project, fake, inRun } = setUp([{}], { tool: "pi" });
    await project.sh(`mv ${project.bin}/pi 'my pi'`);
    const DECREE_AI_OPTIONS = JSON.stringify({ executable: "./my pi", args: ["--model", "theirs"] });
    expect((await inRun(["--model", "ours", "hi"], { DECREE_AI_OPTIONS }).done).code).toBe(0);
    expect(fake.calls()[0].args).toEqual(["--mode", "json", "--model", "theirs"]);
    expect(fake.calls()[0].env).not.toHaveProperty("DECREE_AI_OPTIONS");
    expect((await inRun(["hi"], { DECREE_AI_OPTIONS: '{"args": 1}' }).done).code).toBe(2);
  });

  test("--ready only looks for the tool", async () => {
    const { project, fake } = setUp([{}]);
    expect(await project.run("ai", "--ready")).toMatchObject({ code: 0, output: "" });
    const missing = await project.run("ai", "--ready", "--tool", "codex");
    expect(missing.code).toBe(4);
    expect(missing.stderr).toMatch(/^codex is not installed.*npm install -g @openai\/codex.*\n$/);
    expect(fake.calls()).toEqual([]);
  });
});

describe("permissions", () => {
  test("the check in force is always allowed, part by part", async () => {
    const { fake, inRun } = setUp([{}], { ai: "  allow: [cargo, Web]\ncheck: make test\n" });
    await inRun(["hi"]).done;
    await inRun(["hi"], { DECREE_CHECK: "CI=1 npm test 2>&1 && grep 'a|b' x" }).done;
    await inRun(["hi"], { DECREE_CHECK: "", DECREE_AI_OPTIONS: '{"allow": ["git add"]}' }).done;
    const rules = fake.calls().map(({ args }) => args.filter((arg) => / \*\)$|^WebFetch/.test(arg)));
    expect(rules).toEqual([
      ["Bash(cargo *)", "Bash(make test *)", "WebFetch"],
      ["Bash(cargo *)", "Bash(npm test *)", "Bash(grep 'a|b' x *)", "WebFetch"],
      ["Bash(cargo *)", "Bash(git add *)", "WebFetch"],
    ]);
  });

  test("a denied command is shown with the line that permits it", async () => {
    const turn = { write: { a: "a" }, deny: { Bash: "cd x && npm ci | A=1 cargo build" } };
    const { inRun, record } = setUp([turn], { ai: "  allow: [npm]\n" });
    const run = await inRun(["hi"]).done;
    const line =
      "Bash cd x && npm ci | A=1 cargo build (to permit it, put `allow: [npm, cargo]` under `ai:` in .decree/config.yml)";
    expect(run.code).toBe(0);
    expect(run.stderr).toContain(line);
    expect(record().denied).toEqual([line]);
  });

  test("every edit denied is a stop, whatever the AI says", async () => {
    const { inRun, record } = setUp([{ deny: { Write: "a.txt" }, text: "VERDICT: PASS" }]);
    const run = await inRun(["--verdict", "hi"]).done;
    expect(run.code).toBe(4);
    expect(run.stderr).toContain("error: every edit was denied (Write a.txt)\n  To permit it, put `allow: [all]`");
    expect(record()).toMatchObject({ outcome: "stopped", stop: { kind: "denied" } });
  });

  test("a denied edit is no stop beside one that worked, or in a read-only call", async () => {
    const { project, fake } = setUp([{ write: { a: "a" }, deny: { Write: "b" } }, { deny: { Write: "b" } }], {
      ai: "  allow: all\n",
    });
    expect((await project.run("ai", "hi")).code).toBe(0);
    expect((await project.run("ai", "--read-only", "hi")).code).toBe(0);
    expect(fake.calls()[1].args).not.toContain("Bash");
  });
});

describe("--verdict", () => {
  test.each([
    ["All good.\n\nVERDICT: PASS\n", 0, ""],
    ["**Verdict: pass**\r\n```", 0, ""],
    ["Two tests fail.\nVERDICT: FAIL", 1, "the AI's verdict was FAIL: Two tests fail."],
    ["VERDICT: PASS\nOr should I use SQLite?", 1, "the AI gave no verdict; its answer ends: Or should I use SQLite?"],
    ["I cannot write VERDICT: PASS", 1, "the AI gave no verdict"],
  ])("%j exits %d", async (text, code, reason) => {
    const { project, fake } = setUp([{ text }]);
    const run = await project.run("ai", "--verdict", "Do it");
    expect(run).toMatchObject({ code, stdout: `${text.trim()}\n` });
    expect(run.stderr).toContain(reason);
    expect(fake.calls()[0].prompt).toMatch(/^Do it\n\n.*`VERDICT: PASS` or `VERDICT: FAIL`/);
  });
});

describe("ending", () => {
  test("a silent tool is ended with all that it started", async () => {
    const { project } = setUp([{ run: SLEEPER }], { ai: "  idle_timeout_s: 1\n" });
    const run = await project.run("ai", "hi");
    expect(run.code).toBe(1);
    expect(run.stderr).toContain("claude failed: it was silent for 1s (ai.idle_timeout_s)");
    expect(isRunning(await sleeperPid(project))).toBe(false);
  });

  test("a tool that lingers after its result is ended, and the result stands", async () => {
    const { project } = setUp([{ after: SLEEPER }], { ai: "  idle_timeout_s: 1\n" });
    expect(await project.run("ai", "hi")).toMatchObject({ code: 0, stdout: "Done.\n" });
    expect(isRunning(await sleeperPid(project))).toBe(false);
  });

  test("a tool that crashes has failed, and leaves nothing running", async () => {
    const { project } = setUp([{ run: "setsid sleep 300 & echo $! >sleeper.pid; echo 'Error: boom' >&2; exit 3" }]);
    const run = await project.run("ai", "hi");
    expect(run.code).toBe(1);
    expect(run.stderr).toContain("error: claude failed: it exited with 3: Error: boom");
    expect(isRunning(await sleeperPid(project))).toBe(false);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("%s exits %d, leaving the record and no process", async (signal, code) => {
    const { project, inRun, record } = setUp([{ after: SLEEPER, error: "boom", cost: 0.5 }], { tool: "pi" });
    const call = inRun(["hi"]);
    const sleeper = await sleeperPid(project);
    await waitFor(() => record().cost_usd);
    call.kill(signal);
    expect((await call.done).code).toBe(code);
    expect(isRunning(sleeper)).toBe(false);
    expect(record()).toMatchObject({ outcome: "running", sessions: ["session-1"], cost_usd: 0.5 });
  });
});

describe("ai.command", () => {
  const withCommand = (body) =>
    makeProject({ config: "ai:\n  command: mytool --headless\n  args: ['a b']\n", programs: body && { mytool: body } });

  test("gets the prompt on stdin, and its stdout is the answer", async () => {
    const project = withCommand('echo thinking >&2; echo "$1/$2/$DECREE_AI_MODEL: $(cat)"');
    const run = await project.run("ai", "--model", "m", "hi");
    expect(run).toMatchObject({ code: 0, stdout: "--headless/a b/m: hi\n" });
    expect(run.stderr).toStartWith("thinking\n");
  });

  test.each([
    ["echo 'I fixed the usage limit page.'; echo oops >&2; exit 3", 1, "ai.command failed: it exited with 3: oops"],
    ["echo 'FAIL db.test.js: connect ECONNREFUSED 127.0.0.1:5432' >&2; exit 1", 1, "it exited with 1"],
    ["echo 'Invalid API key · Please run /login'; exit 1", 4, "ai.command is logged out"],
    [undefined, 4, "mytool is not installed"],
  ])("%s exits %d", async (body, code, reason) => {
    const run = await withCommand(body).run("ai", "hi");
    expect(run.code).toBe(code);
    expect(run.stderr).toContain(reason);
  });
});

test("outside a run, a limit shows a countdown, and Ctrl-C ends the wait", async () => {
  const { project } = setUp([{ limit: 7230 }]);
  const terminal = startInTerminal(project, ["ai", "hi"]);
  await terminal.sees(" left");
  expect(terminal.text()).toMatch(/usage limit: You've hit your 5-hour limit\s+\[ai\] waiting until .*\((2h|1h 59m)\)/);
  terminal.kill("SIGINT");
  expect(await terminal.exited).toBe(130);
});
