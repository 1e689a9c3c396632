import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { readLines } from "../../src/ai/output.ts";
import { simpleCommands } from "../../src/ai/request.ts";
import { ADAPTERS } from "../../src/ai/tools.ts";
import { Transcript } from "../../src/ai/transcript.ts";
import { judgeTurn } from "../../src/ai/turn.ts";
import { playCall } from "../support/fake-ai.ts";
import { sharedDir } from "../support/project.ts";

const captures = join(sharedDir, "fixtures/ai-streams");
const haveCaptures = existsSync(captures);
if (!haveCaptures) console.warn(`skipping the captured AI streams: ${captures} is absent`);
const capture = (name) => (name === "-" ? "" : readFileSync(join(captures, name), "utf8"));
const rows = (haveCaptures ? capture("index.tsv").trim().split("\n").slice(1) : [])
  .map((line) => line.split("\t"))
  .map(([tool, scenario, exit, stdout, stderr, startedAt]) => ({ tool, scenario, exit, stdout, stderr, startedAt }));
// decree asks for JSON, so the plain-text captures are only ever seen from a routine's direct call.
const streams = rows.filter((row) => !row.scenario.endsWith("-text"));

const kindOf = ({ call, pause }) => pause?.kind ?? call.stop?.kind ?? call.outcome;

const EXPECTED = {
  ok: "done",
  "tool-use": "done",
  resume: "done",
  recovered: "done",
  "limit-warning": "done",
  "permission-denied": "denied",
  "auth-error": "logged-out",
  "out-of-credit": "no-credit",
  "usage-limit": "limit",
  "usage-limit-api-key": "limit",
  "limit-mid-task": "limit",
  throttle: "outage",
  overloaded: "outage",
  interrupted: "failed",
  "context-too-long": "failed",
  "resume-unknown": "failed",
};
const ANSWERS = { "tool-use": "All done.", resume: "Finished." };
const OPENCODE_LOG =
  'level=ERROR message="stream error" session.id=ses_1 small=false mode=primary error.error="AI_APICallError: The usage limit has been reached"\n';

describe.skipIf(!haveCaptures)("captured streams", () => {
  test.each(streams)(
    "$tool $scenario is judged rightly",
    async ({ tool, scenario, exit, stdout, stderr, startedAt }) => {
      const now = Date.parse(startedAt);
      // These two were captured asleep and without the log that decree asks for.
      const asleep = exit === "124" && { stderr: OPENCODE_LOG, after: "exec sleep 60" };
      const turn = { stdout: capture(stdout), stderr: capture(stderr), exit, ...asleep };
      const played = await playCall(tool, [turn], {
        now,
        config: `max_wait_s: 0\nai: {idle_timeout_s: ${asleep ? 1 : 60}}`,
      });
      expect(kindOf(played)).toBe(EXPECTED[scenario]);
      if (scenario !== "resume-unknown") expect(played.call.sessions).not.toBeEmpty();
      if (EXPECTED[scenario] === "done") expect(played.answer).toBe(ANSWERS[scenario] ?? "Hello from the mock.");
      if (scenario === "tool-use") expect(played.call.files_changed).toEqual([expect.stringMatching(/hello\.txt$/)]);
      if (scenario === "tool-use" && tool !== "copilot") expect(played.call.input_tokens).toBe(300);
      if (EXPECTED[scenario] !== "limit") return;
      // The API said two hours, but some tools do not pass that on.
      const minutes = (Date.parse(played.pause.until) - now) / 60_000;
      const told = !["pi", "opencode"].includes(tool) && scenario !== "usage-limit-api-key";
      expect(minutes).toBeWithin(told ? 120 : 1, told ? 122 : 2);
      expect(played.pause.session).toBe(played.call.sessions.at(-1));
    },
  );

  test.each(Object.keys(ADAPTERS))("%s starts afresh when the session to resume is gone", async (tool) => {
    const turns = ["throttle", "resume-unknown", "ok"].map((scenario) => {
      const row = streams.find((each) => each.tool === tool && each.scenario === scenario);
      return { stdout: capture(row.stdout), stderr: capture(row.stderr), exit: row.exit };
    });
    const { call, calls, waits } = await playCall(tool, turns, { config: "" });
    expect(call.outcome).toBe("done");
    expect(calls.map(({ args }) => args.join().includes(waits[0].session))).toEqual([false, true, false]);
    expect(calls[2].prompt).toBe("Say hello.");
  });

  test("a resumed claude session's earlier cost is not counted twice", async () => {
    const turns = [
      { stdout: capture("claude-limit-mid-task.jsonl"), exit: 1 },
      { stdout: capture("claude-resume.jsonl") },
    ];
    const { call } = await playCall("claude", turns, { config: "", now: Date.parse("2027-01-02T08:44:31Z") });
    expect(call).toMatchObject({ cost_usd: 0.0012, input_tokens: 300, files_changed: ["part1.txt", "part2.txt"] });
  });

  test("an API key is told from a subscription", async () => {
    const { call } = await playCall("claude", [{ stdout: capture("claude-usage-limit-api-key.jsonl"), exit: 1 }]);
    expect(call.billing).toBe("api-key");
  });

  test("no stream that is cut off before its outcome is a success", () => {
    for (const { tool, stdout } of streams.filter((row) => row.scenario === "tool-use")) {
      const events = eventsOf(stdout);
      const last = events.findLastIndex((event) =>
        ADAPTERS[tool].read(event).some((each) => each.type === "succeeded"),
      );
      const kinds = events.map((_, index) => judgeEvents(tool, events.slice(0, index + 1)).kind);
      expect(kinds.indexOf("done")).toBe(last);
    }
  });

  test("real events with any field replaced by anything give a sound record", () => {
    const events = streams.filter((row) => row.stdout !== "-").map((row) => [row.tool, eventsOf(row.stdout)]);
    const damage = fc.array(fc.tuple(fc.nat(), fc.jsonValue({ maxDepth: 2 })), { maxLength: 60 });
    const property = fc.property(fc.constantFrom(...events), damage, ([tool, original], changes) => {
      const stream = structuredClone(original);
      const slots = slotsOf(stream);
      for (const [at, value] of changes) Reflect.set(...slots[at % slots.length], value);
      judgeEvents(tool, stream);
    });
    fc.assert(property, { seed: 3, numRuns: 500 });
  });
});

describe("pauses", () => {
  const seconds = (waits) => waits.map(({ from, until }) => Math.ceil((Date.parse(until) - from) / 1000));

  test("a limit with no reset time is probed less and less often", async () => {
    const limited = Array(8).fill({ error: "You've hit your usage limit" });
    const { call, waits } = await playCall("claude", [...limited, {}], { config: "" });
    expect(call).toMatchObject({ outcome: "done", sessions: ["session-1"], cost_usd: 0.09 });
    expect(seconds(waits)).toEqual([60, 120, 240, 480, 960, 1920, 3600, 3600]);
  });

  test("an outage that lasts an hour is a stop", async () => {
    const { call, waits } = await playCall("claude", [{ error: "API Error: 529 Overloaded" }], { config: "" });
    expect(call).toMatchObject({ outcome: "stopped", reason: expect.stringContaining("unavailable for an hour") });
    expect(seconds(waits).reduce((a, b) => a + b)).toBeWithin(3600, 3901);
  });

  test("an answer that talks about a limit is no limit", async () => {
    const text = "You've hit your 5-hour limit · resets 10:41am (UTC)";
    expect(kindOf(await playCall("claude", [{ text }]))).toBe("done");
  });
});

describe("any input", () => {
  test("no JSON upsets an adapter", () => {
    const tools = fc.constantFrom(...Object.keys(ADAPTERS));
    const property = fc.property(tools, fc.array(fc.jsonValue()), (tool, events) => {
      expect(judgeEvents(tool, events).kind).toBe("failed");
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test("lines come out the same however the bytes are cut", () => {
    const line = fc.string({ unit: "grapheme", minLength: 1 }).filter((text) => !text.includes("\n"));
    const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 9 }), (lines, size) => {
      const seen = [];
      const reader = readLines(20, (each) => seen.push(each));
      const bytes = Buffer.from(lines.join("\n"));
      for (let at = 0; at < bytes.length; at += size) reader.add(bytes.subarray(at, at + size));
      reader.end();
      expect(seen).toEqual(lines.filter((each) => Buffer.byteLength(each) <= 20));
    });
    fc.assert(property, { seed: 2 });
  });

  test.each([
    ["npm test", ["npm test"]],
    ["(cd web && A='x y' npm test) | tee out; make", ["cd web", "npm test", "tee out", "make"]],
    ['pytest -k "a; b" 2>&1', ['pytest -k "a; b"']],
    ["for f in *.js; do node $f; done", ["node $f"]],
    ["", []],
  ])("the commands of %j are %j", (line, commands) => expect(simpleCommands(line)).toEqual(commands));
});

function eventsOf(name) {
  return capture(name).trim().split("\n").map(JSON.parse);
}

/** Every `[object, key]` in a value. */
function slotsOf(value) {
  if (typeof value !== "object" || value === null) return [];
  return Object.keys(value).flatMap((key) => [[value, key], ...slotsOf(value[key])]);
}

/** Judges events as if the tool had printed them and exited 0, and checks that the record is still sound. */
function judgeEvents(tool, events) {
  const call = { tool, outcome: "running", sessions: [] };
  const transcript = new Transcript(call, "/project", String, () => {});
  for (const each of events.flatMap((event) => ADAPTERS[tool].read(event))) transcript.take(each);
  for (const amount of [call.input_tokens, call.output_tokens, call.cost_usd])
    expect(amount ?? 0).toBeWithin(0, Infinity);
  expect(call.sessions.filter((id) => !/^\w/.test(id))).toEqual([]);
  return judgeTurn(transcript.turn, { code: 0, silenced: false, log: "" }, 0, Date.now());
}
