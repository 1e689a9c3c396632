import { printable } from "../../os/text.ts";
import { isoTime } from "../../os/time-text.ts";
import { EXIT } from "../../os/user-error.ts";
import { requireProject } from "../../project/layout.ts";
import { retry } from "../../project/retry.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json }: Invocation): number {
  const result = retry(requireProject(), args, isoTime(Date.now()));
  const lines = [
    ...result.queued.map((name) => `Queued ${name} again.`),
    ...result.pending.map((name) => `${name} is pending.`),
    ...result.woken.map((id) => `${id} no longer waits.`),
  ];
  if (json) printJson(result);
  else if (lines.length === 0) console.log("No dead letters.");
  else
    console.log(printable(`${lines.join("\n")}\nRun \`decree process\` to go on, unless a daemon or an agent will.`));
  return EXIT.ok;
}
