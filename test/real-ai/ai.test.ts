import { describe, expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { waitFor } from "../support/project.ts";
import { makeRealAiProject } from "../support/real-ai.ts";

const write = (path) => ({ write: { path, content: "hello\n" } });
const DONE = { text: "All done." };
const withAi = (tool, replies, more = "") =>
  makeRealAiProject(tool, replies, { config: `ai:\n  tool: ${tool}\n${more}` });

describe.each(AI_TOOLS)("decree ai with the real %s", (tool) => {
  test("edits, runs the check and commits, under a short allow list", async () => {
    const replies = [
      write("a.txt"),
      { shell: "bash check.sh && node check.js" },
      { shell: "git add a.txt && git commit -q -m 'Add a'" },
      DONE,
    ];
    const more = "  allow: [git add, git commit]\ncheck: bash check.sh && node check.js\n";
    const project = await withAi(tool, replies, more);
    project.write("check.sh", "echo sh >>checked\n");
    project.write("check.js", "require('fs').appendFileSync('checked', 'js')\n");
    const result = await project.json("ai", "Do it.");
    expect(result).toMatchObject({ outcome: "done", answer: "All done.", files_changed: ["a.txt"] });
    expect(result.denied).toBeUndefined();
    expect(result.sessions).toHaveLength(1);
    expect(project.lines("checked")).toEqual(["sh", "js"]);
    expect((await project.sh("git log --format=%s")).stdout).toBe("Add a\n");
  });

  test("leaves no server running, even one in a session of its own", async () => {
    const project = await withAi(tool, [{ shell: "bash serve.sh" }, DONE], "  allow: [all]\n");
    const serve = "for _ in $(seq 600); do echo x >>beats; sleep 0.1; done";
    project.write("serve.sh", `setsid bash -c '${serve}' </dev/null >/dev/null 2>&1 &\nsleep 0.3\n`);
    expect((await project.run("ai", "Do it.")).code).toBe(0);
    const beats = project.lines("beats").length;
    await Bun.sleep(500);
    expect([beats > 0, beats < 600, project.lines("beats").length]).toEqual([true, true, beats]);
  });

  test("--read-only changes nothing, even with everything allowed", async () => {
    const replies = [write("a.txt"), { shell: "touch b.txt" }, DONE];
    const project = await withAi(tool, replies, "  allow: [all]\n");
    expect((await project.run("ai", "--read-only", "Look.")).code).toBe(0);
    expect(project.list(".")).toEqual([".decree", ".git"]);
  });

  test("allow: [all] permits any command, and --model is passed on", async () => {
    const project = await withAi(tool, [{ shell: "sh -c 'echo hi' >b.txt" }, DONE], "  allow: [all]\n");
    const model = { gemini: "gemini-2.5-flash", opencode: "mock/mock-1", pi: "mock/mock-1" }[tool] ?? "mock-2";
    expect((await project.run("ai", "--model", model, "Do it.")).code).toBe(0);
    expect(project.read("b.txt")).toBe("hi\n");
    expect(project.turns()[0].model).toBe(model.replace("mock/", ""));
  });
});

test.each(["claude", "copilot", "gemini"])("the allow line that a denial suggests works for %s", async (tool) => {
  const command = { shell: "node -e 'fs.writeFileSync(`ran`, ``)'" };
  const project = await withAi(tool, [command, DONE, command, DONE], "  allow: [git, web]\n");
  const denied = await project.run("ai", "Do it.");
  const line = /denied: .*to permit it, put `(.*)` under/.exec(denied.stderr)?.[1];
  expect(line).toBe("allow: [git, web, node]");
  expect(project.exists("ran")).toBe(false);
  project.write(".decree/config.yml", `ai:\n  tool: ${tool}\n  ${line}\n`);
  expect((await project.run("ai", "Do it.")).stderr).not.toContain("denied");
  expect(project.exists("ran")).toBe(true);
});

test("claude is left to wait for its background task, and its last answer counts", async () => {
  const task = { tool: "Bash", args: { command: "sleep 13", run_in_background: true } };
  const project = await withAi("claude", [task, { text: "Waiting." }, DONE], "  allow: [sleep]\n");
  expect(await project.json("ai", "Do it.")).toMatchObject({
    answer: "All done.",
    input_tokens: 300,
    cost_usd: 0.0012,
  });
});

test("a claude that is ended in mid-turn leaves the tokens of its messages, and no cost", async () => {
  const project = await withAi("claude", [{ ...write("a.txt"), text: "Writing." }, { hang: true }]);
  const call = project.start(["ai", "Do it."], { env: { DECREE_RUN_DIR: project.path("run") } });
  await waitFor(() => project.turns().length === 2 && call.seen.stderr.includes("a.txt"));
  call.kill("SIGTERM");
  await call.done;
  const record = JSON.parse(project.read("run/ai/1.json"));
  expect(record).toMatchObject({ outcome: "running", input_tokens: 100, unpriced_tokens: 101 });
  expect(record.cost_usd).toBeUndefined();
});

test.each([
  ["claude", "Write"],
  ["copilot", "create"],
  ["opencode", "write"],
  ["pi", "write"],
])("a call of a tool that %s was not given is shown as denied", async (tool, name) => {
  const project = await withAi(tool, [{ tool: name, args: { path: "a.txt" } }, DONE]);
  expect((await project.json("ai", "--read-only", "Look.")).denied).toEqual([
    `${name} a.txt (the call is --read-only)`,
  ]);
});

test.each([
  ["claude", "[--permission-mode, manual]", {}],
  ["codex", "[--sandbox, read-only]", {}],
  ["copilot", "[--deny-tool=write]", {}],
  ["opencode", "[]", { OPENCODE_PERMISSION: '{"edit":"ask"}' }],
])("%s stops with exit 4 when its own settings deny every edit", async (tool, args, env) => {
  const project = await withAi(tool, [write("a.txt"), DONE], `  args: ${args}\n`);
  const run = await project.start(["ai", "Do it."], { env }).done;
  expect(run.stderr).toContain("every edit was denied");
  expect(run.code).toBe(4);
});
