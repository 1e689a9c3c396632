import { printable, shellWord, someOf } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import { skip } from "../../project/skip.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json, has }: Invocation): number {
  const result = skip(projectToWorkIn(), args, has("through"));
  const accepted = new Set(result.accepted);
  const lines = [
    ...result.recorded.map((name) => recordedLine(name, accepted.has(name), result.renamed[name])),
    ...result.forgotten.map((name) => `Took ${name} out of the ledger. If its file comes back, it will run again.`),
    ...droppedLines(result.dropped),
    ...result.tasks.map(
      (id) => `Its agent passes over ${id} until you edit the task or run \`decree retry ${shellWord(id)}\`.`,
    ),
  ];
  if (json) printJson(result);
  else console.log(printable(lines.join("\n")));
  return EXIT.ok;
}

function recordedLine(name: string, accepted: boolean, oldName: string | undefined): string {
  if (accepted) return `Accepted ${name} as it is now; it stays processed.`;
  return `Recorded ${name} as processed${oldName ? ` in place of ${oldName}` : ""}, without running it.`;
}

function droppedLines(names: string[]): string[] {
  if (names.length > 10) return [`Dropped ${names.length} dead letters: ${someOf(names, 3)}.`];
  return names.map((name) => `Dropped the dead letter ${name}.`);
}
