import { printable } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import { requireProject } from "../../project/layout.ts";
import { type Skipped, skip } from "../../project/skip.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json, has }: Invocation): number {
  const result = skip(requireProject(), args, has("through"));
  const lines = [
    ...result.recorded.map((name) => recordedLine(name, result)),
    ...result.dropped.map((name) => `Dropped the dead letter ${name}.`),
  ];
  if (json) printJson(result);
  else console.log(printable(lines.join("\n")));
  return EXIT.ok;
}

function recordedLine(name: string, { accepted, renamed }: Skipped): string {
  if (accepted.includes(name)) return `Accepted ${name} as it is now; it stays processed.`;
  return `Recorded ${name} as processed${renamed[name] ? ` in place of ${renamed[name]}` : ""}, without running it.`;
}
