import * as v from "valibot";
import type { Env } from "../os/child.ts";
import { parseJson } from "../os/files.ts";
import { cut, shortSum } from "../os/text.ts";
import { usageError } from "../os/user-error.ts";
import { AI_TOOLS, type AiTool } from "../project/config/ai-tools.ts";
import type { Config } from "../project/config/schema.ts";
import { type Action, hasFlag, type Permissions } from "./adapter.ts";
import { ADAPTERS, type AiOptions, type ChosenTool, chooseTool, fallbacksOf, installedTools } from "./tools.ts";

interface CallFlags {
  tool?: AiTool;
  model?: string;
  readOnly: boolean;
  verdict: boolean;
}

/** How to make one call: the flags, the config and the environment, combined. */
export interface CallRequest {
  tool: ChosenTool;
  /** What its limits are remembered under: its tool, but afresh once the config gives that tool another model. */
  key: string;
  /** The program to start or, for `command`, the shell command. */
  executable: string;
  model?: string;
  args: string[];
  permissions: Permissions;
  verdict: boolean;
  review?: boolean;
  folders?: string[];
  taskFile?: string;
  config: Config;
  cwd: string;
  /** The tool's environment. */
  env: Env;
  /** Absent outside a run. */
  runDir?: string;
  deadline?: number;
  /** The session that was waiting when decree last stopped. */
  previous?: { session?: string; promptSum: string };
  /** The same call, as a config that a person has saved since would have it. */
  under(config: Config): CallRequest;
}

export function toRequest(flags: CallFlags, config: Config, fullEnv: Env, cwd: string): CallRequest {
  const { DECREE_AI_OPTIONS, CLAUDECODE: _, ...env } = fullEnv;
  const options = readOptions(DECREE_AI_OPTIONS || "{}");
  const configured = chooseTool(config, undefined, options.agent);
  const tool = flags.tool ?? configured ?? installedTools()[0] ?? AI_TOOLS[0];
  // One tool's model and arguments mean nothing to another.
  const own = tool === (configured ?? tool) ? config.ai : { model: "", args: [] };
  const added = !options.agent || tool === "pi" ? options : {};
  const args = [...own.args, ...(added.args ?? [])];
  const [session, promptSum] = [env.DECREE_PREVIOUS_SESSION_ID, env.DECREE_PREVIOUS_PROMPT_SUM];
  const allow = [...config.ai.allow, ...(options.allow ?? [])];
  return {
    tool,
    key: keyOf(tool, config),
    executable: tool === "command" ? config.ai.command.trim() : added.executable || tool,
    model: hasFlag(args, "--model", "-m") ? undefined : flags.model || own.model.trim() || undefined,
    args,
    permissions: toPermissions(allow, env.DECREE_CHECK ?? config.check ?? "", flags.readOnly),
    verdict: flags.verdict,
    review: options.review,
    folders: options.folders,
    taskFile: options.taskFile,
    config,
    cwd,
    env,
    runDir: env.DECREE_RUN_DIR || undefined,
    deadline: Number(env.DECREE_DEADLINE) || undefined,
    previous: promptSum ? { session, promptSum } : undefined,
    under(later) {
      const isOwn = flags.tool || chooseTool(later, undefined, options.agent) === configured;
      return toRequest({ ...flags, model: isOwn ? flags.model : undefined }, later, fullEnv, cwd);
    },
  };
}

/** The request itself, and then the same for each tool of `ai.fallback`. */
export function withFallbacks(first: CallRequest): CallRequest[] {
  const { ai } = first.config;
  const requests = [first];
  for (const { tool, ...entry } of fallbacksOf(first.config)) {
    const own = tool === chooseTool(first.config) ? ai : undefined;
    const args = entry.args ?? own?.args ?? [];
    const named = entry.model?.trim();
    const model = hasFlag(args, "--model", "-m") ? undefined : named || own?.model.trim() || undefined;
    const same = requests.filter((each) => each.tool === tool);
    // A limit belongs to a tool, so only another model, which may have another provider, is worth a second try.
    if (same.some((each) => !named || each.model === model)) continue;
    const key = keyOf(tool, first.config, same.length > 0 ? named : undefined);
    requests.push({ ...first, tool, key, executable: same[0]?.executable ?? tool, model, args });
  }
  return requests;
}

function keyOf(tool: ChosenTool, config: Config, model?: string): string {
  const setting = model ?? (tool === chooseTool(config) ? `${config.ai.command}${config.ai.model}`.trim() : "");
  return setting ? `${tool}-${shortSum(setting)}` : tool;
}

function readOptions(json: string): AiOptions {
  const words = v.optional(v.array(v.string()));
  const flag = v.optional(v.boolean());
  const schema = v.object({
    agent: flag,
    review: flag,
    executable: v.optional(v.string()),
    args: words,
    allow: words,
    folders: words,
    taskFile: v.optional(v.string()),
  });
  const result = v.safeParse(schema, parseJson(json));
  if (result.success) return result.output;
  throw usageError("DECREE_AI_OPTIONS is not valid", 'Unset it, or give JSON such as {"args": [], "allow": []}.');
}

export function toPermissions(allow: string[], check: string, readOnly: boolean): Permissions {
  if (readOnly) return { readOnly, all: false, web: false, commands: [] };
  // People also write `npm *` and `npm:*`, as the tools' own settings have it.
  const entries = allow.map((entry) => entry.trim().replace(/(?:\s+|:)\*$/, ""));
  const has = (word: string): boolean => entries.some((entry) => entry.toLowerCase() === word);
  const commands = [...entries.filter((entry) => !/^(all|web)$/i.test(entry)), check].flatMap(simpleCommands);
  return { readOnly, all: has("all"), web: has("web") || has("all"), commands: [...new Set(commands)] };
}

/** The commands of a shell line, without variables and redirections. The tools ask permission for each by itself. */
export function simpleCommands(line: string): string[] {
  const parts = cut(line, 10_000).match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|&>|[^;&|()\n])+/g) ?? [];
  const prefix = /^(?:(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*|if|then|else|elif|while|until|do|[!{])\s+)+/;
  const redirections = /(?: +[\d&]?>>?&? ?[\w./-]+)+$/;
  return parts
    .map((part) => part.trim().replace(prefix, "").replace(redirections, ""))
    .filter((part) => !/^(|fi|done|\}|(for |#).*)$/.test(part));
}

/** What would permit a denied action, as the end of a sentence. */
export function remedyFor(action: Action, { tool, config, permissions }: CallRequest): string {
  const deniedUnless = tool === "command" ? "never" : ADAPTERS[tool].deniedUnless;
  if (permissions.readOnly) return "the call is --read-only";
  if (permissions.all || deniedUnless === "never" || action.name.startsWith("mcp__")) {
    return `${tool}'s own settings or arguments forbid it`;
  }
  const lacking = deniedUnless === "named" ? lackingEntries(action, permissions) : [];
  const entries = lacking.length > 0 ? [...new Set([...config.ai.allow, ...lacking])] : ["all"];
  const items = entries.map((entry) => (/^[\w./][\w./ -]*$/.test(entry) ? entry : JSON.stringify(entry)));
  // Edits in the project are always asked for, so a denied one lies outside it or is ruled out elsewhere.
  const unless = action.kind === "edit" ? `, and see that ${tool}'s own settings do not forbid it` : "";
  return `to permit it, put \`allow: [${items.join(", ")}]\` under \`ai:\` in .decree/config.yml${unless}`;
}

function lackingEntries({ kind, targets }: Action, { web, commands }: Permissions): string[] {
  if (kind === "web") return web ? [] : ["web"];
  if (kind !== "command") return [];
  // What follows a here-document's first line is text, not commands.
  const parts = simpleCommands(targets[0]?.replace(/(<<.*)\n[\s\S]*/, "$1") ?? "");
  const lacking = parts.filter((part) => !commands.some((allowed) => `${part} `.startsWith(`${allowed} `)));
  return lacking.map((part) => part.split(/\s/)[0] ?? "").filter((program) => /^(?!cd$)[\w./+-]+$/.test(program));
}
