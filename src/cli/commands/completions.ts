import { EXIT, usageError } from "../../os/user-error.ts";
import { bashScript } from "../completions/bash.ts";
import { fishScript } from "../completions/fish.ts";
import { zshScript } from "../completions/zsh.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

const SCRIPTS: Record<string, () => string> = { bash: bashScript, zsh: zshScript, fish: fishScript };

export async function run({ args, json, value }: Invocation): Promise<number> {
  const kinds = value("names");
  if (kinds !== undefined) {
    // Loaded on demand, because a shell asks for the script at every start, and that needs no YAML.
    const { listNamesOf } = await import("../completions/names.ts");
    const names = listNamesOf(kinds.split(","));
    if (json) printJson(names);
    else if (names.length > 0) console.log("%s", names.join("\n"));
    return EXIT.ok;
  }
  const script = SCRIPTS[args[0] ?? ""];
  if (!script) throw usageError("missing SHELL", `Choose from: ${Object.keys(SCRIPTS).join(", ")}.`);
  console.log("%s", script());
  return EXIT.ok;
}
