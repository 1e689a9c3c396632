import { parseJson } from "../../os/files.ts";
import type { Adapter, Permissions, Step } from "../adapter.ts";
import { toAction } from "../adapter.ts";
import { instantAt, numberAt, pick, textAt } from "../tool-output.ts";

export const copilot: Adapter = {
  interactive: (prompt) => ["copilot", `--interactive=${prompt}`],
  install: "npm install -g @github/copilot",
  login: "copilot login",
  apiKeyVariables: ["COPILOT_PROVIDER_API_KEY"],
  reportsCost: false,
  allowNote:
    "copilot may edit files and run what `allow` or its own settings name; a command that it may run is not sandboxed.",
  deniedUnless: "named",
  launch({ permissions, args, session }) {
    // copilot names its session only in its last line, which a killed call never prints.
    const id = session ?? crypto.randomUUID();
    const flags = ["--output-format", "json", "--no-ask-user", session ? `--resume=${id}` : `--session-id=${id}`];
    return { args: [...flags, ...permissionFlags(permissions), ...args], session: id };
  },
  read(event) {
    const data = pick(event, "data");
    const id = textAt(data, "toolCallId");
    switch (textAt(event, "type")) {
      case "model.call_start":
        return [
          { type: "model", name: textAt(data, "model") },
          { type: "reset", at: undefined },
        ];
      case "assistant.message":
        return [{ type: "text", text: textAt(data, "content") }];
      case "tool.execution_start":
        return [{ type: "action_started", id, action: toAction(textAt(data, "toolName"), pick(data, "arguments")) }];
      case "tool.execution_complete":
        return [{ type: "action_ended", id, outcome: outcomeOf(data) }];
      case "model.call_failure":
        return [{ type: "reset", at: instantAt(parseJson(textAt(data, "errorMessage")), "resets_at") }];
      case "session.error": {
        const kind = textAt(data, "errorType") === "authentication" ? "logged-out" : undefined;
        return [
          { type: "failed", error: { text: textAt(data, "message"), kind, status: numberAt(data, "statusCode") } },
        ];
      }
      case "result":
        return [
          { type: "session", id: textAt(event, "sessionId") },
          ...(pick(event, "exitCode") === 0 ? [{ type: "succeeded" } as const] : []),
          { type: "finished" },
        ];
      default:
        return [];
    }
  },
};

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

function outcomeOf(data: unknown): (Step & { type: "action_ended" })["outcome"] {
  if (pick(data, "success") === true) return "ok";
  if (textAt(data, "error.code") === "denied") return "denied";
  return /^Tool .* does not exist/.test(textAt(data, "error.message")) ? "absent" : "failed";
}
