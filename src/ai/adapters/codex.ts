import { askGit } from "../../os/git.ts";
import { type Action, type Adapter, hasFlag, type LaunchRequest, type StreamEvent, withoutFlags } from "../adapter.ts";
import { byField, itemsAt, pick, textAt, usageAt } from "../output.ts";

export const codex: Adapter = {
  interactive: (prompt) => ["codex", "--", prompt],
  install: "npm install -g @openai/codex",
  minimumVersion: "0.59.0",
  login: "codex login",
  apiKeyVariables: ["CODEX_API_KEY"],
  reportsCost: false,
  allowNote:
    "codex runs any command inside its own sandbox; `web` opens the network, `git` lets it commit, and `all` lifts the sandbox.",
  deniedUnless: "all",
  launch(request) {
    const resume = request.session ? ["resume", request.session] : [];
    return { args: ["exec", "--json", "--skip-git-repo-check", ...sandboxedArgs(request), ...resume, "-"] };
  },
  read: byField("type", {
    "thread.started": (event) => [{ type: "session", id: textAt(event, "thread_id") }],
    "item.started": (event) => readItem(pick(event, "item"), false),
    "item.completed": (event) => readItem(pick(event, "item"), true),
    error(event) {
      const text = textAt(event, "message");
      return text.startsWith("Reconnecting") ? [{ type: "retrying", error: { text } }] : [];
    },
    "turn.failed"(event) {
      const error = { text: textAt(event, "error.message"), ofRequest: true };
      return [{ type: "failed", error }, { type: "finished" }];
    },
    "turn.completed"(event) {
      const usage = usageAt(event, ["usage.input_tokens"], ["usage.output_tokens"]);
      return [{ type: "usage", usage }, { type: "succeeded" }, { type: "finished" }];
    },
  }),
};

const SANDBOX_FLAGS = ["--sandbox", "-s"];
const SANDBOX_SWITCHES = ["--dangerously-bypass-approvals-and-sandbox", "--yolo", "--approve-for-me"];

/** codex refuses a second choice of sandbox, so the user's stands, except in a read-only call. */
function sandboxedArgs({ cwd, permissions: { readOnly, all, web, commands }, folders, args }: LaunchRequest): string[] {
  if (readOnly) return ["--sandbox", "read-only", ...withoutFlags(args, SANDBOX_FLAGS, SANDBOX_SWITCHES)];
  const chosen = hasFlag(args, ...SANDBOX_FLAGS, ...SANDBOX_SWITCHES);
  return [
    ...(chosen ? [] : ["--sandbox", all ? "danger-full-access" : "workspace-write"]),
    ...(web ? ["-c", "sandbox_workspace_write.network_access=true", "-c", 'web_search="live"'] : []),
    ...(commands.some((command) => /^git($| add| commit)/.test(command)) ? gitFolderFlags(cwd) : []),
    ...folders.flatMap((folder) => ["--add-dir", folder]),
    ...args,
  ];
}

/** The sandbox keeps git's folders read-only unless they are named. */
function gitFolderFlags(cwd: string): string[] {
  const answer = askGit(cwd, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir");
  const folders = new Set(answer?.split("\n"));
  return [...folders].flatMap((folder) => ["--add-dir", folder]);
}

function readItem(item: unknown, completed: boolean): StreamEvent[] {
  if (textAt(item, "type") === "agent_message") return completed ? [{ type: "text", text: textAt(item, "text") }] : [];
  const action = actionOf(item);
  if (!action) return [];
  const [id, status] = [textAt(item, "id"), textAt(item, "status")];
  const started: StreamEvent = { type: "action_started", id, action };
  if (!completed) return [started];
  // An edit that the sandbox refuses is only reported as failed.
  const denied = status === "declined" || (status === "failed" && action.kind === "edit");
  return [started, { type: "action_ended", id, outcome: denied ? "denied" : status === "failed" ? "failed" : "ok" }];
}

function actionOf(item: unknown): Action | undefined {
  const type = textAt(item, "type");
  const command = textAt(item, "command").replace(/^\S+ -l?c /, "");
  const paths = itemsAt(item, "changes").map((change) => textAt(change, "path"));
  if (type === "command_execution") return { kind: "command", name: "shell", targets: [command] };
  if (type === "file_change") return { kind: "edit", name: "edit", targets: paths };
  if (type === "web_search") return { kind: "web", name: "search", targets: [textAt(item, "query")] };
  return type === "mcp_tool_call" ? { kind: "other", name: textAt(item, "tool"), targets: [] } : undefined;
}
