import type { Env } from "../os/child.ts";
import type { AiCall, Usage } from "../runs/calls.ts";
import type { Action } from "./action.ts";
import type { Permissions } from "./permissions.ts";

/** All that decree knows about one AI CLI. */
export interface Adapter {
  /** The command that starts it for a person, with a first prompt. */
  interactive(prompt: string): string[];
  install: string;
  login: string;
  /** Variables that make it bill an API key in place of a subscription. */
  apiKeyVariables: string[];
  reportsCost: boolean;
  /** A sentence on what `allow` does and does not do for it. */
  allowNote: string;
  /** What in `allow` can lift a denial: a command's name or `web`, only `all`, or nothing. */
  deniedUnless: "named" | "all" | "never";
  /** One headless call, with the prompt on stdin and JSON lines on stdout. */
  launch(request: LaunchRequest): Launch;
  /** What one line of its stream says. The event may have any shape. */
  read(event: unknown): Step[];
  /** The same for a line of its stderr. */
  readLog?(line: string): Step[];
}

export interface LaunchRequest {
  cwd: string;
  permissions: Permissions;
  /** The user's own arguments, after `--model` if there is one. */
  args: string[];
  /** The session to resume. */
  session?: string;
}

interface Launch {
  args: string[];
  env?: Env;
  /** The new session's id, for a tool that would tell it too late. */
  session?: string;
}

export type Billing = NonNullable<AiCall["billing"]>;

/** `kind` is the tool's own word for it, and outranks the text. The HTTP `status` is the last resort. */
export interface ToolError {
  text: string;
  kind?: "limit" | "logged-out";
  status?: number;
}

/** The streams of all the tools, in one vocabulary. */
export type Step =
  | { type: "session"; id: string }
  | { type: "model"; name: string }
  | { type: "billing"; billing: Billing }
  /** Adds to what the call has used. */
  | { type: "usage"; usage: Usage }
  /** The tokens of one message, from a tool that gives the full count and the cost only in the `usage` that follows. */
  | { type: "unpriced"; message: string; usage: Usage }
  /** A message of the AI's or, if `partial`, the next piece of one. The last is the answer. Empty: a new one is coming. */
  | { type: "text"; text: string; partial?: boolean }
  | { type: "action_started"; id: string; action: Action }
  /** `absent`: the AI called a tool that it was not given. */
  | { type: "action_ended"; id: string; outcome: "ok" | "failed" | "denied" | "absent"; action?: Action }
  /** A request failed and the tool will try again. If `silently`, it may sleep for hours without a word. */
  | { type: "retrying"; error: ToolError; silently?: boolean }
  /** When the limit that the tool has run into resets, in epoch ms; undefined once it is clear of it. */
  | { type: "reset"; at: number | undefined }
  /** Whether it has tasks in the background. When they end it may take another turn, even after a result. */
  | { type: "background"; busy: boolean }
  /** How the turn went. Later work or a later outcome replaces it. */
  | { type: "succeeded"; answer?: string }
  | { type: "failed"; error: ToolError }
  /** The stream's last word: the tool should now exit. */
  | { type: "finished" };
