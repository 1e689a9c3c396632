import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { didYouMean, nearestWord, shellWord } from "../os/text.ts";
import { usageError } from "../os/user-error.ts";
import { COMMANDS, type Command, GLOBAL_FLAGS, type Invocation } from "./table.ts";
import { printJson } from "./terminal.ts";

const SHORT: Record<string, string> = { help: "h", version: "v", follow: "f", message: "m" };

/** `named` is false for bare `decree`, which means `process`. */
export function parseArguments(argv: string[]): { command: Command; named: boolean; invocation: Invocation } {
  const isGlobal = (word: string): boolean => /^-[hv]$/.test(word) || Object.hasOwn(GLOBAL_FLAGS, word.slice(2));
  const at = argv.findIndex((word) => !word.startsWith("-") || !isGlobal(word));
  const name = argv[at]?.startsWith("-") ? undefined : argv[at];
  const command = findCommand(name ?? "process");
  const { args, given } = readWords(name === undefined ? argv : argv.toSpliced(at, 1), command);
  if (!given.has("help") && !given.has("version")) checkArguments(command, args);
  const invocation: Invocation = {
    args,
    json: given.has("json"),
    has: (flag) => given.has(flag),
    value: (flag) => given.get(flag)?.at(-1),
    values: (flag) => given.get(flag) ?? [],
    print(data, text) {
      if (given.has("json")) printJson(data);
      else if (text !== "") console.log("%s", text);
    },
  };
  return { command, named: name !== undefined, invocation };
}

export function findCommand(name: string): Command {
  const command = COMMANDS.find((each) => each.name === name);
  if (command) return command;
  // letsdo took the agent's name as its command.
  if (existsSync(`agents/${name}.md`)) {
    throw usageError(`unknown command '${name}'`, `To start that agent, run \`decree agent ${shellWord(name)}\`.`);
  }
  const names = COMMANDS.map((each) => each.name);
  throw usageError(`unknown command '${name}'`, didYouMean(name, names, 2) ?? "Run `decree --help` for a list.");
}

function readWords(words: string[], command: Command): { args: string[]; given: Map<string, string[]> } {
  const flags = { ...GLOBAL_FLAGS, ...command.flags };
  const options = Object.fromEntries(
    Object.entries(flags).map(([name, flag]) => [
      name,
      { type: flag.value ? ("string" as const) : ("boolean" as const), ...(SHORT[name] && { short: SHORT[name] }) },
    ]),
  );
  // Prose that starts with a dash, such as a markdown list, is text and not a run of short flags.
  const masked = words.map((word) => (/^-+[\w-]*\s/.test(word) ? `\0${word}` : word));
  const unmask = (word: string): string => word.replace(/^\0/, "");
  const args: string[] = [];
  const given = new Map<string, string[]>();
  for (const token of parseArgs({ args: masked, options, strict: false, tokens: true }).tokens) {
    if (token.kind === "positional") args.push(unmask(token.value));
    if (token.kind !== "option") continue;
    const flag = Object.hasOwn(flags, token.name) ? flags[token.name] : undefined;
    if (!flag) {
      const meant = nearestWord(token.name, Object.keys(flags), 2);
      throw usageError(`unknown flag '${token.rawName}'`, meant ? `Did you mean '--${meant}'?` : seeHelp(command));
    }
    const lacksValue = token.value === undefined || (!token.inlineValue && token.value.startsWith("--"));
    if (flag.value && lacksValue) throw usageError(`--${token.name} needs a value: ${flag.value}`, seeHelp(command));
    if (!flag.value && token.value !== undefined) throw usageError(`--${token.name} takes no value`, seeHelp(command));
    // An empty choice is no choice, so that a script can pass a variable that is not set.
    if (flag.choices && token.value === "") continue;
    const value = choose(unmask(token.value ?? ""), flag.choices, `--${token.name}`);
    given.set(token.name, [...(given.get(token.name) ?? []), value]);
  }
  return {
    args: args.map((arg, at) => choose(arg, at === 0 ? command.choices : undefined, `\`decree ${command.name}\``)),
    given,
  };
}

function choose(value: string, choices: readonly string[] | undefined, what: string): string {
  if (!choices) return value;
  if (choices.includes(value.toLowerCase())) return value.toLowerCase();
  throw usageError(`invalid value '${value}' for ${what}`, `Choose from: ${choices.join(", ")}.`);
}

function checkArguments(command: Command, args: string[]): void {
  const usage = command.args ?? "";
  const most = usage.includes("...") ? Number.POSITIVE_INFINITY : (usage.match(/[^ |]+(?![^|]*\|)/g) ?? []).length;
  if (args.length > most) throw usageError(`unexpected argument '${args[most]}'`, seeHelp(command));
  if (args.length === 0 && /^\w/.test(usage)) throw usageError(`missing ${usage.replace("...", "")}`, seeHelp(command));
}

function seeHelp(command: Command): string {
  return `Run \`decree ${command.name} --help\` for its usage.`;
}
