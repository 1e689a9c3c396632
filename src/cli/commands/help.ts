import manual from "../../../templates/manual.txt" with { type: "text" };
import { fillTemplate } from "../../os/text.ts";
import { VARIABLES } from "../../project/routines/variables.ts";
import { findCommand } from "../parse.ts";
import { COMMANDS, type Command, type Flag, GLOBAL_FLAGS, type Invocation } from "../table.ts";
import { color, columns } from "../terminal.ts";

export function run({ args: [name], print }: Invocation): void {
  const command = name === undefined ? undefined : findCommand(name);
  if (command) print(command, commandHelp(command));
  else print({ commands: COMMANDS, global_flags: GLOBAL_FLAGS }, manualText());
}

function manualText(): string {
  const commands = (): string => columns(COMMANDS.map((command) => [synopsis(command), command.summary]));
  const text = fillTemplate(manual.trimEnd(), { commands, variables: () => columns(VARIABLES) });
  return text.replace(/^[A-Z].*:$/gm, (heading) => color.bold(heading));
}

const PURPOSE = "decree runs AI coding work like database migrations.";

export function shortHelp(): string {
  return `${PURPOSE}

Usage: decree [COMMAND] [OPTIONS]

Commands:
${columns(COMMANDS.map((command) => [command.name, command.summary]))}

Options:
${flagLines(GLOBAL_FLAGS)}

Run \`decree help\` for the manual, or \`decree COMMAND --help\` for one command.`;
}

export function commandHelp(command: Command): string {
  const flags = flagLines({ ...command.flags, ...GLOBAL_FLAGS });
  return `${command.summary}\n\nUsage: ${synopsis(command)} [OPTIONS]\n\nOptions:\n${flags}`;
}

function synopsis(command: Command): string {
  return `decree ${command.name} ${command.args ?? ""}`.trimEnd();
}

function flagLines(flags: Record<string, Flag>): string {
  const rows = Object.entries(flags).map(([name, { value, help, choices }]) => [
    `--${name} ${value ?? ""}`.trimEnd(),
    choices ? `${help}: ${choices.join(", ")}` : help,
  ]);
  return columns(rows);
}
