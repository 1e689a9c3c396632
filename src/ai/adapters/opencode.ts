import { parseJson } from "../../os/files.ts";
import { sumUsage, type Usage } from "../../runs/calls.ts";
import { type Adapter, errorKinds, hasFlag, type StreamEvent } from "../adapter.ts";
import { readNotice } from "../notices.ts";
import { actionStarted, byField, itemsAt, lookUp, numberAt, pick, textAt, usageAt } from "../output.ts";

const READ_ONLY = { "*": "deny", edit: "deny", bash: "deny", read: "allow", grep: "allow", glob: "allow" };
const REFUSAL = /^The user (rejected permission|has specified a rule)/;
/** Only its log tells of a usage limit: it sleeps through one without a word on stdout. */
const LOG_FLAGS = ["--print-logs", "--log-level", "ERROR"];
const STREAM_ERROR = /message="stream error".* small=false .*error\.error="(?:AI_\w+: )?(.*)"/;
const INPUT_TOKENS = ["tokens.input", "tokens.cache.read", "tokens.cache.write"];
const LOGGED_ERROR = / message=failed .*?\berror="(\w+): ([^"]*)/;
const ERRORS = errorKinds({
  "logged-out": ["ProviderAuthError", "ProviderNoProvidersError"],
  setup: ["ProviderInitError"],
  model: ["ProviderModelNotFoundError", "ProviderNoModelsError", "ProviderNotFoundError"],
  outage: ["ProviderHeaderTimeoutError", "ProviderResponseStreamError"],
  context: ["ContextOverflowError"],
  failed: ["ContentFilterError", "MessageOutputLengthError"],
});

export const opencode: Adapter = {
  interactive: (prompt) => ["opencode", `--prompt=${prompt}`],
  install: "npm install -g opencode-ai",
  minimumVersion: "1.18.0",
  login: "opencode auth login",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
  reportsCost: true,
  allowNote: "opencode permits every edit and command by itself, so `allow` holds nothing back.",
  deniedUnless: "all",
  launch({ permissions, folders, args, session }) {
    // Without a title it spends a request on making one up.
    const which = session ? ["--session", session] : hasFlag(args, "--title") ? [] : ["--title", "decree"];
    const outside = Object.fromEntries(folders.map((folder) => [`${folder}/*`, "allow"]));
    const rules = {
      ...(permissions.readOnly ? READ_ONLY : parseJson<object>(process.env.OPENCODE_PERMISSION ?? "")),
      ...(folders.length > 0 && { external_directory: outside }),
    };
    return {
      args: ["run", "--format", "json", ...LOG_FLAGS, ...which, ...(permissions.all ? ["--auto"] : []), ...args],
      env: permissions.readOnly || folders.length > 0 ? { OPENCODE_PERMISSION: JSON.stringify(rules) } : {},
    };
  },
  read: (event) => [{ type: "session", id: textAt(event, "sessionID") }, ...readEvent(event)],
  readLog(line) {
    const start = line.slice(0, 4000);
    // On stdout, such an error is only an "Unexpected server error".
    const [, name, said = ""] = LOGGED_ERROR.exec(start) ?? [];
    const kind = lookUp(ERRORS, { name }, "name");
    if (kind) return [{ type: "cause", error: { text: said, kind } }];
    const text = STREAM_ERROR.exec(start)?.[1];
    if (text === undefined) return [];
    const id = (/ mode=primary /.test(start) && / session\.id=(\S+)/.exec(start)?.[1]) || "";
    // A sub-agent prints nothing while it works, so its silence after a passing error is no sleep.
    const silently = id !== "" || readNotice(text, Date.now())?.kind === "limit";
    return [
      { type: "session", id },
      { type: "retrying", error: { text }, silently },
    ];
  },
};

const readEvent = byField("type", {
  step_start: () => [{ type: "text", text: "" }],
  text: (event) => [{ type: "text", text: pick(event, "part.synthetic") ? "" : textAt(event, "part.text") }],
  tool_use(event) {
    const error = textAt(event, "part.state.error");
    const failure = REFUSAL.test(error) ? "denied" : /unavailable tool/.test(error) ? "absent" : "failed";
    const outcome = textAt(event, "part.state.status") === "completed" ? "ok" : failure;
    const started = actionStarted(pick(event, "part"), "callID", "tool", "state.input");
    const usage = textAt(event, "part.tool") === "task" ? [subAgentEnded(pick(event, "part.state"))] : [];
    return [started, { type: "action_ended", id: textAt(event, "part.callID"), outcome }, ...usage];
  },
  step_finish: (event) => [
    { type: "usage", usage: usageOf(pick(event, "part")) },
    ...(textAt(event, "part.reason") === "stop" ? [{ type: "succeeded" } as const] : []),
  ],
  error(event) {
    const name = textAt(event, "error.name");
    const text = textAt(event, "error.data.message") || name;
    const [kind, status] = [lookUp(ERRORS, event, "error.name"), numberAt(event, "error.data.statusCode")];
    return [{ type: "failed", error: { text, kind, status, ofRequest: name === "APIError" } }];
  },
});

function usageOf(step: unknown): Usage {
  return usageAt(step, INPUT_TOKENS, ["tokens.output", "tokens.reasoning"], "cost");
}

/** A sub-agent has a session of its own. A later task may go on with it, so only this task's messages count. */
function subAgentEnded(task: unknown): StreamEvent {
  const session = textAt(task, "metadata.sessionId");
  const [start, end] = [numberAt(task, "time.start"), numberAt(task, "time.end")];
  if (!/^\w+$/.test(session) || !start || !end) return { type: "usage", usage: { uncounted_agents: 1 } };
  const isOfTask = (message: unknown): boolean => {
    const created = numberAt(message, "info.time.created") ?? 0;
    return created >= start && created <= end;
  };
  const readUsage = (record: unknown): Usage | undefined => {
    const messages = itemsAt(record, "messages").filter(isOfTask);
    if (messages.length === 0) return undefined;
    const parts = messages.flatMap((message) => itemsAt(message, "parts"));
    const steps = parts.filter((part) => textAt(part, "type") === "step-finish");
    // It may still be at work in the background, or have had sub-agents of its own.
    const isPartial = pick(task, "metadata.background") || parts.some((part) => textAt(part, "tool") === "task");
    return { ...sumUsage(steps.map(usageOf)), uncounted_agents: isPartial ? 1 : undefined };
  };
  return { type: "sub_agent", subAgent: { args: ["export", session], readUsage } };
}
