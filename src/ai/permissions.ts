import { cut } from "../os/text.ts";
import type { Action } from "./action.ts";
import type { Adapter } from "./adapter.ts";

/** What the AI may do. Unless `readOnly`, it may also edit the project's files. */
export interface Permissions {
  readOnly: boolean;
  all: boolean;
  web: boolean;
  /** Each may be run with any further arguments. */
  commands: string[];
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
  const lead = /^(?:(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*|if|then|else|elif|while|until|do|[!{])\s+)+/;
  const redirections = /(?: +[\d&]?>>?&? ?[\w./-]+)+$/;
  return parts
    .map((part) => part.trim().replace(lead, "").replace(redirections, ""))
    .filter((part) => !/^(|fi|done|\}|(for |#).*)$/.test(part));
}

interface DenialContext {
  tool: string;
  deniedUnless: Adapter["deniedUnless"];
  /** `ai.allow` as the user has it. */
  allow: string[];
  permissions: Permissions;
}

/** What would permit a denied action, as the end of a sentence. */
export function remedyFor(action: Action, { tool, deniedUnless, allow, permissions }: DenialContext): string {
  if (permissions.readOnly) return "the call is --read-only";
  if (permissions.all || deniedUnless === "never" || action.name.startsWith("mcp__")) {
    return `${tool}'s own settings or arguments forbid it`;
  }
  const lacking = deniedUnless === "named" ? lackingEntries(action, permissions) : [];
  const entries = lacking.length > 0 ? [...new Set([...allow, ...lacking])] : ["all"];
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
