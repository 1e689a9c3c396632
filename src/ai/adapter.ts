import type { Env } from "../os/child.ts";
import type { AiCall, Usage } from "../runs/calls.ts";
import { oneLine, textAt } from "./tool-output.ts";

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

/** What the AI may do. Unless `readOnly`, it may also edit the project's files. */
export interface Permissions {
  readOnly: boolean;
  all: boolean;
  web: boolean;
  /** Each may be run with any further arguments. */
  commands: string[];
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

/** One tool call of the AI's. */
export interface Action {
  kind: "command" | "edit" | "web" | "other";
  /** The tool's own name for it. */
  name: string;
  /** The command, the address, or each file. */
  targets: string[];
}

const KINDS: [Action["kind"], RegExp][] = [
  ["command", /^(bash|powershell|shell|run_shell_command)$/i],
  ["edit", /^(write|write_file|create|replace|(multi|notebook)?edit|(apply_)?patch)$/i],
  ["web", /^(google_)?web_?(fetch|search)$/i],
];
const TARGET_FIELDS = "command file_path filePath notebook_path pattern path url query description prompt".split(" ");
const PATCHED_FILE = /^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm;

/** The tools name their built-in actions and those actions' inputs much alike, so one reading serves them all. */
export function toAction(name: string, input: unknown): Action {
  const kind = KINDS.find(([, names]) => names.test(name))?.[0] ?? "other";
  const target = TARGET_FIELDS.map((field) => textAt(input, field)).find(Boolean);
  const patch = typeof input === "string" ? input : textAt(input, "patchText");
  return { kind, name, targets: target ? [target] : [...patch.matchAll(PATCHED_FILE)].map(([, path = ""]) => path) };
}

/** `Bash npm test`, `Write src/main.ts` */
export function describeAction({ name, targets }: Action): string {
  return oneLine(`${name} ${targets.join(", ")}`, 160);
}

const isFlag = (arg: string, names: string[]): boolean => names.includes(arg.split("=")[0] ?? "");

export function hasFlag(args: string[], ...names: string[]): boolean {
  return args.some((arg) => isFlag(arg, names));
}

/** Leaves out the flags that take a value, with it, and the switches. */
export function withoutFlags(args: string[], valued: string[], switches: string[]): string[] {
  return args.filter((arg, at) => !isFlag(arg, [...valued, ...switches]) && !valued.includes(args[at - 1] ?? ""));
}
