import type { Env } from "../os/child.ts";
import type { AiCall, FaultKind, Usage } from "../runs/calls.ts";

/** All that decree knows about one AI CLI. */
export interface Adapter {
  /** The command that starts it for a person, with a first prompt. */
  interactive(prompt: string): string[];
  install: string;
  /** The oldest that is known to have every flag that decree passes. */
  minimumVersion: string;
  login: string;
  /** Variables that make it bill an API key in place of a subscription. */
  apiKeyVariables: string[];
  reportsCost: boolean;
  /** A sentence on what `allow` does and does not do for it. */
  allowNote: string;
  /** What in `allow` can lift a denial: a command's name or `web`, only `all`, or nothing. */
  deniedUnless: "named" | "all" | "never";
  /** One headless start: prompt on stdin, JSON lines on stdout. `session` is for a tool that names its own too late. */
  launch(request: LaunchRequest): { args: string[]; env?: Env; session?: string };
  read: Reader;
  /** Translates a line of its stderr. */
  readLog?(line: string): StreamEvent[];
  /** What an exit code says of an error. */
  readExit?(code: number): Omit<ToolError, "text">;
}

/** Translates one JSON line of a tool's stream, or a part of one. It may have any shape. */
export type Reader = (json: unknown) => StreamEvent[];

export interface LaunchRequest {
  cwd: string;
  permissions: Permissions;
  /** Folders outside `cwd` that the AI may use as it does that one. */
  folders: string[];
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

export type Billing = NonNullable<AiCall["billing"]>;

type ErrorKind = FaultKind | "limit" | "outage" | "context" | "failed";

/** `kind` is the tool's own word for it, and outranks the text. The HTTP `status` is the last resort. */
export interface ToolError {
  text: string;
  kind?: ErrorKind;
  status?: number;
  /** A request to the model failed, as opposed to the tool's run as a whole. */
  ofRequest?: boolean;
}

/** A table from a tool's names for errors to their kinds. */
export function errorKinds(namesByKind: { [Kind in ErrorKind]?: string[] }): Record<string, ErrorKind> {
  return Object.fromEntries(
    Object.entries(namesByKind).flatMap(([kind, names]) => names.map((name) => [name, kind as ErrorKind])),
  );
}

/** The streams of all the tools, in one vocabulary. */
export type StreamEvent =
  | { type: "session"; id: string }
  | { type: "model"; name: string }
  | { type: "billing"; billing: Billing }
  /** Adds to what the call has used. */
  | { type: "usage"; usage: Usage }
  /** The tokens of one message, from a tool that gives the full count and the cost only in the `usage` that follows. */
  | { type: "unpriced"; message: string; usage: Usage }
  | { type: "sub_agent"; subAgent: SubAgent }
  /** A message of the AI's or, if `partial`, its next piece. The last is the answer. Empty: a new one is coming. */
  | { type: "text"; text: string; partial?: boolean }
  | { type: "action_started"; id: string; action: Action }
  /** `absent`: the AI called a tool that it was not given. */
  | { type: "action_ended"; id: string; outcome: "ok" | "failed" | "denied" | "absent"; action?: Action }
  /**
   * A request failed and the tool will try again. If `silently`, it may sleep for hours without a word. `transient` is
   * from a tool that tries again only after errors that pass.
   */
  | { type: "retrying"; error: ToolError; silently?: boolean; transient?: boolean }
  /** Why the turn is about to fail, which outranks what its outcome says. If `fatal`, even a success is none. */
  | { type: "cause"; error: ToolError; fatal?: boolean }
  /** When the limit that the tool has run into resets, in epoch ms; undefined once it is clear of it. */
  | { type: "reset"; at: number | undefined }
  /** Whether it has tasks in the background. When they end it may go on working, even after a result. */
  | { type: "background"; busy: boolean }
  /** How the turn went. Later work or a later outcome replaces it. */
  | { type: "succeeded"; answer?: string }
  | { type: "failed"; error: ToolError }
  /** The stream's last word: the tool should now exit. */
  | { type: "finished" };

/** A sub-agent that has ended, and whose usage the stream leaves out. */
export interface SubAgent {
  /** The arguments with which the tool prints its record, as JSON. */
  args: string[];
  readUsage(record: unknown): Usage | undefined;
}

/** One tool call of the AI's. */
export interface Action {
  kind: "command" | "edit" | "web" | "other";
  /** The tool's own name for it. */
  name: string;
  /** The command, the address, or each file. */
  targets: string[];
}

const isFlag = (arg: string, names: string[]): boolean => names.includes(arg.split("=")[0] ?? "");

export function hasFlag(args: string[], ...names: string[]): boolean {
  return args.some((arg) => isFlag(arg, names));
}

/** Leaves out the flags that take a value, with it, and the switches. */
export function withoutFlags(args: string[], valued: string[], switches: string[]): string[] {
  return args.filter((arg, at) => !isFlag(arg, [...valued, ...switches]) && !valued.includes(args[at - 1] ?? ""));
}
