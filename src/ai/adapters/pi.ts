import type { Adapter, StreamEvent } from "../adapter.ts";
import { actionStarted, byField, itemsAt, pick, textAt, usageAt } from "../output.ts";

export const pi: Adapter = {
  // pi reads an argument that starts with a dash as a flag, and one that starts with @ as a file.
  interactive: (prompt) => ["pi", prompt.replace(/^(?=[-@])/, " ")],
  install: "npm install -g @earendil-works/pi-coding-agent",
  minimumVersion: "1.0.4",
  login: "pi",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
  reportsCost: true,
  allowNote: "pi permits every edit and command by itself, so `allow` holds nothing back.",
  deniedUnless: "never",
  launch({ permissions, args, session }) {
    const readOnly = permissions.readOnly ? ["--tools", "read,grep,find,ls", "--no-mcp"] : [];
    return { args: ["--mode", "json", ...(session ? ["--session", session] : []), ...args, ...readOnly] };
  },
  read: byField("type", {
    session: (event) => [{ type: "session", id: textAt(event, "id") }],
    message_end: (event) => (textAt(event, "message.role") === "assistant" ? readMessage(pick(event, "message")) : []),
    tool_execution_start: (event) => [actionStarted(event, "toolCallId", "toolName", "args")],
    tool_execution_end(event) {
      const failure = /^Tool \S+ not found$/.test(textAt(event, "result.content.0.text")) ? "absent" : "failed";
      const outcome = pick(event, "isError") ? failure : "ok";
      return [{ type: "action_ended", id: textAt(event, "toolCallId"), outcome }];
    },
    auto_retry_start: (event) => [
      { type: "retrying", error: { text: textAt(event, "errorMessage") }, transient: true },
    ],
    agent_settled: () => [{ type: "finished" }],
  }),
};

function readMessage(message: unknown): StreamEvent[] {
  const usage = usageAt(pick(message, "usage"), ["input", "cacheRead", "cacheWrite"], ["output"], "cost.total");
  const texts = itemsAt(message, "content").map((block) => textAt(block, "text"));
  const events: StreamEvent[] = [
    { type: "model", name: textAt(message, "model") },
    { type: "usage", usage },
    { type: "text", text: texts.filter(Boolean).join("\n") },
  ];
  const reason = textAt(message, "stopReason");
  if (reason === "toolUse") return events;
  if (reason === "stop") return [...events, { type: "succeeded" }];
  const text = textAt(message, "errorMessage") || `the model stopped early (${reason})`;
  const status = Number(/^[45]\d\d\b/.exec(text)?.[0]) || undefined;
  return [...events, { type: "failed", error: { text, status } }];
}
