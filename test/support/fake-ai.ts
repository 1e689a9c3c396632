import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { callAi } from "../../src/ai/call.ts";
import { toRequest } from "../../src/ai/request.ts";
import { shellWord } from "../../src/os/text.ts";
import { parseConfig } from "../../src/project/config/load.ts";
import { checkoutFor } from "./checkout.ts";
import { makeProject } from "./project.ts";

/**
 * Puts a scripted AI CLI on the project's PATH. Each start plays the next of `turns`, and the last one repeats.
 * A turn's parts, all optional, happen in this order:
 *
 * - `write: {path: content}` edits files; `deny: {Write: path, Bash: command}` has actions denied (claude only)
 * - `run` is bash to run in the project
 * - `text` is the answer; or `error` is an API error's text; or `limit` is a usage limit that resets in that many seconds
 * - `cost` is what it reports, in dollars
 * - `after` is bash to run after the result
 *
 * claude and pi speak in this way. For any tool, `{stdout, stderr, exit, after}` prints exactly that.
 * Returns `calls()`: `{args, prompt, env, pid}` for each start so far. A new session is `session-<n>`.
 */
export function fakeAi(project, turns, tool = "claude") {
  const dir = fs.mkdtempSync(join(project.home, "fake-ai-"));
  for (const [index, turn] of turns.entries()) fs.writeFileSync(join(dir, `${index + 1}.sh`), scriptOf(turn, tool));
  project.program(
    tool,
    `dir=${shellWord(dir)} n=1
until [ ! -d "$dir/$n" ] && mkdir "$dir/$n" 2>/dev/null; do n=$((n + 1)); done
printf '%s\\0' "$@" >"$dir/$n/args"
env -0 >"$dir/$n/env"
cat >"$dir/$n/prompt"
echo $$ >"$dir/$n/pid"
session=session-$n before=
for arg in "$@"; do case $before in --resume | --session) session=$arg ;; esac; before=$arg; done
say() { local line=\${1//@SESSION@/$session}; printf '%s\\n' "\${line//\\"@RESET@\\"/\${reset:-0}}"; }
. "$dir/$((n < ${turns.length} ? n : ${turns.length})).sh"`,
  );
  const read = (n, name) => fs.readFileSync(join(dir, String(n), name), "utf8");
  const words = (n, name) => read(n, name).split("\0").slice(0, -1);
  return {
    calls() {
      const calls = [];
      for (let n = 1; fs.statSync(join(dir, `${n}/pid`), { throwIfNoEntry: false })?.size; n++) {
        const env = Object.fromEntries(words(n, "env").map((entry) => entry.split(/=(.*)/s)));
        calls.push({ args: words(n, "args"), prompt: read(n, "prompt"), env, pid: Number(read(n, "pid")) });
      }
      return calls;
    },
  };
}

/** Calls a fake that plays `turns`, on a clock that passes any wait in an instant. `others` has more tools' turns. */
export async function playCall(tool, turns, { now = Date.now(), config = "max_wait_s: 0", env, others = {} } = {}) {
  const project = makeProject();
  const fake = fakeAi(project, turns, tool);
  for (const [other, itsTurns] of Object.entries(others)) fakeAi(project, itsTurns, other);
  const fullEnv = { ...project.env, DECREE_RUN_DIR: project.path("run"), ...env };
  const flags = { tool, readOnly: false, verdict: false };
  const request = toRequest(flags, parseConfig(config).config, fullEnv, project.dir);
  const waits = [];
  const clock = {
    now: () => now,
    async sleep() {
      now = waits.at(-1).probeAt;
    },
  };
  const emit = (event) => event.type === "wait_started" && waits.push({ ...event.wait, from: now });
  const workspace = checkoutFor(project, { hooks: [] });
  const run = { journal: workspace.journal, workspace };
  const result = await callAi(request, "Say hello.", { clock, signal: new AbortController().signal, emit, run });
  return { ...result, pause: run.journal.state.wait, waits, calls: fake.calls() };
}

function scriptOf(turn, tool) {
  const print = (text) => `printf %s ${shellWord(text ?? "")}`;
  if ("stdout" in turn || "stderr" in turn) {
    return [print(turn.stdout), `${print(turn.stderr)} >&2`, turn.after, `exit ${turn.exit ?? 0}`].join("\n");
  }
  const voice = VOICES[tool];
  const say = (events) => events.map((event) => `say ${shellWord(JSON.stringify(event))}`);
  const writes = Object.entries(turn.write ?? {}).flatMap(([path, content]) => [
    path.includes("/") ? `mkdir -p ${shellWord(dirname(path))}` : "",
    `${print(content)} >${shellWord(path)}`,
    ...say(voice.write(path)),
  ]);
  return [
    ...say(voice.start),
    ...writes,
    ...Object.entries(turn.deny ?? {}).flatMap(([name, target]) => say(voice.deny(name, target))),
    turn.run,
    turn.limit ? `reset=$(($(date +%s) + ${turn.limit}))` : "reset=1",
    // decree gives a time on a whole minute another minute, which a test must not meet by chance.
    "[ $((reset % 60)) != 0 ] || reset=$((reset + 1))",
    ...say(voice.end(turn)),
    turn.after,
    `exit ${turn.exit ?? (tool === "claude" && (turn.error || turn.limit) ? 1 : 0)}`,
  ].join("\n");
}

const claudeSays = (block) => ({ type: "assistant", message: { content: [block] } });
const claudeLimit = (status, more) => ({ type: "rate_limit_event", rate_limit_info: { status, ...more } });

const VOICES = {
  claude: {
    start: [
      { type: "system", subtype: "init", session_id: "@SESSION@", model: "fake-1", apiKeySource: "none" },
      claudeLimit("allowed"),
    ],
    write: (path) => [
      claudeSays({ type: "tool_use", id: path, name: "Write", input: { file_path: path } }),
      { type: "user", message: { content: [{ type: "tool_result", tool_use_id: path }] } },
    ],
    deny: (name, target) => [
      claudeSays({ type: "tool_use", id: name, name, input: { [name === "Bash" ? "command" : "file_path"]: target } }),
      { type: "system", subtype: "permission_denied", tool_use_id: name },
    ],
    end({ text = "Done.", error, limit, cost = 0.01 }) {
      const usage = { input_tokens: 100, output_tokens: 20 };
      const result = { type: "result", subtype: "success", session_id: "@SESSION@", total_cost_usd: cost, usage };
      if (error) return [{ ...result, is_error: true, result: error }];
      if (!limit) return [claudeSays({ type: "text", text }), { ...result, is_error: false, result: text }];
      return [
        claudeLimit("rejected", { resetsAt: "@RESET@" }),
        { ...result, is_error: true, api_error: "usage_limit_reached", result: "You've hit your 5-hour limit" },
      ];
    },
  },
  pi: {
    start: [{ type: "session", id: "@SESSION@" }],
    write: (path) => [
      { type: "tool_execution_start", toolCallId: path, toolName: "write", args: { path } },
      { type: "tool_execution_end", toolCallId: path, isError: false },
    ],
    end({ text = "Done.", error, limit, cost = 0.01 }) {
      const usage = { input: 100, output: 20, cost: { total: cost } };
      const errorMessage = limit ? `You have hit your usage limit. Try again in ${limit} seconds.` : error;
      const rest = errorMessage
        ? { stopReason: "error", errorMessage }
        : { stopReason: "stop", content: [{ type: "text", text }] };
      return [{ type: "message_end", message: { role: "assistant", usage, ...rest } }, { type: "agent_settled" }];
    },
  },
};
