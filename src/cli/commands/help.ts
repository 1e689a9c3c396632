import manual from "../../../templates/manual.txt" with { type: "text" };
import { fillTemplate } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import { VARIABLES } from "../../project/routines/variables.ts";
import { findCommand } from "../parse.ts";
import { columns } from "../render/columns.ts";
import { COMMANDS, GLOBAL_FLAGS, type Invocation } from "../table.ts";
import { color, printJson } from "../terminal.ts";
import { commandHelp, synopsis } from "../usage.ts";

export function run({ args: [name], json }: Invocation): number {
  const command = name === undefined ? undefined : findCommand(name);
  if (json) printJson(command ?? { commands: COMMANDS, global_flags: GLOBAL_FLAGS });
  else console.log("%s", command ? commandHelp(command) : manualText());
  return EXIT.ok;
}

function manualText(): string {
  const commands = (): string => columns(COMMANDS.map((command) => [synopsis(command), command.summary]));
  return fillTemplate(manual.trimEnd(), { commands, variables: () => columns(VARIABLES) }).replace(
    /^[A-Z].*:$/gm,
    (heading) => color.bold(heading),
  );
}
