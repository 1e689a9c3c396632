import { writeFileSync } from "node:fs";
import { relative } from "node:path";
import builtInPrompt from "../../../templates/agent.md" with { type: "text" };
import header from "../../../templates/agent-header.md" with { type: "text" };
import { printable, shellWord } from "../../os/text.ts";
import { EXIT, UserError } from "../../os/user-error.ts";
import { inFolderOf } from "../../os/writes.ts";
import type { Project } from "../../project/layout.ts";
import { agentsFolder, listAgents } from "../../project/messages/agents.ts";
import { printJson } from "../terminal.ts";

export function initAgent(project: Project, name: string, json: boolean): number {
  const path = `${agentsFolder(project)}/${name}.md`;
  const file = relative(process.cwd(), path);
  if (listAgents(project).includes(name)) {
    throw new UserError({ file, cause: "this agent exists already", next: "Edit the file, or choose another name." });
  }
  inFolderOf(path, () => writeFileSync(path, `${header}\n${builtInPrompt}`, { flag: "wx" }));
  const next = `Edit it, assign tasks to @${name}, and run \`decree agent ${shellWord(name)}\`.`;
  if (json) printJson({ name, path });
  else console.log("%s", printable(`Created ${file}\n${next}`));
  return EXIT.ok;
}
