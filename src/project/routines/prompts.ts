import { dirname } from "node:path";
import { sortByBytes, statOf } from "../../os/files.ts";
import { cut, didYouMean, fillTemplate } from "../../os/text.ts";
import { UserError } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { readConfigText } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { listMarkdown, type Project, shown, stemOf } from "../layout.ts";
import { titleOf } from "../messages/message.ts";
import { readLedger } from "../migrations/ledger.ts";
import { migrationBody } from "../migrations/migrations.ts";
import { readRoutineHeader } from "./header.ts";
import { activeRoutines, type Routine, sharedFolder } from "./routines.ts";

export interface Prompt {
  name: string;
  path: string;
  shared: boolean;
}

/** The templates in `prompts/` and beside the shared routines, by name. The project's hide the shared ones. */
export function listPrompts(project: Project, config: Config): Prompt[] {
  const inFolder = (dir: string, shared: boolean): Prompt[] =>
    listMarkdown(dir)
      .map((file) => ({ name: stemOf(file), path: `${dir}/${file}`, shared }))
      .filter(({ path }) => statOf(path)?.isFile());
  const source = sharedFolder(project, config);
  const found = [...(source ? inFolder(`${dirname(source)}/prompts`, true) : []), ...inFolder(project.prompts, false)];
  const byName = new Map(found.map((prompt) => [prompt.name, prompt]));
  return sortByBytes([...byName.keys()]).flatMap((name) => byName.get(name) ?? []);
}

/** The prompt of this name, also as typed with `.md` or in another letter case. */
export function requirePrompt(prompts: Prompt[], typed: string): Prompt {
  const found =
    prompts.find(({ name }) => name === typed) ??
    prompts.find(({ name }) => name.toLowerCase() === stemOf(typed).toLowerCase());
  if (found) return found;
  const names = prompts.map(({ name }) => name);
  const available = `Available prompts: ${names.join(", ") || "none; `decree init` adds the standard ones"}`;
  throw new UserError({ cause: `unknown prompt '${typed}'`, next: didYouMean(typed, names) ?? available });
}

export function readPrompt(project: Project, { path }: Prompt): string {
  const file = shown(project, path);
  const text = readUserText(path, file);
  if (text.trim() === "") throw new UserError({ file, cause: "this prompt is empty", next: "Write it, or remove it." });
  return text;
}

export function fillPrompt(project: Project, config: Config, template: string): string {
  const list = (lines: string[]): string => lines.join("\n") || "None yet";
  const migrationLine = (name: string): string => `- ${name}: ${cut(titleOf(migrationBody(project, name)), 200)}`;
  const routineLine = ({ name, path }: Routine): string =>
    `- ${name}: ${readRoutineHeader(path).description.join(" ")}`;
  return fillTemplate(template, {
    migrations: () => list(listMarkdown(project.migrations).map(migrationLine)),
    processed: () => list([...readLedger(project).names]),
    routines: () => list(activeRoutines(project, config).map(routineLine)),
    config: () => readConfigText(project) ?? "",
  });
}
