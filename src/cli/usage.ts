import { columns } from "./render/columns.ts";
import { COMMANDS, type Command, type Flag, GLOBAL_FLAGS } from "./table.ts";

export function shortHelp(): string {
  return [
    "decree runs AI coding work like database migrations.",
    "",
    "Usage: decree [COMMAND] [OPTIONS]",
    "",
    "Commands:",
    columns(COMMANDS.map((command) => [command.name, command.summary])),
    "",
    "Options:",
    flagLines(GLOBAL_FLAGS),
    "",
    "Run `decree help` for the manual, or `decree COMMAND --help` for one command.",
  ].join("\n");
}

export function commandHelp(command: Command): string {
  const flags = flagLines({ ...command.flags, ...GLOBAL_FLAGS });
  return `${command.summary}\n\nUsage: ${synopsis(command)} [OPTIONS]\n\nOptions:\n${flags}`;
}

export function synopsis(command: Command): string {
  return `decree ${command.name} ${command.args ?? ""}`.trimEnd();
}

function flagLines(flags: Record<string, Flag>): string {
  return columns(
    Object.entries(flags).map(([name, { value, help, choices }]) => [
      `--${name} ${value ?? ""}`.trimEnd(),
      choices ? `${help}: ${choices.join(", ")}` : help,
    ]),
  );
}
