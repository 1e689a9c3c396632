import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readDirectCall } from "../../src/ai/notices.ts";
import { fakeAi, playCall } from "../support/fake-ai.ts";
import { makeProject, sharedDir } from "../support/project.ts";

const captures = join(sharedDir, "fixtures/ai-errors");
if (!existsSync(captures)) console.warn(`skipping the captured AI errors: ${captures} is absent`);
const capture = (name) => (existsSync(join(captures, name)) ? readFileSync(join(captures, name), "utf8") : "");
const rows = capture("index.tsv")
  .trim()
  .split("\n")
  .slice(1)
  .map((line) => line.split("\t"));
const kindOf = ({ call, pause }) => pause?.kind ?? call.stop?.kind ?? call.outcome;
const lines = (...events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

test.skipIf(rows.length === 0).each(rows)("%s, with exit code %s, is judged as %s", async (name, exit, expected) => {
  const turn = { stdout: capture(`${name}.jsonl`), stderr: capture(`${name}.stderr.txt`), exit };
  const { call, pause, answer } = await playCall(name.split("-")[0], [turn]);
  expect(pause ? "pause" : call.outcome.replace("stopped", "stop")).toBe(expected);
  // Each is known for what it is, and so gets its own fix.
  if (expected === "stop") expect(call.stop.kind).not.toBe("setup");
  if (expected === "done") expect(answer).toBe("All done.");
});

const claudeSays = (more) => ({ type: "assistant", message: { content: [{ type: "text", text: "Hm." }] }, ...more });
const VOICES = {
  claude: ({ text = "No.", ...fields }) => [
    claudeSays(),
    ...(fields.error ? [claudeSays(fields)] : []),
    { type: "result", is_error: true, result: text, api_error: fields.api_error },
  ],
  codex: (message) => [{ type: "turn.failed", error: { message } }],
  copilot: (data) => [{ type: "session.error", data: { message: "No.", ...data } }],
  gemini: (message) => [{ type: "result", status: "error", error: { message } }],
  opencode: (error) => [{ type: "error", error }],
  pi: (errorMessage) => [{ type: "message_end", message: { role: "assistant", stopReason: "error", errorMessage } }],
};

test.each([
  ["claude", { error: "account_on_hold" }, "account"],
  ["claude", { error: "verification_required" }, "account"],
  ["claude", { error: "cloud_credential_error" }, "logged-out"],
  ["claude", { error: "invalid_request", api_error: "claude_code_version_too_old" }, "version"],
  ["claude", { error: "authentication_failed", api_error: "oauth_refresh_lock_timeout" }, "outage"],
  ["claude", { error: "billing_error", text: "Usage limit of the organisation" }, "no-credit"],
  ["claude", { error: "model_not_found", parent_tool_use_id: "sub" }, "failed"],
  ["claude", { error: "constructor" }, "failed"],
  ["codex", "Your workspace is out of credits. Add credits to continue.", "no-credit"],
  ["codex", "Selected model is at capacity. Please try a different model.", "outage"],
  ["codex", `{"detail":"The 'x' model is not supported when using Codex with a ChatGPT account."}`, "model"],
  ["codex", "The 'x' model requires a newer version of Codex.", "version"],
  ["codex", "unexpected status 403 Forbidden: no", "account"],
  ["codex", "Invalid prompt: your prompt was flagged", "failed"],
  ["codex", "Words that no version has yet said", "setup"],
  ["copilot", { errorType: "policy" }, "account"],
  ["copilot", { errorType: "rate_limit", errorCode: "user_weekly_rate_limited" }, "limit"],
  ["copilot", { errorType: "rate_limit", errorCode: "rate_limited" }, "outage"],
  ["copilot", { errorType: "context_limit" }, "failed"],
  ["gemini", "[API Error: User location is not supported for the API use.]", "account"],
  ["gemini", "[API Error: Requested entity was not found.]", "model", 148],
  ["gemini", "Its settings are wrong", "setup", 52],
  ["gemini", "Reached max session turns for this session.", "failed", 53],
  ["opencode", { name: "ContentFilterError" }, "failed"],
  ["opencode", { name: "APIError", data: { message: "No.", statusCode: 403 } }, "account"],
  ["pi", '400 {"error":{"message":"This organization has been disabled."}}', "account"],
  ["pi", '429 {"error":{"type":"FreeUsageLimitError","message":"Rate limit exceeded."}}', "limit"],
])("%s's error %j is judged as %s", async (tool, error, kind, ...rest) => {
  const exit = typeof rest[0] === "number" ? rest[0] : 1;
  expect(kindOf(await playCall(tool, [{ stdout: lines(...VOICES[tool](error)), exit }]))).toBe(kind);
});

describe("waits", () => {
  test("an error that keeps coming after some text, or after some work, is not tried for ever", async () => {
    const error = "API Error: 500 Internal server error";
    const talks = { stdout: lines(...VOICES.claude({ text: error })), exit: 1 };
    for (const turn of [talks, { write: { "a.txt": "a" }, error }]) {
      const { call, calls } = await playCall("claude", [turn], { config: "" });
      expect([call.outcome, calls.length < 45]).toEqual(["stopped", true]);
    }
  });

  test("a reset that may be a day out is also probed, at growing intervals of up to an hour", async () => {
    const now = new Date("2027-01-02T09:35:00Z").getTime();
    const turns = [...Array(8).fill({ error: "You've hit your limit · resets 9am (UTC)" }), {}];
    const { call, waits } = await playCall("claude", turns, { config: "", now });
    expect(call.outcome).toBe("done");
    expect(Date.parse(waits[0].until)).toBe(Date.parse("2027-01-03T09:01:00Z"));
    expect(waits.map(({ from, probeAt }) => (probeAt - from) / 60_000)).toEqual([1, 2, 4, 8, 16, 32, 60, 60]);
  });

  test("opencode asleep on a rate limit has met a limit, but a sub-agent's passing error is no sleep", async () => {
    const log = (mode, text) =>
      `message="stream error" session.id=ses_1 small=false mode=${mode} error.error="${text}"\n`;
    const asleep = { stderr: log("primary", "Rate limit exceeded."), after: "exec sleep 60" };
    expect(kindOf(await playCall("opencode", [asleep], { config: "max_wait_s: 0\nai: {idle_timeout_s: 1}" }))).toBe(
      "limit",
    );
    const { ADAPTERS } = await import("../../src/ai/tools.ts");
    expect(ADAPTERS.opencode.readLog(log("subagent", "The server had an error"))[1].silently).toBe(false);
  });
});

function setUp(work, config = "", spec = {}) {
  return makeProject({
    config: `ai: {tool: claude}\n${config}`,
    routines: { develop: work },
    inbox: { "a.md": "one\n", "b.md": "two\n" },
    ...spec,
  });
}

test.each([
  ["a past-due plan", "Claude Code can't use your Claude subscription: a payment is past due", /plan, payment/],
  ["a misspelt model", "There's an issue with the selected model (opsu). It may not exist.", /Correct the model/],
  ["an expired session", "Failed to authenticate: OAuth session expired", /Log in/],
])("%s is exit 4 and dead-letters nothing, in decree ai and in a direct call", async (_, text, fix) => {
  for (const [work, turn] of [
    ["decree ai go", { error: text }],
    ["claude -p go", { stdout: `${text}\n`, exit: 1 }],
  ]) {
    const project = setUp(work);
    const fake = fakeAi(project, [turn]);
    expect(await project.run("process")).toMatchObject({ code: 4, stderr: expect.stringMatching(fix) });
    expect([project.dead(), project.inbox().length, fake.calls().length]).toEqual([[], 2, 1]);
  }
});

test.each([
  ["You have exhausted your daily quota on gemini-2.5-pro.", "limit"],
  ["You have reached your daily gemini-2.5-pro quota limit.", "limit"],
  ["[API Error: You have exhausted your daily quota on this model.]", "limit"],
  ["Daily quota exceeded for model gemini-2.5-pro", "limit"],
  [
    "Quota exceeded for quota metric 'Gemini 2.5 Pro Requests' and limit 'Gemini 2.5 Pro Requests per day per user'",
    "limit",
  ],
  ["API Error: 403 Request not allowed", "account"],
  ["Error: 403 Forbidden", undefined],
  ["Error: model not found: User", undefined],
  ["Your subscription has expired", undefined],
  ["error: unknown option --frobnicate", undefined],
])("a failed routine that ends with %j has met: %s", (text, kind) => {
  expect(readDirectCall(text, { failed: true, now: Date.now() })?.kind).toBe(kind);
});

test("a routine that calls no AI, prints a limit's words and exits 0 is done", async () => {
  const project = setUp("echo ran >>runs.txt; echo 'Usage limit reached'", "max_wait_s: 1");
  expect((await project.run("process")).code).toBe(0);
  expect(project.lines("runs.txt")).toHaveLength(2);
});

describe("a tool that refuses decree's arguments", () => {
  const old = (version, complaint) =>
    `echo "$1" >>"$HOME/starts"; [ "$1" = --version ] && echo ${version} && exit; echo "${complaint}" >&2; exit 1`;

  test.each([
    ["pi", "1.0.3", "Error: Unknown option: --no-mcp"],
    ["opencode", "1.17.9", "Options:\n  -h, --help   show help"],
    ["copilot", "1.0.9", "error: unknown option '--session-id'"],
  ])("%s %s is to be upgraded, say exit 4 and doctor", async (tool, version, complaint) => {
    const project = setUp("decree ai go", "", { programs: { [tool]: old(version, complaint) } });
    project.write(".decree/config.yml", `ai: {tool: ${tool}}`);
    const upgrade = new RegExp(`${tool} ${version} is too old.*\\s+Upgrade it`);
    expect(await project.run("process")).toMatchObject({ code: 4, stderr: expect.stringMatching(upgrade) });
    expect(await project.run("doctor")).toMatchObject({ code: 1, stdout: expect.stringMatching(upgrade) });
  });

  test("in a new version has the user's arguments at fault", async () => {
    const project = setUp("decree ai go", "", { programs: { claude: old("9.0.0", "error: unknown option '--x'") } });
    expect(await project.run("process")).toMatchObject({ code: 4, stderr: expect.stringMatching(/'--x'.*ai\.args/s) });
  });
});

describe("a check that cannot start", () => {
  const play = async (check, turn = {}, before = "true") => {
    const project = setUp("decree ai go", `check: ${check}`, { inbox: { "a.md": "one\n" } });
    await project.sh(before);
    const fake = fakeAi(project, [turn]);
    const run = await project.run("process");
    return { project, run, outcome: [run.code, fake.calls().length, project.dead().length] };
  };

  test.each(["“true”", "no-such-runner test", "./absent.sh", "bash absent.sh", "true && (true"])(
    "such as %s, is exit 4 after one attempt, and the run goes on once it is mended",
    async (check) => {
      const { project, run, outcome } = await play(check);
      expect(outcome).toEqual([4, 1, 0]);
      expect(run.stderr).toContain("the check cannot be started");
      await Bun.sleep(20);
      project.write(".decree/config.yml", "ai: {tool: claude}\ncheck: 'true'");
      expect((await project.run("process")).code).toBe(0);
      expect(project.record("").attempts).toBe(1);
    },
  );

  test.each(["checkout", "worktree"])("in a migration's header is mended there, in a %s", async (workspace) => {
    const header = (check) => `---\nroutine: develop\ncheck: ${check}\n---\nDo it.\n`;
    const spec = { inbox: {}, migrations: { "01.md": header("no-such-runner") } };
    const project = setUp("echo made >made.txt", `workspace: ${workspace}`, spec);
    await project.sh("printf 'inbox/\\nruns/\\n' >.decree/.gitignore; git init -q; git add -A; git commit -qm start");
    expect((await project.run("process")).code).toBe(4);
    project.write(".decree/migrations/01.md", header("test -f made.txt"));
    const run = await project.run("process");
    expect([run.code, project.ledger()], run.output).toEqual([0, ["01.md"]]);
  });

  test("before the work may be the work's to write", async () => {
    expect((await play("bash new.sh", { write: { "new.sh": "true" } })).outcome).toEqual([0, 1, 0]);
  });

  test("after the work, or whose own script lacks a program, is a failed attempt", async () => {
    expect((await play("bash t.sh", { run: "rm -f t.sh" }, "echo true >t.sh")).outcome.slice(1)).toEqual([3, 1]);
    expect((await play("bash t.sh", {}, "echo no-such-program >t.sh")).outcome.slice(1)).toEqual([3, 1]);
  });
});

test("a second result of claude's with no new usage, as after a background sub-agent, adds no cost", async () => {
  const result = { type: "result", is_error: false, total_cost_usd: 0.5, usage: { input_tokens: 100 } };
  const since = (models) => ({ ...result, model_usage_since_last_result: models });
  const { call } = await playCall("claude", [
    { stdout: lines(since({ m: { inputTokens: 700, costUSD: 0.5 } }), since({})) },
  ]);
  expect(call).toMatchObject({ outcome: "done", input_tokens: 700, cost_usd: 0.5 });
});

test("a cost of 0 for real tokens is shown as a lower bound", async () => {
  const project = setUp("decree ai --tool pi go");
  fakeAi(project, [{ cost: 0 }], "pi");
  expect((await project.run("process")).stdout).toContain("Total cost: at least $0.00");
});
