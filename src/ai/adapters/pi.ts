import type { Adapter, Step } from "../adapter.ts";
import { toAction } from "../adapter.ts";
import { itemsAt, numberAt, pick, sumAt, textAt } from "../tool-output.ts";

export const pi: Adapter = {
  // pi reads an argument that starts with a dash as a flag, and one that starts with @ as a file.
  interactive: (prompt) => ["pi", prompt.replace(/^(?=[-@])/, " ")],
  install: "npm install -g @earendil-works/pi-coding-agent",
  login: "pi",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
  reportsCost: true,
  allowNote: "pi permits every edit and command by itself, so `allow` holds nothing back.",
  deniedUnless: "never",
  launch: ({ permissions, args, session }) => ({
    args: [
      "--mode",
      "json",
      ...(session ? ["--session", session] : []),
      ...args,
      ...(permissions.readOnly ? ["--tools", "read,grep,find,ls", "--no-mcp"] : []),
    ],
  }),
  read(event) {
    const id = textAt(event, "toolCallId");
    switch (textAt(event, "type")) {
      case "session":
        return [{ type: "session", id: textAt(event, "id") }];
      case "message_end":
        return textAt(event, "message.role") === "assistant" ? readMessage(pick(event, "message")) : [];
      case "tool_execution_start":
        return [{ type: "action_started", id, action: toAction(textAt(event, "toolName"), pick(event, "args")) }];
      case "tool_execution_end": {
        const failure = /^Tool \S+ not found$/.test(textAt(event, "result.content.0.text")) ? "absent" : "failed";
        return [{ type: "action_ended", id, outcome: pick(event, "isError") ? failure : "ok" }];
      }
      case "auto_retry_start":
        return [{ type: "retrying", error: { text: textAt(event, "errorMessage") } }];
      case "agent_settled":
        return [{ type: "finished" }];
      default:
        return [];
    }
  },
};

function readMessage(message: unknown): Step[] {
  const usage = {
    input_tokens: sumAt(message, "usage.input", "usage.cacheRead", "usage.cacheWrite"),
    output_tokens: sumAt(message, "usage.output"),
    cost_usd: numberAt(message, "usage.cost.total"),
  };
  const texts = itemsAt(message, "content").map((block) => textAt(block, "text"));
  const steps: Step[] = [
    { type: "model", name: textAt(message, "model") },
    { type: "usage", usage },
    { type: "text", text: texts.filter(Boolean).join("\n") },
  ];
  const reason = textAt(message, "stopReason");
  if (reason === "toolUse") return steps;
  if (reason === "stop") return [...steps, { type: "succeeded" }];
  const text = textAt(message, "errorMessage") || `the model stopped early (${reason})`;
  return [...steps, { type: "failed", error: { text } }];
}
