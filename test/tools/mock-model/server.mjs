#!/usr/bin/env node
// A scripted stand-in for model APIs, so that real AI coding CLIs can run offline.
// Usage: node server.mjs SCENARIO.json [--port N] [--log FILE]
// Listens on 127.0.0.1 only and prints its base URL as the first line of stdout. See README.md.
import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

const TOKENS_IN = 100;
const TOKENS_OUT = 20;

// ---- Tool calls: a scripted action becomes a call to whichever tool the CLI offers ----

const SHELL_TOOLS = ["bash", "exec_command", "shell_command", "run_shell_command"];
const WRITE_TOOLS = ["write", "write_file", "create"];

const findTool = (tools, names) => tools.find((tool) => names.includes(tool.name?.toLowerCase()));
const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** Keeps the candidate arguments that the tool's schema declares. */
function callTool(tool, candidates) {
  const declared = tool.schema?.properties ?? {};
  return { name: tool.name, args: Object.fromEntries(Object.entries(candidates).filter(([key]) => key in declared)) };
}

function shellCall(tools, command) {
  const tool = findTool(tools, SHELL_TOOLS);
  return tool && callTool(tool, { command, cmd: command, description: "Run a command" });
}

function writeCall(tools, { path, content }) {
  const tool = findTool(tools, WRITE_TOOLS);
  if (tool) return callTool(tool, { path, file_path: path, filePath: path, content, file_text: content });
  // Codex has no write tool; it recognises an apply_patch command and treats it as a file change.
  const added = content
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => `+${line}`);
  const patch = ["*** Begin Patch", `*** Add File: ${path}`, ...added, "*** End Patch"].join("\n");
  if (findTool(tools, ["exec_command", "shell_command"])) return shellCall(tools, `apply_patch <<'EOF'\n${patch}\nEOF`);
  return shellCall(tools, `printf %s ${quote(content)} > ${quote(path)}`);
}

/** Returns { text?, call? } for a successful reply. */
function toTurn(reply, tools) {
  if (reply.tool) return { text: reply.text, call: { name: reply.tool, args: reply.args ?? {} } };
  if (!reply.shell && !reply.write) return { text: reply.text ?? "" };
  const call = reply.shell ? shellCall(tools, reply.shell) : writeCall(tools, reply.write);
  return call ? { text: reply.text, call } : { text: "mock-model: no suitable tool was offered" };
}

// ---- The four wire formats. Each one: read(body), whole(turn, meta), events(turn, meta), error(kind, limit) ----

/** Flattens any API's message content to text; tool results are included, tool calls are not. */
function textOf(content) {
  if (content == null) return "";
  if (typeof content === "string") return content;
  if (Array.isArray(content)) return content.map(textOf).filter(Boolean).join("\n");
  if (content.functionResponse) return JSON.stringify(content.functionResponse.response);
  return textOf(content.text ?? content.content ?? content.parts ?? content.output);
}

const toMessage = (item) => ({ role: item.role ?? item.type, text: textOf(item) });
const isSystem = (message) => message.role === "system" || message.role === "developer";

const anthropic = {
  name: "anthropic",
  path: /\/messages$/,
  namedEvents: true,
  read: (body) => ({
    messages: [{ role: "system", text: textOf(body.system) }, ...body.messages.map(toMessage)],
    tools: (body.tools ?? []).map((tool) => ({ name: tool.name, schema: tool.input_schema })),
  }),
  whole: ({ text, call }, { id, model }) => ({
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content: [
      ...(text === undefined ? [] : [{ type: "text", text }]),
      ...(call ? [{ type: "tool_use", id: `toolu_${id}`, name: call.name, input: call.args }] : []),
    ],
    stop_reason: call ? "tool_use" : "end_turn",
    stop_sequence: null,
    usage: { input_tokens: TOKENS_IN, output_tokens: TOKENS_OUT },
  }),
  *events(turn, meta) {
    const message = this.whole(turn, meta);
    const usage = { ...message.usage, output_tokens: 1 };
    yield { type: "message_start", message: { ...message, content: [], stop_reason: null, usage } };
    for (const [index, block] of message.content.entries()) {
      const [empty, delta] =
        block.type === "text"
          ? [{ text: "" }, { type: "text_delta", text: block.text }]
          : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
      yield { type: "content_block_start", index, content_block: { ...block, ...empty } };
      yield { type: "content_block_delta", index, delta };
      yield { type: "content_block_stop", index };
    }
    yield {
      type: "message_delta",
      delta: { stop_reason: message.stop_reason, stop_sequence: null },
      usage: message.usage,
    };
    yield { type: "message_stop" };
  },
  error(kind, { resetAt, resetIn, window }) {
    const failure = (status, type, message, headers) => ({
      status,
      headers,
      body: { type: "error", error: { type, message } },
    });
    return {
      "usage-limit": failure(
        429,
        "rate_limit_error",
        "This request would exceed your account's rate limit. Please try again later.",
        {
          "retry-after": resetIn,
          "anthropic-ratelimit-unified-status": "rejected",
          "anthropic-ratelimit-unified-reset": resetAt,
          "anthropic-ratelimit-unified-representative-claim": window,
        },
      ),
      throttle: failure(429, "rate_limit_error", "Rate limited", { "retry-after": 1 }),
      auth: failure(401, "authentication_error", "invalid x-api-key"),
      overloaded: failure(529, "overloaded_error", "Overloaded"),
      context: failure(400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"),
      credit: failure(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    }[kind];
  },
};

function openaiError(kind, { resetAt, resetIn }) {
  const failure = (status, error, headers) => ({ status, headers, body: { error } });
  const limit = { plan_type: "plus", resets_at: resetAt, resets_in_seconds: resetIn };
  return {
    "usage-limit": failure(
      429,
      { type: "usage_limit_reached", message: "The usage limit has been reached", ...limit },
      { "retry-after": resetIn },
    ),
    throttle: failure(
      429,
      { type: "requests", code: "rate_limit_exceeded", message: "Rate limit reached. Please try again in 1s." },
      { "retry-after": 1 },
    ),
    auth: failure(401, {
      type: "invalid_request_error",
      code: "invalid_api_key",
      message: "Incorrect API key provided.",
    }),
    overloaded: failure(500, {
      type: "server_error",
      message: "The server had an error while processing your request.",
    }),
    context: failure(400, {
      type: "invalid_request_error",
      code: "context_length_exceeded",
      message: "Your input exceeds the context window of this model.",
    }),
    credit: failure(429, {
      type: "insufficient_quota",
      code: "insufficient_quota",
      message: "You exceeded your current quota, please check your plan and billing details.",
    }),
  }[kind];
}

const chat = {
  name: "openai-chat",
  path: /\/chat\/completions$/,
  read: (body) => ({
    messages: body.messages.map(toMessage),
    tools: (body.tools ?? []).map((tool) => ({ name: tool.function?.name, schema: tool.function?.parameters })),
  }),
  whole({ text, call }, { id, model }) {
    const message = { role: "assistant", content: text ?? null };
    if (call) {
      const fn = { name: call.name, arguments: JSON.stringify(call.args) };
      message.tool_calls = [{ index: 0, id: `call_${id}`, type: "function", function: fn }];
    }
    return {
      id: `chatcmpl-${id}`,
      object: "chat.completion",
      created: Math.floor(Date.now() / 1000),
      model,
      choices: [{ index: 0, message, finish_reason: call ? "tool_calls" : "stop" }],
      usage: { prompt_tokens: TOKENS_IN, completion_tokens: TOKENS_OUT, total_tokens: TOKENS_IN + TOKENS_OUT },
    };
  },
  *events(turn, meta) {
    const {
      choices: [{ message, finish_reason }],
      usage,
      ...rest
    } = this.whole(turn, meta);
    const chunk = { ...rest, object: "chat.completion.chunk" };
    yield { ...chunk, choices: [{ index: 0, delta: message, finish_reason: null }] };
    yield { ...chunk, choices: [{ index: 0, delta: {}, finish_reason }], usage };
    yield "[DONE]";
  },
  error: openaiError,
};

const responses = {
  name: "openai-responses",
  path: /\/responses$/,
  namedEvents: true,
  read(body) {
    const input = typeof body.input === "string" ? [{ role: "user", content: body.input }] : body.input;
    return {
      messages: [{ role: "system", text: textOf(body.instructions) }, ...input.map(toMessage)],
      tools: (body.tools ?? []).map((tool) => ({ name: tool.name ?? tool.type, schema: tool.parameters })),
    };
  },
  whole({ text, call }, { id, model }) {
    const output = [];
    if (text !== undefined) {
      const content = [{ type: "output_text", text, annotations: [] }];
      output.push({ type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content });
    }
    if (call) {
      const args = JSON.stringify(call.args);
      output.push({
        type: "function_call",
        id: `fc_${id}`,
        call_id: `call_${id}`,
        name: call.name,
        arguments: args,
        status: "completed",
      });
    }
    const usage = { input_tokens: TOKENS_IN, output_tokens: TOKENS_OUT, total_tokens: TOKENS_IN + TOKENS_OUT };
    return {
      id: `resp_${id}`,
      object: "response",
      created_at: Math.floor(Date.now() / 1000),
      model,
      status: "completed",
      output,
      usage,
    };
  },
  *events(turn, meta) {
    const response = this.whole(turn, meta);
    yield { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } };
    for (const [output_index, item] of response.output.entries()) {
      const at = { output_index, item_id: item.id };
      if (item.type === "message") {
        yield { type: "response.output_item.added", output_index, item: { ...item, content: [] } };
        yield { type: "response.content_part.added", ...at, content_index: 0, part: { ...item.content[0], text: "" } };
        yield { type: "response.output_text.delta", ...at, content_index: 0, delta: turn.text };
      } else {
        yield { type: "response.output_item.added", output_index, item: { ...item, arguments: "" } };
        yield { type: "response.function_call_arguments.delta", ...at, delta: item.arguments };
      }
      yield { type: "response.output_item.done", output_index, item };
    }
    yield { type: "response.completed", response };
  },
  error: openaiError,
};

const gemini = {
  name: "gemini",
  path: /:(streamG|g)enerateContent$/,
  read: (body) => ({
    messages: [{ role: "system", text: textOf(body.systemInstruction) }, ...body.contents.map(toMessage)],
    tools: (body.tools ?? [])
      .flatMap((group) => group.functionDeclarations ?? [])
      .map((tool) => ({ name: tool.name, schema: tool.parametersJsonSchema ?? tool.parameters })),
  }),
  whole({ text, call }, { id, model }) {
    const parts = [...(text === undefined ? [] : [{ text }]), ...(call ? [{ functionCall: call }] : [])];
    return {
      responseId: id,
      modelVersion: model,
      candidates: [{ index: 0, content: { role: "model", parts }, finishReason: "STOP" }],
      usageMetadata: {
        promptTokenCount: TOKENS_IN,
        candidatesTokenCount: TOKENS_OUT,
        totalTokenCount: TOKENS_IN + TOKENS_OUT,
      },
    };
  },
  *events(turn, meta) {
    yield this.whole(turn, meta);
  },
  error(kind, { resetIn }) {
    const failure = (code, status, message, details) => ({
      status: code,
      body: { error: { code, message, status, details } },
    });
    const retryInfo = (seconds) => [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: `${seconds}s` }];
    const wait = `${Math.floor(resetIn / 3600)}h${Math.floor(resetIn / 60) % 60}m${resetIn % 60}s`;
    const exhausted = (after) =>
      `You have exhausted your capacity on this model. Your quota will reset after ${after}.`;
    return {
      "usage-limit": failure(429, "RESOURCE_EXHAUSTED", exhausted(wait), retryInfo(resetIn)),
      throttle: failure(429, "RESOURCE_EXHAUSTED", exhausted("1s"), retryInfo(1)),
      auth: failure(401, "UNAUTHENTICATED", "Request had invalid authentication credentials."),
      overloaded: failure(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
      context: failure(
        400,
        "INVALID_ARGUMENT",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
      ),
      credit: failure(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    }[kind];
  },
};

const APIS = [anthropic, chat, responses, gemini];

// ---- The script ----

/** Hands out replies in order. A reply serves `times` requests (default 1); the last one serves all the rest. */
function scriptOf(replies) {
  const queue = replies.flatMap((reply) => Array(reply.times ?? 1).fill(reply));
  return () => (queue.length > 1 ? queue.shift() : queue[0]);
}

/** Some CLIs ask the model for a session title on the side. That must not use up a scripted reply. */
const isSideRequest = (system, tools) => tools.length === 0 && /title generator|generate a .{0,60}title/i.test(system);

function failureOf(api, reply) {
  if (reply.status) return reply;
  const now = Math.floor(Date.now() / 1000);
  const resetAt = reply.resetAt ? Math.floor(Date.parse(reply.resetAt) / 1000) : now + (reply.resetIn ?? 7200);
  const failure = api.error(reply.error, {
    resetAt,
    resetIn: Math.max(0, resetAt - now),
    window: reply.window ?? "five_hour",
  });
  if (!failure) throw new Error(`unknown error kind: ${reply.error}`);
  return { ...failure, headers: { ...failure.headers, ...reply.headers } };
}

// ---- HTTP ----

function sendJson(res, { status = 200, headers, body = {} }) {
  res.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

function sendEvents(res, api, events, headers) {
  res.writeHead(200, { "content-type": "text/event-stream", ...headers });
  for (const event of events) {
    if (api.namedEvents) res.write(`event: ${event.type}\n`);
    res.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  }
  res.end();
}

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { port: { type: "string", default: "0" }, log: { type: "string" } },
});
const replies = positionals.length === 1 && JSON.parse(readFileSync(positionals[0], "utf8"));
if (!Array.isArray(replies) || replies.length === 0) {
  console.error(
    "usage: server.mjs SCENARIO.json [--port N] [--log FILE]   (a scenario is a non-empty JSON list of replies)",
  );
  process.exit(2);
}

const nextReply = scriptOf(replies);
const log = (entry) => options.log && appendFileSync(options.log, `${JSON.stringify(entry)}\n`);
let count = 0;

async function handle(req, res) {
  const chunks = [];
  for await (const chunk of req) chunks.push(chunk);
  const path = req.url.split("?")[0];
  const entry = { n: ++count, time: new Date().toISOString(), method: req.method, path };
  const api = req.method === "POST" && APIS.find((candidate) => candidate.path.test(path));
  if (!api) {
    log({ ...entry, kind: "other" });
    if (/count_?tokens$/i.test(path))
      return sendJson(res, { body: { input_tokens: TOKENS_IN, totalTokens: TOKENS_IN } });
    return sendJson(res, { status: 404, body: { error: { message: `mock-model: no route for ${path}` } } });
  }

  const body = JSON.parse(Buffer.concat(chunks).toString());
  const { messages, tools } = api.read(body);
  const system = textOf(messages.filter(isSystem));
  const model = body.model ?? path.match(/models\/([^:]+)/)?.[1];
  const side = isSideRequest(system, tools);
  const reply = side ? { text: "Mock session" } : nextReply();
  log({
    ...entry,
    kind: side ? "side" : "turn",
    api: api.name,
    model,
    system,
    messages: messages.filter((message) => !isSystem(message)),
    tools: tools.map((tool) => tool.name),
    reply,
    body,
  });

  if (reply.hang) return;
  if (reply.delayMs) await sleep(reply.delayMs);
  if (reply.error || reply.status) return sendJson(res, failureOf(api, reply));
  const turn = toTurn(reply, tools);
  const meta = { id: `mock${randomBytes(4).toString("hex")}`, model }; // unique even when a session outlives the server
  if (body.stream || path.includes(":stream")) return sendEvents(res, api, api.events(turn, meta), reply.headers);
  sendJson(res, { headers: reply.headers, body: api.whole(turn, meta) });
}

const server = createServer((req, res) =>
  handle(req, res).catch((error) => {
    console.error(`mock-model: ${error.message}`);
    if (res.headersSent) res.end();
    else sendJson(res, { status: 400, body: { error: { message: `mock-model: ${error.message}` } } });
  }),
);
server.listen(Number(options.port), "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
