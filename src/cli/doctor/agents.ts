import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { chooseTool } from "../../ai/tools.ts";
import { count } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import type { Config } from "../../project/config/schema.ts";
import { listMarkdown, shown } from "../../project/layout.ts";
import { type Agent, listAgents } from "../../project/messages/agents.ts";
import { findBoard, requireBoard } from "../../sources/backlog/board.ts";
import { missingBacklogCli } from "../../sources/backlog/edit.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { refuseParallelHooks } from "../../sources/backlog/source.ts";
import { taskReader } from "../../sources/backlog/tasks.ts";
import { readWorker } from "../../sources/backlog/worker.ts";
import type { AiUse } from "./ai.ts";
import type { Check } from "./check.ts";
import { type Finding, fail, ok, warn } from "./finding.ts";
import type { Patient } from "./patient.ts";
import { examineProgram } from "./programs.ts";

/** Adds the agents that can start to `agents`, and what they need of the AI to `uses`. */
export async function examineAgents(patient: Patient, agents: Agent[], uses: AiUse[]): Promise<Finding[]> {
  const { project, config } = patient;
  const names = listAgents(project);
  if (names.length === 0 && existsSync(project.config)) return [ok("none")];
  const { value: board, problem } = orProblem(() => requireBoard(project.root));
  if (!board) {
    if (names.length === 0 && !findBoard(project.root) && existsSync(project.dir)) return [ok("none")];
    // In a project of migrations, a folder named agents/ may have nothing to do with decree.
    return [(findBoard(project.root) || listMarkdown(project.migrations).length === 0 ? fail : warn)(problem)];
  }
  const settings = readSettings();
  const findings = names.flatMap((name) => {
    const { value: agent, problem } = orProblem(() => {
      const worker = readWorker(project, name, board, settings.handle);
      if (worker.agent.parallel) refuseParallelHooks(worker, config);
      return worker.agent;
    });
    if (!agent) return fail(problem);
    agents.push(agent);
    return [ok(name), ...(agent.file?.warnings ?? []).map(warn)];
  });
  if (names.length === 0) {
    const next = "To write one, run `decree agent developer --init`.";
    findings.push(warn({ cause: "there is no file in agents/, so an agent gets the built-in prompt", next }));
  }
  for (const named of names.length > 0 ? agents.map(({ tool }) => tool) : [undefined]) {
    const tool = chooseTool(config, named, true);
    uses.push({ tool, required: true, executable: tool === "pi" ? settings.piCommand : undefined });
  }
  const { byKey, unreadable, warnings } = taskReader()(board);
  return [
    ...findings,
    ok(`${count(byKey.size, "task")} on the board in ${shown(project, board.dir)}`),
    // It stops no other task.
    ...unreadable.map((file) => warn(file.problem)),
    ...warnings.map(warn),
    await examineBacklogCli(patient, settings.backlog),
  ];
}

export function checksOfAgents(config: Config, agents: Agent[]): Check[] {
  return agents.map(({ check, timeoutS }) => ({ command: check ?? "", timeoutS: timeoutS ?? config.timeout_s }));
}

async function examineBacklogCli({ project, signal }: Patient, argv: string[]): Promise<Finding> {
  const missing = missingBacklogCli(argv, project.root);
  if (missing) return fail(missing);
  const [program = "", ...args] = argv;
  const anchored = program.includes("/") ? resolve(project.root, program) : program;
  return examineProgram([anchored, ...args], "Install it with `npm install -g backlog.md`.", signal);
}
