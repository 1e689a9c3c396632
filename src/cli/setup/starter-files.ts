import configTemplate from "../../../templates/config.yml.in" with { type: "text" };
import gitattributes from "../../../templates/gitattributes" with { type: "text" };
import migrationPrompt from "../../../templates/prompts/migration.md" with { type: "text" };
import routinePrompt from "../../../templates/prompts/routine.md" with { type: "text" };
import sowPrompt from "../../../templates/prompts/sow.md" with { type: "text" };
import router from "../../../templates/router.md" with { type: "text" };
import { fillTemplate } from "../../os/text.ts";
import { AI_TOOLS } from "../../project/config/ai-tools.ts";
import { GIT_HOOKS } from "../../project/config/schema.ts";
import { SHIPPED } from "../../project/routines/shipped.ts";
import { VARIABLES } from "../../project/routines/variables.ts";
import type { Choices } from "./choices.ts";
import type { Survey } from "./survey.ts";

/** Every file of a new project, by its path from the root. */
export function starterFiles(choices: Choices, survey: Survey): Record<string, string> {
  const scripts = [...SHIPPED].filter(([name]) => choices.gitHooks || !name.startsWith("git-"));
  const variables = (): string => VARIABLES.map(([name, meaning]) => `| \`$${name}\` | ${meaning} |`).join("\n");
  return {
    ".decree/.gitignore": "inbox/\noutbox/\nruns/\n",
    ".decree/.gitattributes": gitattributes,
    ".decree/processed.md": "",
    ".decree/router.md": router,
    ".decree/prompts/migration.md": migrationPrompt,
    ".decree/prompts/routine.md": fillTemplate(routinePrompt, { variables }),
    ".decree/prompts/sow.md": sowPrompt,
    ...Object.fromEntries(
      scripts.map(([name, { text }]) => [`.decree/routines/${name}`, text.replace("{tool}", choices.tool)]),
    ),
    ".decree/config.yml": configText(choices, survey),
  };
}

function configText({ tool, allow, check, gitHooks }: Choices, survey: Survey): string {
  const entry = (name: string, enabled: boolean): string => `  ${name}:\n    enabled: ${enabled}`;
  const checkLine = check && `\n    check: ${JSON.stringify(check)}`;
  const registry = [
    entry("develop", true) + checkLine,
    ...(gitHooks ? Object.values(GIT_HOOKS).map((name) => entry(name, true)) : []),
    // Where it cannot apply, it would only fail `verify` and cost a routing call for each message.
    entry("rust-develop", !survey.isOtherThanRust) + checkLine,
  ];
  const listItem = (word: string): string => (/^(?!null$)[a-z][\w./-]*$/.test(word) ? word : JSON.stringify(word));
  return fillTemplate(configTemplate, {
    tool: () => tool,
    tools: () => AI_TOOLS.join(", "),
    allow: () => `[${allow.map(listItem).join(", ")}]`,
    beforeEach: () => (gitHooks ? GIT_HOOKS.beforeEach : ""),
    afterEach: () => (gitHooks ? GIT_HOOKS.afterEach : ""),
    registry: () => registry.join("\n"),
  });
}
