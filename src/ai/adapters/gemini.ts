import type { Adapter, LaunchRequest, Step } from "../adapter.ts";
import { hasFlag, toAction, withoutFlags } from "../adapter.ts";
import { pick, sumAt, textAt } from "../tool-output.ts";

const REFUSALS = new Map<string, "absent" | "denied">([
  ["tool_not_registered", "absent"],
  ["policy_violation", "denied"],
]);

export const gemini: Adapter = {
  interactive: (prompt) => ["gemini", `--prompt-interactive=${prompt}`],
  install: "npm install -g @google/gemini-cli",
  login: "gemini",
  apiKeyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
  reportsCost: false,
  allowNote:
    "gemini may edit files and run what `allow` or its own settings name; with no command named, it has no shell at all.",
  deniedUnless: "named",
  launch: (request) => ({
    args: [
      "--output-format",
      "stream-json",
      "--skip-trust",
      ...(request.session ? ["--resume", request.session] : []),
      ...approvedArgs(request),
    ],
  }),
  read(event) {
    const id = textAt(event, "tool_id");
    const passed = textAt(event, "status") === "success";
    switch (textAt(event, "type")) {
      case "init":
        return [
          { type: "session", id: textAt(event, "session_id") },
          { type: "model", name: textAt(event, "model") },
        ];
      case "message":
        if (textAt(event, "role") !== "assistant") return [];
        return [{ type: "text", text: textAt(event, "content"), partial: true }];
      case "tool_use":
        return [
          { type: "action_started", id, action: toAction(textAt(event, "tool_name"), pick(event, "parameters")) },
        ];
      case "tool_result": {
        const outcome = passed ? "ok" : (REFUSALS.get(textAt(event, "error.type")) ?? "failed");
        return [{ type: "action_ended", id, outcome }];
      }
      case "result": {
        const [input_tokens, output_tokens] = [sumAt(event, "stats.input_tokens"), sumAt(event, "stats.output_tokens")];
        const outcome: Step = passed
          ? { type: "succeeded" }
          : { type: "failed", error: { text: textAt(event, "error.message") } };
        return [{ type: "usage", usage: { input_tokens, output_tokens } }, outcome, { type: "finished" }];
      }
      default:
        return [];
    }
  },
};

const MODE_FLAGS = ["--approval-mode"];
const MODE_SWITCHES = ["--yolo", "-y"];

/** gemini refuses a second choice of mode, so the user's stands, except in a read-only call. */
function approvedArgs({ permissions: { readOnly, all, web, commands }, args }: LaunchRequest): string[] {
  if (readOnly) return ["--approval-mode=default", ...withoutFlags(args, MODE_FLAGS, MODE_SWITCHES)];
  // A bracket or a comma would end the rule early, so a command that has one gets none.
  const rules = commands.filter((command) => !/[(),]/.test(command)).map((command) => `run_shell_command(${command})`);
  return [
    ...(hasFlag(args, ...MODE_FLAGS, ...MODE_SWITCHES) ? [] : [`--approval-mode=${all ? "yolo" : "auto_edit"}`]),
    ...[...rules, ...(web ? ["web_fetch", "google_web_search"] : [])].map((rule) => `--allowed-tools=${rule}`),
    ...args,
  ];
}
