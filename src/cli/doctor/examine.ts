import { accessSync, constants } from "node:fs";
import { ifExists } from "../../os/files.ts";
import { orProblem, problemOf } from "../../os/user-error.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import type { Agent } from "../../project/messages/agents.ts";
import type { Message } from "../../project/messages/message.ts";
import { findOverlooked } from "../../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { requireAnyProject } from "../../sources/backlog/root.ts";
import { checksOfAgents, examineAgents } from "./agents.ts";
import { type AiUse, aiUsesOfRoutines, examineAi } from "./ai.ts";
import { checksOfRoutines, examineChecks } from "./check.ts";
import { type Finding, fail, ok, orOk, warn } from "./finding.ts";
import { findNeeds, type Need } from "./needs.ts";
import { examineProgram } from "./programs.ts";
import { examineCron, examineDeadLetters, examineInbox, examineLedger, examineMigrations } from "./queue.ts";
import { examineHooks, examineRoutines } from "./routines.ts";

export type Report = (subject: string, findings: Finding[]) => void;

/** Reports each subject as soon as it is known. A fault in one does not hide the others. */
export async function examine(report: Report, signal: AbortSignal): Promise<void> {
  const look = async (subject: string, find: () => Finding[] | Promise<Finding[]>): Promise<void> => {
    const findings = signal.aborted ? [] : await Promise.try(find).catch(asFailure);
    if (!signal.aborted) report(subject, findings);
  };
  const { value: project, problem: noProject } = orProblem(requireAnyProject);
  const loaded = project && orProblem(() => loadSyncedConfig(project, { save: false }));
  const config = loaded?.value?.config;

  await look("bash", async () => [await examineProgram(["bash"], "Install bash: routines run with it.", signal)]);
  await look("git", () => examineGit(config, signal));
  await look("project", () => (project ? examineFolder(project) : [fail(noProject)]));
  if (!project || !loaded) return;
  await look("config", () =>
    loaded.problem ? [fail(loaded.problem)] : orOk(loaded.value.warnings.map(warn), "valid"),
  );

  const waiting: Message[] = [];
  await look("ledger", () => examineLedger(project));
  await look("migrations", () => examineMigrations(project, waiting));
  await look("inbox", () => examineInbox(project, waiting));
  await look("dead-letters", () => examineDeadLetters(project));
  await look("cron", () => examineCron(project, waiting));
  if (!config) {
    return look("routines", () => [warn({ cause: `not examined, nor is the rest, until ${CONFIG_FILE} is valid` })]);
  }

  const patient = { project, config, signal };
  let needs: Need[] = [];
  await look("routines", () => {
    const found = findNeeds(project, config, waiting);
    needs = found.needs;
    return examineRoutines(patient, needs, found.findings);
  });
  await look("hooks", () => examineHooks(patient));
  const agents: Agent[] = [];
  const uses: AiUse[] = [];
  await look("agents", () => examineAgents(patient, agents, uses));
  await look("ai", () => examineAi(patient, [...uses, ...aiUsesOfRoutines(config, needs)]));
  await look("check", () =>
    examineChecks(patient, [...checksOfRoutines(config, needs), ...checksOfAgents(config, agents)]),
  );
}

function asFailure(error: unknown): Finding[] {
  const problem = problemOf(error);
  if (!problem) throw error;
  return [fail(problem)];
}

async function examineGit(config: Config | undefined, signal: AbortSignal): Promise<Finding[]> {
  const git = await examineProgram(["git"], "Install git: the git hooks need it.", signal);
  const needed = Object.values(config?.hooks ?? {}).some((name) => name.trim().startsWith("git-"));
  return [git.level === "fail" && !needed ? { ...git, level: "warn" } : git];
}

function examineFolder(project: Project): Finding[] {
  ifExists(() => accessSync(project.dir, constants.W_OK));
  return [ok(project.root), ...findOverlooked(project).map(warn)];
}
