import { homedir } from "node:os";
import { join } from "node:path";
import skill from "../../../templates/skill/SKILL.md" with { type: "text" };
import { readText, rewriteUserFile } from "../../os/files.ts";
import { printable } from "../../os/text.ts";
import { UserError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { findProject } from "../../project/layout.ts";
import { splitFrontMatter } from "../../project/messages/front-matter.ts";
import type { Invocation } from "../table.ts";
import { canAsk } from "../terminal.ts";

const SCOPES = { project: "this project", user: "all your projects" };
const TARGETS = { claude: "Claude Code", copilot: "GitHub Copilot", agents: "codex, gemini, opencode and pi" };
const SKILL_PATHS = {
  claude: ".claude/skills/decree/SKILL.md",
  copilot: ".github/copilot-instructions.md",
  agents: ".agents/skills/decree/SKILL.md",
};
const SAID = { installed: "Installed", overwrote: "Overwrote", "up-to-date": "Already up to date" };

export async function run(invocation: Invocation): Promise<void> {
  const scope = await flagOrAnswer(invocation, "scope", "Where should the skill apply?", SCOPES);
  const target = await flagOrAnswer(invocation, "target", "Which tool should read it?", TARGETS);
  const { path, result } = installSkill(scope, target, invocation.has("force"));
  invocation.print({ scope, target, path, result }, `${SAID[result]}: ${printable(path)}`);
}

async function flagOrAnswer<T extends string>(
  invocation: Invocation,
  flag: string,
  message: string,
  hints: Record<T, string>,
): Promise<T> {
  const given = invocation.value(flag);
  if (given) return given as T;
  if (invocation.json || !canAsk()) {
    const next = `Add --${flag} ${Object.keys(hints).join("|")}.`;
    throw new UserError({ cause: `--${flag} is required when there is no terminal to ask at`, next });
  }
  const { pick } = await import("../ask.ts");
  const options = Object.entries<string>(hints).map(([value, hint]) => ({ value: value as T, hint }));
  return pick(message, options);
}

const [BEGIN, END] = ["<!-- decree:begin -->", "<!-- decree:end -->"];

function installSkill(scope: keyof typeof SCOPES, target: keyof typeof TARGETS, force: boolean) {
  if (scope === "user" && target === "copilot") {
    const next = "Use --scope project, or --target agents, which Copilot's CLI also reads.";
    throw new UserError({ cause: "user scope is not supported for copilot", next });
  }
  const path = join(scope === "user" ? homedir() : (findProject()?.root ?? process.cwd()), SKILL_PATHS[target]);
  const text = readText(path);
  // Refuse a file that is not UTF-8: rewriting it would damage the user's own part.
  if (text !== undefined && target === "copilot") readUserText(path, path);
  const { before, ours, after, wanted } =
    target === "copilot" ? placeSection(text ?? "", path) : { before: "", ours: text, after: "", wanted: skill };
  if (ours?.replaceAll("\r\n", "\n").trim() === wanted.trim()) return { path, result: "up-to-date" } as const;
  if (ours !== undefined && !force) {
    const cause = `conflict: ${target === "copilot" ? "decree's section" : "the file"} differs from this version's skill`;
    throw new UserError({ file: path, cause, next: "Add --force to overwrite it." });
  }
  rewriteUserFile(path, before + wanted + after);
  return { path, result: ours === undefined ? "installed" : "overwrote" } as const;
}

/**
 * Copilot has one instructions file for everything, so the skill is a marked section of it. Only `ours` is decree's to
 * change, and it is undefined if the skill is not there yet.
 */
function placeSection(text: string, path: string) {
  const header = splitFrontMatter(skill);
  const section = `${BEGIN}\n${(typeof header === "string" ? skill : header.body).trim()}\n${END}`;
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  const [start, end] = [text.indexOf(BEGIN), text.indexOf(END)];
  if (start < 0 && end < 0) {
    const gap = text === "" ? "" : newline.repeat(text.endsWith("\n") ? 1 : 2);
    return { before: text + gap, ours: undefined, after: newline, wanted: section };
  }
  if (start < 0 || end < start) {
    const next = `Put ${BEGIN} before it and ${END} after it, or delete the section.`;
    throw new UserError({ file: path, cause: "decree's section has lost one of its two markers", next });
  }
  const stop = end + END.length;
  return { before: text.slice(0, start), ours: text.slice(start, stop), after: text.slice(stop), wanted: section };
}
