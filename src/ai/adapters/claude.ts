import type { Usage } from "../../runs/calls.ts";
import type { Adapter, Permissions, Step, ToolError } from "../adapter.ts";
import { toAction } from "../adapter.ts";
import { instantAt, itemsAt, numberAt, pick, sumAt, textAt } from "../tool-output.ts";

export const claude: Adapter = {
  interactive: (prompt) => ["claude", "--", prompt],
  install: "npm install -g @anthropic-ai/claude-code",
  login: "claude auth login",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  reportsCost: true,
  allowNote:
    "claude may edit files and run what `allow` or its own settings name; a command that it may run is not sandboxed.",
  deniedUnless: "named",
  launch: ({ permissions, args, session }) => ({
    args: [
      "-p",
      ...permissionFlags(permissions),
      "--output-format",
      "stream-json",
      "--verbose",
      ...(session ? ["--resume", session] : []),
      ...args,
    ],
  }),
  read(event) {
    switch (textAt(event, "type")) {
      case "system":
        return readSystem(event);
      case "rate_limit_event":
        return readRateLimit(pick(event, "rate_limit_info"));
      case "assistant":
        // An API error is dressed as a message, and comes again in the result.
        return pick(event, "error") ? [] : readMessage(pick(event, "message"));
      case "user":
        return itemsAt(event, "message.content").flatMap(readToolResult);
      case "result":
        return readResult(event);
      default:
        return [];
    }
  },
};

function permissionFlags({ readOnly, all, web, commands }: Permissions): string[] {
  if (readOnly) return ["--tools", "Read,Grep,Glob", "--strict-mcp-config"];
  // Tools by name, because claude refuses to bypass its permissions for root.
  const rules = [
    ...(all ? ["Bash", "Read", "Edit", "Write", "NotebookEdit"] : commands.flatMap(commandRules)),
    ...(web ? ["WebFetch", "WebSearch"] : []),
  ];
  return ["--permission-mode", "acceptEdits", ...(rules.length > 0 ? ["--allowedTools", ...rules] : [])];
}

/** A bracket would end the rule early, so a command that has one gets none. */
function commandRules(command: string): string[] {
  return /[()]/.test(command) ? [] : [`Bash(${command})`, `Bash(${command} *)`];
}

function readSystem(event: unknown): Step[] {
  switch (textAt(event, "subtype")) {
    case "init":
      return [
        { type: "session", id: textAt(event, "session_id") },
        { type: "model", name: textAt(event, "model") },
        { type: "text", text: "" },
        ...(/^(none)?$/.test(textAt(event, "apiKeySource")) ? [] : [{ type: "billing", billing: "api-key" } as const]),
      ];
    case "background_tasks_changed":
      return [{ type: "background", busy: itemsAt(event, "tasks").length > 0 }];
    case "permission_denied":
      return [{ type: "action_ended", id: textAt(event, "tool_use_id"), outcome: "denied" }];
    case "api_retry":
      return [{ type: "retrying", error: { text: textAt(event, "error"), status: numberAt(event, "error_status") } }];
    default:
      return [];
  }
}

/** Only a subscription has these events. */
function readRateLimit(info: unknown): Step[] {
  const overage = pick(info, "isUsingOverage") === true;
  const spent = textAt(info, "status") === "rejected" && !overage;
  return [
    { type: "billing", billing: overage ? "overage" : "subscription" },
    { type: "reset", at: spent ? instantAt(info, "resetsAt") : undefined },
  ];
}

/** A turn that is killed has no result, and then these tokens are all that is known of what it used. */
function readMessage(message: unknown): Step[] {
  const usage = readTokens(pick(message, "usage"));
  return [
    { type: "unpriced", message: textAt(message, "id"), usage },
    ...itemsAt(message, "content").flatMap(readBlock),
  ];
}

function readTokens(usage: unknown): Usage {
  return {
    input_tokens: sumAt(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
    output_tokens: sumAt(usage, "output_tokens"),
  };
}

function readBlock(block: unknown): Step[] {
  if (textAt(block, "type") === "text") return [{ type: "text", text: textAt(block, "text") }];
  if (textAt(block, "type") !== "tool_use") return [];
  const action = toAction(textAt(block, "name"), pick(block, "input"));
  return [{ type: "action_started", id: textAt(block, "id"), action }];
}

function readToolResult(block: unknown): Step[] {
  if (textAt(block, "type") !== "tool_result") return [];
  const failure = /^<tool_use_error>.*No such tool/.test(textAt(block, "content")) ? "absent" : "failed";
  return [
    { type: "action_ended", id: textAt(block, "tool_use_id"), outcome: pick(block, "is_error") ? failure : "ok" },
  ];
}

function readResult(event: unknown): Step[] {
  const denials = itemsAt(event, "permission_denials").map(
    (denial): Step => ({
      type: "action_ended",
      id: textAt(denial, "tool_use_id"),
      outcome: "denied",
      action: toAction(textAt(denial, "tool_name"), pick(denial, "tool_input")),
    }),
  );
  // A resumed session's total counts its earlier turns again.
  const sinceLast = itemsAt(event, "model_usage_since_last_result").map((model) => sumAt(model, "costUSD"));
  const usage = {
    ...readTokens(pick(event, "usage")),
    cost_usd: sinceLast.length > 0 ? sinceLast.reduce((a, b) => a + b) : numberAt(event, "total_cost_usd"),
  };
  const passed = pick(event, "is_error") === false && !textAt(event, "subtype").startsWith("error");
  const outcome: Step = passed
    ? { type: "succeeded", answer: textAt(event, "result") }
    : { type: "failed", error: readError(event) };
  return [
    { type: "session", id: textAt(event, "session_id") },
    ...denials,
    { type: "usage", usage },
    outcome,
    { type: "finished" },
  ];
}

function readError(event: unknown): ToolError {
  return {
    text: textAt(event, "result") || textAt(event, "errors.0") || textAt(event, "subtype"),
    kind: textAt(event, "api_error") === "usage_limit_reached" ? "limit" : undefined,
    status: numberAt(event, "api_error_status"),
  };
}
