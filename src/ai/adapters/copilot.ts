import { parseJson } from "../../os/files.ts";
import { type Adapter, errorKinds, type Permissions, type StreamEvent } from "../adapter.ts";
import { actionStarted, byField, instantAt, lookUp, numberAt, pick, textAt } from "../output.ts";

/** The values of `errorCode` and of the coarser `errorType`. A `rate_limit` may also be a throttle. */
const ERRORS = errorKinds({
  limit: ["user_weekly_rate_limited"],
  account: ["billing_not_configured", "authorization", "policy"],
  "logged-out": ["authentication"],
  "no-credit": ["quota"],
  context: ["context_limit"],
});

export const copilot: Adapter = {
  interactive: (prompt) => ["copilot", `--interactive=${prompt}`],
  install: "npm install -g @github/copilot",
  minimumVersion: "1.0.51",
  login: "copilot login",
  apiKeyVariables: ["COPILOT_PROVIDER_API_KEY"],
  reportsCost: false,
  allowNote:
    "copilot may edit files and run what `allow` or its own settings name; a command that it may run is not sandboxed.",
  deniedUnless: "named",
  launch({ permissions, folders, args, session }) {
    // copilot names its session only in its last line, which a killed call never prints.
    const id = session ?? crypto.randomUUID();
    const flags = ["--output-format", "json", "--no-ask-user", session ? `--resume=${id}` : `--session-id=${id}`];
    const added = folders.map((folder) => `--add-dir=${folder}`);
    return { args: [...flags, ...permissionFlags(permissions), ...added, ...args], session: id };
  },
  // A sub-agent's actions count, but its words, its model and its errors are not the turn's.
  read: (event) => (pick(event, "agentId") && !textAt(event, "type").startsWith("tool.") ? [] : readEvent(event)),
};

const readEvent = byField("type", {
  "model.call_start": (event) => [
    { type: "model", name: textAt(event, "data.model") },
    { type: "reset", at: undefined },
  ],
  "assistant.message": (event) => [{ type: "text", text: textAt(event, "data.content") }],
  "tool.execution_start": (event) => [actionStarted(pick(event, "data"), "toolCallId", "toolName", "arguments")],
  "tool.execution_complete": (event) => [actionEnded(pick(event, "data"))],
  "model.call_failure": (event) => [
    { type: "reset", at: instantAt(parseJson(textAt(event, "data.errorMessage")), "resets_at") },
  ],
  "session.error"(event) {
    const text = textAt(event, "data.message");
    const kind = lookUp(ERRORS, event, "data.errorCode") ?? lookUp(ERRORS, event, "data.errorType");
    const status = textAt(event, "data.errorType") === "rate_limit" ? 429 : numberAt(event, "data.statusCode");
    return [{ type: "failed", error: { text, kind, status, ofRequest: true } }];
  },
  result: (event) => [
    { type: "session", id: textAt(event, "sessionId") },
    ...(pick(event, "exitCode") === 0 ? [{ type: "succeeded" } as const] : []),
    { type: "finished" },
  ],
});

function permissionFlags({ readOnly, all, web, commands }: Permissions): string[] {
  if (readOnly) return ["--available-tools=view,grep,rg,glob", "--deny-tool=write", "--deny-tool=shell"];
  if (all) return ["--allow-all"];
  const rules = ["write", ...new Set(commands.flatMap(commandRule))];
  return [...rules.map((rule) => `--allow-tool=${rule}`), ...(web ? ["--allow-all-urls"] : [])];
}

/** copilot knows a command by its program, and by its subcommand only for git and gh. */
function commandRule(command: string): string[] {
  const stem = /^(?:(?:git|gh)(?: [a-z][\w-]*)?|[\w./+-]+)(?=\s|$)/.exec(command)?.[0];
  return stem ? [`shell(${stem}:*)`] : [];
}

function actionEnded(data: unknown): StreamEvent {
  const absent = /^Tool .* does not exist/.test(textAt(data, "error.message"));
  const failure = textAt(data, "error.code") === "denied" ? "denied" : absent ? "absent" : "failed";
  const outcome = pick(data, "success") === true ? "ok" : failure;
  return { type: "action_ended", id: textAt(data, "toolCallId"), outcome };
}
