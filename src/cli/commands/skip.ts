import { printable, shellWord, someOf } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { projectToWorkIn } from "../find-project.ts";
import { skip } from "../repair/skip.ts";
import type { Invocation } from "../table.ts";
import { printJson, printProblem } from "../terminal.ts";

export async function run({ args, json, has }: Invocation): Promise<number> {
  const project = projectToWorkIn();
  const result = skip(project, args, has("through"));
  if (result.tasks.length > 0) result.tasks = await stillPassedOver(project, result.tasks);
  const accepted = new Set(result.accepted);
  const lines = [
    ...result.recorded.map((name) => recordedLine(name, accepted.has(name), result.renamed[name])),
    ...result.forgotten.map((name) => `Took ${name} out of the ledger. If its file comes back, it will run again.`),
    ...droppedLines(result.dropped),
    ...result.ended.map((name) => `That ends the chain of ${name}, which is now processed.`),
    ...result.tasks.map(
      (id) => `Its agent passes over ${id} until you edit the task or run \`decree retry ${shellWord(id)}\`.`,
    ),
  ];
  if (json) printJson(result);
  else if (lines.length > 0) console.log(printable(lines.join("\n")));
  return EXIT.ok;
}

/** Warns of the others. */
async function stillPassedOver(project: Project, tasks: string[]): Promise<string[]> {
  const { listEditedTasks } = await import("../agent/edited-tasks.ts");
  const edited = listEditedTasks(project, project.skipped).filter(({ task }) => tasks.includes(task));
  for (const { task } of edited.filter(({ finished }) => !finished)) {
    const cause = `${task} has been edited since it was given up, so its agent no longer passes over it`;
    printProblem("warning", { cause, next: "To keep the agent from it, reassign or archive it." });
  }
  return tasks.filter((id) => !edited.some(({ task }) => task === id));
}

function recordedLine(name: string, accepted: boolean, oldName: string | undefined): string {
  if (accepted) return `Accepted ${name} as it is now; it stays processed.`;
  return `Recorded ${name} as processed${oldName ? ` in place of ${oldName}` : ""}, without running it.`;
}

function droppedLines(names: string[]): string[] {
  if (names.length > 10) return [`Dropped ${names.length} dead letters: ${someOf(names, 3)}.`];
  return names.map((name) => `Dropped the dead letter ${name}.`);
}
