import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import configTemplate from "../../../templates/config.yml.in" with { type: "text" };
import gitattributes from "../../../templates/gitattributes" with { type: "text" };
import migrationPrompt from "../../../templates/prompts/migration.md" with { type: "text" };
import routinePrompt from "../../../templates/prompts/routine.md" with { type: "text" };
import sowPrompt from "../../../templates/prompts/sow.md" with { type: "text" };
import router from "../../../templates/router.md" with { type: "text" };
import { readText, rewriteUserFile, writeAtomic } from "../../os/files.ts";
import { fillTemplate } from "../../os/text.ts";
import { AI_TOOLS } from "../../project/config/ai-tools.ts";
import { GIT_HOOKS } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import { SHIPPED } from "../../project/routines/shipped.ts";
import { VARIABLES } from "../../project/routines/variables.ts";
import type { Choices, Survey } from "./survey.ts";

/** Makes the project's folders and those of `files` that are missing. Returns the paths that it wrote. */
export function scaffold(project: Project, files: Record<string, string>): string[] {
  const { migrations, cron, prompts, routines, dead, refused, runs } = project;
  for (const folder of [migrations, cron, prompts, routines, dead, refused, runs]) {
    mkdirSync(folder, { recursive: true });
  }
  showToGit(project);
  // A link that leads nowhere is still the user's file.
  const exists = (name: string): boolean => !!lstatSync(join(project.root, name), { throwIfNoEntry: false });
  const missing = Object.entries(files).filter(([name]) => !exists(name));
  for (const [name, text] of missing) {
    writeAtomic(join(project.root, name), text, { mode: name.endsWith(".sh") ? 0o755 : undefined });
  }
  return missing.map(([name]) => name);
}

/** Stops `.gitignore` from ignoring itself, as the one that `decree agent` writes without `init` does. */
function showToGit(project: Project): void {
  const path = `${project.dir}/.gitignore`;
  const text = readText(path) ?? "";
  const kept = text.replace(/^\.gitignore[ \t]*(\r?\n|$)/gm, "");
  if (kept !== text) rewriteUserFile(path, kept);
}

/** Every file of a new project, by its path from the root. */
export function starterFiles(choices: Choices, survey: Survey): Record<string, string> {
  const { tool, gitHooks } = choices;
  const scripts = [...SHIPPED].filter(([name]) => gitHooks || !name.startsWith("git-"));
  const routines = scripts.map(([name, { text }]) => [`.decree/routines/${name}`, text.replace("{tool}", tool)]);
  const variables = (): string => VARIABLES.map(([name, meaning]) => `| \`$${name}\` | ${meaning} |`).join("\n");
  return {
    ".decree/.gitignore": "inbox/\noutbox/\nruns/\n",
    ".decree/.gitattributes": gitattributes,
    ".decree/processed.md": "",
    ".decree/router.md": router,
    ".decree/prompts/migration.md": migrationPrompt,
    ".decree/prompts/routine.md": fillTemplate(routinePrompt, { variables }),
    ".decree/prompts/sow.md": sowPrompt,
    ...Object.fromEntries(routines),
    ".decree/config.yml": configText(choices, survey),
  };
}

const WORKSPACE_SETTING = `# Migrations and tasks work in a worktree, and each lands as one commit. With
# checkout they change your files in place, and commit nothing.
workspace: worktree

`;

const SANDBOX_SETTING = `# In a worktree, the AI, the setup, the check and git's commit hooks can write
# only there and in caches. A list, such as [~/data], adds writable paths.
sandbox: true

`;

function configText({ sandbox, tool, allow, check, review, worktree, gitHooks }: Choices, survey: Survey): string {
  const entry = (name: string, enabled: boolean): string => `  ${name}:\n    enabled: ${enabled}`;
  const settings = [
    worktree && "workspace: worktree",
    check && `check: ${JSON.stringify(check)}`,
    review && "review: true",
  ];
  const developLines = settings.map((line) => (line ? `\n    ${line}` : "")).join("");
  const registry = [
    entry("develop", true) + developLines,
    ...(gitHooks ? Object.values(GIT_HOOKS).map((name) => entry(name, true)) : []),
    // Outside a Rust project, rust-develop would only fail `verify` and cost a routing call for each message.
    entry("rust-develop", !survey.isOtherThanRust) + developLines,
  ];
  const listItem = (word: string): string => (/^(?!null$)[a-z][\w./-]*$/.test(word) ? word : JSON.stringify(word));
  return fillTemplate(configTemplate, {
    tool: () => tool,
    tools: () => AI_TOOLS.join(", "),
    allow: () => `[${allow.map(listItem).join(", ")}]`,
    workspace: () => (worktree ? WORKSPACE_SETTING : "") + (sandbox ? SANDBOX_SETTING : ""),
    beforeEach: () => (gitHooks ? GIT_HOOKS.beforeEach : ""),
    afterEach: () => (gitHooks ? GIT_HOOKS.afterEach : ""),
    registry: () => registry.join("\n"),
  });
}
