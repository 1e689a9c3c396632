import { sumUsage } from "../../runs/calls.ts";
import { type Adapter, errorKinds, type Permissions, type StreamEvent } from "../adapter.ts";
import {
  actionStarted,
  byField,
  instantAt,
  itemsAt,
  lookUp,
  numberAt,
  pick,
  textAt,
  toAction,
  usageAt,
} from "../output.ts";

const STREAM_FLAGS = ["--output-format", "stream-json", "--verbose"];
const INPUT_TOKENS = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
const MODEL_INPUT_TOKENS = ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"];

/** The values of `api_error` and of the coarser `error`. A `rate_limit` may be a limit or a throttle. */
const ERRORS = errorKinds({
  outage: ["no_response", "computer_slept", "oauth_refresh_lock_timeout", "server_error", "overloaded"],
  "logged-out": [
    "oauth_refresh_store_refused",
    "oauth_refresh_disk_full",
    "stored_login_refused",
    "named_profile_unusable",
    "authentication_failed",
    "cloud_credential_error",
  ],
  account: [
    "request_forbidden",
    "network_edge_blocked",
    "oauth_org_not_allowed",
    "account_on_hold",
    "verification_required",
  ],
  "no-credit": ["long_context_credits_required", "billing_error"],
  version: ["claude_code_version_too_old"],
  failed: ["dlp_request_denied", "safety_monitor_blocked", "max_output_tokens"],
  model: ["model_not_found"],
});

export const claude: Adapter = {
  interactive: (prompt) => ["claude", "--", prompt],
  install: "npm install -g @anthropic-ai/claude-code",
  minimumVersion: "2.0.31",
  login: "claude auth login",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  reportsCost: true,
  allowNote:
    "claude may edit files and run what `allow` or its own settings name; a command that it may run is not sandboxed.",
  deniedUnless: "named",
  launch({ permissions, folders, args, session }) {
    const added = folders.flatMap((folder) => ["--add-dir", folder]);
    const resume = session ? ["--resume", session] : [];
    return { args: ["-p", ...permissionFlags(permissions), ...added, ...STREAM_FLAGS, ...resume, ...args] };
  },
  read: byField("type", {
    system: byField("subtype", {
      init: readInit,
      model_fallback: (event) => [{ type: "model", name: textAt(event, "fallback_model") }],
      background_tasks_changed: (event) => [{ type: "background", busy: itemsAt(event, "tasks").length > 0 }],
      permission_denied: (event) => [{ type: "action_ended", id: textAt(event, "tool_use_id"), outcome: "denied" }],
      api_retry: (event) => [
        { type: "retrying", error: { text: textAt(event, "error"), status: numberAt(event, "error_status") } },
      ],
    }),
    rate_limit_event: (event) => readRateLimit(pick(event, "rate_limit_info")),
    assistant: (event) => (pick(event, "error") ? readError(event) : readMessage(pick(event, "message"))),
    user: (event) => itemsAt(event, "message.content").flatMap(readToolResult),
    result: readResult,
  }),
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

function readInit(event: unknown): StreamEvent[] {
  return [
    { type: "session", id: textAt(event, "session_id") },
    { type: "model", name: textAt(event, "model") },
    { type: "text", text: "" },
    ...(/^(none)?$/.test(textAt(event, "apiKeySource")) ? [] : [{ type: "billing", billing: "api-key" } as const]),
  ];
}

/** Only a subscription has these events. */
function readRateLimit(info: unknown): StreamEvent[] {
  const overage = pick(info, "isUsingOverage") === true;
  const spent = textAt(info, "status") === "rejected" && !overage;
  const at = spent ? instantAt(info, "resetsAt") : undefined;
  const needsCredit = spent && !at && /credit|spend_cap/.test(textAt(info, "overageDisabledReason"));
  return [
    { type: "billing", billing: overage ? "overage" : "subscription" },
    { type: "reset", at },
    ...(needsCredit ? [{ type: "cause", error: { text: "", kind: "no-credit" } } as const] : []),
  ];
}

/** An API error is dressed as a message, and its text comes again in the result. A sub-agent's is not the turn's. */
function readError(event: unknown): StreamEvent[] {
  const kind = lookUp(ERRORS, event, "api_error") ?? lookUp(ERRORS, event, "error");
  return kind && !pick(event, "parent_tool_use_id") ? [{ type: "cause", error: { text: "", kind } }] : [];
}

/** A turn that is killed has no result, and then these tokens are all that is known of what it used. */
function readMessage(message: unknown): StreamEvent[] {
  const usage = usageAt(pick(message, "usage"), INPUT_TOKENS, ["output_tokens"]);
  const blocks = itemsAt(message, "content").flatMap(readBlock);
  return [{ type: "unpriced", message: textAt(message, "id"), usage }, ...blocks];
}

const readBlock = byField("type", {
  text: (block) => [{ type: "text", text: textAt(block, "text") }],
  tool_use: (block) => [actionStarted(block, "id", "name", "input")],
});

function readToolResult(block: unknown): StreamEvent[] {
  if (textAt(block, "type") !== "tool_result") return [];
  const failure = /^<tool_use_error>.*No such tool/.test(textAt(block, "content")) ? "absent" : "failed";
  const outcome = pick(block, "is_error") ? failure : "ok";
  return [{ type: "action_ended", id: textAt(block, "tool_use_id"), outcome }];
}

function readResult(event: unknown): StreamEvent[] {
  const denials = itemsAt(event, "permission_denials").map(
    (denial): StreamEvent => ({
      type: "action_ended",
      id: textAt(denial, "tool_use_id"),
      outcome: "denied",
      action: toAction(textAt(denial, "tool_name"), pick(denial, "tool_input")),
    }),
  );
  // The totals leave out the tokens of sub-agents and compaction, and count a resumed session's earlier cost again.
  const models = itemsAt(event, "model_usage_since_last_result");
  const usage = pick(event, "model_usage_since_last_result")
    ? sumUsage(models.map((model) => usageAt(model, MODEL_INPUT_TOKENS, ["outputTokens"], "costUSD")))
    : {
        ...usageAt(pick(event, "usage"), INPUT_TOKENS, ["output_tokens"]),
        cost_usd: numberAt(event, "total_cost_usd"),
      };
  const session: StreamEvent = { type: "session", id: textAt(event, "session_id") };
  return [session, ...denials, { type: "usage", usage }, readOutcome(event), { type: "finished" }];
}

function readOutcome(event: unknown): StreamEvent {
  const [answer, subtype] = [textAt(event, "result"), textAt(event, "subtype")];
  if (pick(event, "is_error") === false && !subtype.startsWith("error")) return { type: "succeeded", answer };
  const text = answer || textAt(event, "errors.0") || subtype;
  const kind = textAt(event, "api_error") === "usage_limit_reached" ? "limit" : lookUp(ERRORS, event, "api_error");
  const ofRequest = textAt(event, "terminal_reason") === "api_error";
  return { type: "failed", error: { text, kind, ofRequest, status: numberAt(event, "api_error_status") } };
}
