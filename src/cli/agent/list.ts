import { printable, someOf } from "../../os/text.ts";
import { describeCause, EXIT, orProblem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { agentsFolder, listAgents } from "../../project/messages/agents.ts";
import { requireBoard } from "../../sources/backlog/board.ts";
import { isAgentRunning } from "../../sources/backlog/claims.ts";
import { select } from "../../sources/backlog/select.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { type Tasks, taskReader } from "../../sources/backlog/tasks.ts";
import { readWorker } from "../../sources/backlog/worker.ts";
import { columns } from "../render/columns.ts";
import { color, printJson, printProblem } from "../terminal.ts";

interface Row {
  name: string;
  running: boolean;
  handle?: string;
  open?: number;
  /** Ids, in run order. */
  ready?: string[];
  problem?: string;
}

export function showAgents(project: Project, json: boolean): number {
  const names = listAgents(project);
  const { value: tasks, problem } = orProblem(() => taskReader()(requireBoard(project.root)));
  const problems = tasks ? [...tasks.unreadable.map((file) => file.problem), ...tasks.warnings] : [problem];
  if (names.length > 0) for (const each of problems) printProblem("warning", each);
  const rows = names.map((name) => rowOf(project, name, tasks));
  const none = `There are no agents in ${agentsFolder(project)}. To add one, run \`decree agent developer --init\`.`;
  if (json) printJson(rows);
  else console.log("%s", rows.length > 0 ? columns(rows.map(cellsOf), "") : printable(none));
  return EXIT.ok;
}

function rowOf(project: Project, name: string, tasks: Tasks | undefined): Row {
  const row = { name, running: isAgentRunning(project, name) };
  if (!tasks) return row;
  const { value: worker, problem } = orProblem(() => readWorker(project, name, tasks.board, readSettings().handle));
  if (!worker) return { ...row, problem: describeCause(problem) };
  const { ready, left } = select(project, worker, tasks);
  return { ...row, handle: worker.handle, open: left, ready: ready.map(({ id }) => id) };
}

function cellsOf({ name, running, open, ready = [], problem }: Row): string[] {
  const tasks = open === undefined ? "" : `${open} open, ${ready.length} ready`;
  const details = problem ? color.red(printable(problem)) : tasks + (ready[0] ? `: ${printable(someOf(ready))}` : "");
  return [color.bold(printable(name)), running ? color.green("running") : color.dim("stopped"), details];
}
