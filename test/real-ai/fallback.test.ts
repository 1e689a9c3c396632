import { describe, expect, test } from "bun:test";
import { AI_TOOLS } from "../../src/project/config/ai-tools.ts";
import { message, waitFor } from "../support/project.ts";
import { addRealAi, makeRealAiProject } from "../support/real-ai.ts";

const write = (path) => ({ write: { path, content: `${path}\n` } });
const pass = { text: "Done.\nVERDICT: PASS" };
const limit = (resetIn) => ({ error: "usage-limit", resetIn });
const promptOf = (turn) => turn.messages.map(({ text }) => text).join("\n");
const SLOW = 240_000;

/** The project that `init` makes in a repository, with codex as claude's fallback. */
async function withFallback(claudeReplies, codexReplies) {
  const project = await makeRealAiProject("claude", claudeReplies, { bare: true, files: { "app.txt": "" } });
  const { turns: codexTurns } = await addRealAi(project, "codex", codexReplies);
  expect((await project.sh(`git add -A && git commit -qm Start && "$DECREE" init --ai claude`)).code).toBe(0);
  const config = project.read(".decree/config.yml").replace(/review: true/g, "review: false");
  project.write(".decree/config.yml", config.replace("  tool: claude\n", "  tool: claude\n  fallback: [codex]\n"));
  const add = (name) =>
    project.write(
      `.decree/migrations/${name}.md`,
      message({ routine: "develop" }, `# Add ${name}\n\nCreate ${name}.\n`),
    );
  const process = async () => {
    const run = await project.run("process");
    expect(run.code, run.output).toBe(0);
    return run;
  };
  return Object.assign(project, { codexTurns, add, process });
}

test(
  "codex finishes the attempt in which claude meets a limit, and claude is called again only after its reset",
  async () => {
    const project = await withFallback(
      [write("half.txt"), limit(25), write("c.txt"), pass],
      [write("rest.txt"), pass, write("b.txt"), pass],
    );
    project.add("01-a");
    project.add("02-b");
    await project.process();
    expect(project.turns()).toHaveLength(2);
    expect(promptOf(project.codexTurns()[0])).toMatch(/Create 01-a\..*taking this task over from claude.*half\.txt/s);
    expect(promptOf(project.codexTurns()[2])).not.toContain("taking this task over");
    const flags = [{ kind: "fallback" }];
    expect(project.record("01-a-0")).toMatchObject({ attempts: 1, flags, ai: { tools: ["claude", "codex"] } });
    expect((await project.sh("git show --name-only --format= HEAD~ -- '*.txt'")).stdout).toBe("half.txt\nrest.txt\n");

    const [{ until }] = (await project.json("status")).tools;
    await Bun.sleep(Date.parse(until) - Date.now());
    project.add("03-c");
    await project.process();
    expect(project.record("03-c-0").ai.tools).toEqual(["claude"]);
    expect(project.exists("c.txt")).toBe(true);
  },
  SLOW,
);

test.each([
  ["claude", 8, 7200],
  // codex gives its reset to the minute.
  ["codex", 7200, 5],
])(
  "with both out, decree waits for %s, whose reset is earlier, and resumes its session",
  async (earlier, claudeS, codexS) => {
    const project = await withFallback([write("a.txt"), limit(claudeS), pass], [write("b.txt"), limit(codexS), pass]);
    project.add("01-a");
    const done = project.process();
    const waiting = await waitFor(async () => (await Bun.sleep(200).then(() => project.json("status"))).waiting);
    expect(waiting.reason).toStartWith(`${earlier}: `);
    expect((await done).stdout).toContain("resuming session");
    expect([project.turns().length, project.codexTurns().length]).toEqual(earlier === "claude" ? [3, 2] : [2, 3]);
    expect(project.record("").attempts).toBe(1);
    expect([project.exists("a.txt"), project.exists("b.txt")]).toEqual([true, true]);
  },
  SLOW,
);

/** One `decree ai` call that waits for nothing. */
async function callOnce(tool, replies, ai = "") {
  const project = await makeRealAiProject(tool, replies, {
    config: `max_wait_s: 0\nai: {tool: ${tool}, allow: [all]${ai}}`,
  });
  const { code, stdout } = await project.run("ai", "--json", "Do the work.");
  return { code, ...JSON.parse(stdout), requests: project.turns().length };
}

const refusal = (status, type, text) => ({ status, body: { error: { code: status, type, message: text } } });

describe.each(AI_TOOLS)("the real %s stops with exit 4", (tool) => {
  test.each([
    ["a model that does not exist", refusal(404, "not_found_error", "model: nope"), /^model$/],
    ["a closed account", refusal(403, "permission_error", "No."), /account|logged-out/],
  ])("for %s", async (_, reply, kind) => {
    expect(await callOnce(tool, [reply])).toMatchObject({ code: 4, stop: { kind: expect.stringMatching(kind) } });
  });

  test("for an argument that it does not know", async () => {
    const call = await callOnce(tool, [pass], ", args: [--no-such-flag]");
    expect(call).toMatchObject({ code: 4, stop: { kind: "setup" }, requests: 0 });
  });
});

test.each(["claude", "copilot", "opencode"])("the real %s compacts a full context and is done", async (tool) => {
  const replies = [{ shell: "echo a", times: 2 }, { error: "context" }, { text: "Summary." }, { text: "All done." }];
  expect(await callOnce(tool, replies)).toMatchObject({ code: 0, answer: "All done." });
});

test("the real claude's own choice of another model is recorded", async () => {
  const reply = { status: 404, body: { type: "error", error: { type: "not_found_error", message: "model: x" } } };
  const project = await makeRealAiProject("claude", [reply, pass], { config: "ai: {tool: claude}" });
  const { outcome, model } = await project.json("ai", "Do the work.");
  expect([outcome, model]).toEqual(["done", project.turns()[1].model]);
  expect(model).not.toBe(project.turns()[0].model);
});

describe("sub-agents", () => {
  const task = { description: "build", prompt: "Build it" };
  const ending = [{ text: "Sub done." }, { text: "Main done." }];
  const opencodeTask = { tool: "task", args: { ...task, subagent_type: "general" } };

  test("claude's tokens are counted", async () => {
    const start = { tool: "Agent", args: { ...task, subagent_type: "general-purpose" } };
    const call = await callOnce("claude", [start, { shell: "true", times: 3 }, ...ending]);
    expect(call).toMatchObject({ code: 0, answer: "Main done.", input_tokens: 100 * call.requests });
  });

  test("opencode's are counted from its record of each, however long", async () => {
    const long = { shell: "seq 8000", times: 5 };
    const call = await callOnce("opencode", [opencodeTask, long, ending[0], opencodeTask, ...ending]);
    expect(call).toMatchObject({ code: 0, answer: "Main done.", requests: 10, input_tokens: 1000 });
    expect(call.uncounted_agents).toBeUndefined();
  });

  // Side by side, because each takes as long as decree lets opencode be silent.
  test(
    "opencode is left to work after a brief error in one, and has met a limit when it sleeps on its free tier",
    async () => {
      const free = {
        ...refusal(429, "FreeUsageLimitError", "Rate limit exceeded."),
        headers: { "retry-after": "30000" },
      };
      const [blip, asleep] = await Promise.all([
        callOnce("opencode", [opencodeTask, { error: "overloaded" }, { shell: "sleep 42", times: 3 }, ...ending]),
        callOnce("opencode", [free]),
      ]);
      expect(blip).toMatchObject({ code: 0, answer: "Main done." });
      expect(asleep.reason).toContain("waiting out the usage limit");
    },
    SLOW,
  );
});
