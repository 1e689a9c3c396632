import { printable } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import { requireProject } from "../../project/layout.ts";
import { skip } from "../../project/skip.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json, has }: Invocation): number {
  const result = skip(requireProject(), args, has("through"));
  const accepted = new Set(result.accepted);
  const lines = [
    ...result.recorded.map((name) => recordedLine(name, accepted.has(name), result.renamed[name])),
    ...result.dropped.map((name) => `Dropped the dead letter ${name}.`),
  ];
  if (json) printJson(result);
  else console.log(printable(lines.join("\n")));
  return EXIT.ok;
}

function recordedLine(name: string, accepted: boolean, oldName: string | undefined): string {
  if (accepted) return `Accepted ${name} as it is now; it stays processed.`;
  return `Recorded ${name} as processed${oldName ? ` in place of ${oldName}` : ""}, without running it.`;
}
