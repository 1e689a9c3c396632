import { printable } from "../../os/text.ts";
import { EXIT, UserError } from "../../os/user-error.ts";
import { installSkill, type SkillResult, type SkillScope, type SkillTarget } from "../setup/skill-file.ts";
import type { Invocation } from "../table.ts";
import { canAsk, printJson } from "../terminal.ts";

const SCOPES: Record<SkillScope, string> = { project: "this project", user: "all your projects" };
const TARGETS: Record<SkillTarget, string> = {
  claude: "Claude Code",
  copilot: "GitHub Copilot",
  agents: "codex, gemini, opencode and pi",
};
const SAID: Record<SkillResult, string> = {
  installed: "Installed",
  overwrote: "Overwrote",
  "up-to-date": "Already up to date",
};

export async function run(invocation: Invocation): Promise<number> {
  const scope = await flagOrAnswer(invocation, "scope", "Where should the skill apply?", SCOPES);
  const target = await flagOrAnswer(invocation, "target", "Which tool should read it?", TARGETS);
  const { path, result } = installSkill(scope, target, invocation.has("force"));
  if (invocation.json) printJson({ scope, target, path, result });
  else console.log(`${SAID[result]}: ${printable(path)}`);
  return EXIT.ok;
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
  return pick(
    message,
    Object.entries<string>(hints).map(([value, hint]) => ({ value: value as T, hint })),
  );
}
