import { type Adapter, hasFlag, type LaunchRequest, type ToolError, withoutFlags } from "../adapter.ts";
import { actionStarted, byField, textAt, usageAt } from "../output.ts";

const REFUSALS = new Map<string, "absent" | "denied">([
  ["tool_not_registered", "absent"],
  ["policy_violation", "denied"],
]);

export const gemini: Adapter = {
  interactive: (prompt) => ["gemini", `--prompt-interactive=${prompt}`],
  install: "npm install -g @google/gemini-cli",
  minimumVersion: "0.39.1",
  login: "gemini",
  apiKeyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
  reportsCost: false,
  allowNote:
    "gemini may edit files and run what `allow` or its own settings name; with no command named, it has no shell at all.",
  deniedUnless: "named",
  launch(request) {
    const resume = request.session ? ["--resume", request.session] : [];
    // It would cut a path at a comma.
    const added = request.folders.flatMap((folder) => (folder.includes(",") ? [] : `--include-directories=${folder}`));
    return { args: ["--output-format", "stream-json", "--skip-trust", ...resume, ...added, ...approvedArgs(request)] };
  },
  read: byField("type", {
    init: (event) => [
      { type: "session", id: textAt(event, "session_id") },
      { type: "model", name: textAt(event, "model") },
    ],
    message: (event) =>
      textAt(event, "role") === "assistant" ? [{ type: "text", text: textAt(event, "content"), partial: true }] : [],
    tool_use: (event) => [actionStarted(event, "tool_id", "tool_name", "parameters")],
    tool_result(event) {
      const outcome = passed(event) ? "ok" : (REFUSALS.get(textAt(event, "error.type")) ?? "failed");
      return [{ type: "action_ended", id: textAt(event, "tool_id"), outcome }];
    },
    error(event) {
      const text = textAt(event, "message");
      const fatal = textAt(event, "severity") === "error" || /stopping execution/.test(text);
      return fatal ? [{ type: "cause", error: { text }, fatal }] : [];
    },
    result: (event) => [
      { type: "usage", usage: usageAt(event, ["stats.input_tokens"], ["stats.output_tokens"]) },
      passed(event) ? { type: "succeeded" } : { type: "failed", error: requestError(textAt(event, "error.message")) },
      { type: "finished" },
    ],
  }),
  readExit(code) {
    if (code === 41) return { kind: "logged-out" };
    // Its sandbox, its settings and an untrusted folder. An API's error gives its HTTP status, modulo 256.
    return [44, 52, 55].includes(code) ? { kind: "setup" } : code >= 144 ? { status: code + 256 } : {};
  },
};

const requestError = (text: string): ToolError => ({ text, ofRequest: text.startsWith("[API Error") });

const passed = (event: unknown): boolean => textAt(event, "status") === "success";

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
