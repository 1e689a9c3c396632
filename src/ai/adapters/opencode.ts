import type { Adapter, Step } from "../adapter.ts";
import { hasFlag, toAction } from "../adapter.ts";
import { numberAt, pick, sumAt, textAt } from "../tool-output.ts";

const READ_ONLY = { "*": "deny", edit: "deny", bash: "deny", read: "allow", grep: "allow", glob: "allow" };
const REFUSAL = /^The user (rejected permission|has specified a rule)/;

export const opencode: Adapter = {
  interactive: (prompt) => ["opencode", `--prompt=${prompt}`],
  install: "npm install -g opencode-ai",
  login: "opencode auth login",
  apiKeyVariables: ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
  reportsCost: true,
  allowNote: "opencode permits every edit and command by itself, so `allow` holds nothing back.",
  deniedUnless: "all",
  launch: ({ permissions, args, session }) => ({
    args: [
      "run",
      "--format",
      "json",
      // Only its log tells of a usage limit: it sleeps through one without a word on stdout.
      "--print-logs",
      "--log-level",
      "ERROR",
      // Without a title it spends a request on making one up.
      ...(session ? ["--session", session] : hasFlag(args, "--title") ? [] : ["--title", "decree"]),
      ...(permissions.all ? ["--auto"] : []),
      ...args,
    ],
    env: permissions.readOnly ? { OPENCODE_PERMISSION: JSON.stringify(READ_ONLY) } : {},
  }),
  read: (event) => [{ type: "session", id: textAt(event, "sessionID") }, ...readPart(event, pick(event, "part"))],
  readLog(line) {
    const text = /message="stream error".* small=false .*error\.error="(?:AI_\w+: )?(.*)"/.exec(
      line.slice(0, 4000),
    )?.[1];
    if (text === undefined) return [];
    const id = (/ mode=primary /.test(line) && / session\.id=(\S+)/.exec(line)?.[1]) || "";
    return [
      { type: "session", id },
      { type: "retrying", error: { text }, silently: true },
    ];
  },
};

function readPart(event: unknown, part: unknown): Step[] {
  switch (textAt(event, "type")) {
    case "step_start":
      return [{ type: "text", text: "" }];
    case "text":
      return [{ type: "text", text: textAt(part, "text") }];
    case "tool_use":
      return readToolUse(part);
    case "step_finish": {
      const usage = {
        input_tokens: sumAt(part, "tokens.input", "tokens.cache.read", "tokens.cache.write"),
        output_tokens: sumAt(part, "tokens.output", "tokens.reasoning"),
        cost_usd: numberAt(part, "cost"),
      };
      return [{ type: "usage", usage }, ...(textAt(part, "reason") === "stop" ? [{ type: "succeeded" } as const] : [])];
    }
    case "error": {
      const name = textAt(event, "error.name");
      const text = textAt(event, "error.data.message") || name;
      const kind = name === "ProviderAuthError" ? "logged-out" : undefined;
      return [{ type: "failed", error: { text, kind, status: numberAt(event, "error.data.statusCode") } }];
    }
    default:
      return [];
  }
}

function readToolUse(part: unknown): Step[] {
  const [id, error] = [textAt(part, "callID"), textAt(part, "state.error")];
  const failure = REFUSAL.test(error) ? "denied" : /unavailable tool/.test(error) ? "absent" : "failed";
  return [
    { type: "action_started", id, action: toAction(textAt(part, "tool"), pick(part, "state.input")) },
    { type: "action_ended", id, outcome: textAt(part, "state.status") === "completed" ? "ok" : failure },
  ];
}
