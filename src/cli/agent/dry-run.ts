import { printableLine } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { requireBoard } from "../../sources/backlog/board.ts";
import { select } from "../../sources/backlog/select.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { taskReader } from "../../sources/backlog/tasks.ts";
import { missingFile, readWorker } from "../../sources/backlog/worker.ts";
import { columns } from "../render/columns.ts";
import { color, printJson, printProblem } from "../terminal.ts";

export function showRunOrder(project: Project, name: string, json: boolean): number {
  const board = requireBoard(project.root);
  const worker = readWorker(project, name, board, readSettings().handle);
  const tasks = taskReader()(board);
  const { ready, skipped } = select(project, worker, tasks);
  const warnings = [...(worker.agent.file?.warnings ?? [missingFile(project, name)]), ...tasks.warnings];
  for (const problem of warnings) printProblem("warning", problem);
  if (json) {
    printJson({ ready: ready.map(({ id, title }) => ({ id, title })), skipped });
    return EXIT.ok;
  }

  const order = ready.map(({ id, title, claim, task }, index) => {
    const note = claim ? " (unfinished run)" : worker.owns(task) ? "" : " (unassigned)";
    return [`${index + 1}.`, printableLine(id), printableLine(title) + color.dim(note)];
  });
  const handle = printableLine(worker.handle);
  const passedOver = skipped.map(({ id, reason }) => [printableLine(id), printableLine(reason)]);
  const parts = [
    order.length > 0 ? `${color.bold(`Ready for ${handle}:`)}\n${columns(order)}` : `No task is ready for ${handle}.`,
    ...(passedOver.length > 0 ? [`${color.bold("Passed over:")}\n${columns(passedOver)}`] : []),
  ];
  console.log("%s", parts.join("\n\n"));
  return EXIT.ok;
}
