import { accessSync, constants, existsSync } from "node:fs";
import { chooseTool } from "../../ai/tools.ts";
import { ifExists } from "../../os/files.ts";
import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { count, printable, someOf } from "../../os/text.ts";
import { describeProblem, EXIT, orProblem, problemOrThrow } from "../../os/user-error.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import { listMarkdown, makeStateFolder, type Project, shown, stemOf } from "../../project/layout.ts";
import { listAgents, worksInWorktrees } from "../../project/messages/agents.ts";
import { checkExportable, fieldVariables } from "../../project/messages/field-variables.ts";
import type { Message } from "../../project/messages/message.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { listInbox } from "../../project/queue/inbox.ts";
import { findOverlooked } from "../../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { listDeadLetters, readQueued } from "../../runs/queue.ts";
import { readAssignee } from "../../sources/backlog/assignee.ts";
import { findBoard, requireAnyProject, requireBoard } from "../../sources/backlog/board.ts";
import { anchored, missingBacklogCli } from "../../sources/backlog/edit.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { refuseParallelHooks } from "../../sources/backlog/source.ts";
import { taskReader } from "../../sources/backlog/tasks.ts";
import { listCronFiles } from "../../sources/cron/files.ts";
import { listHolds, type Survey, surveyMigrations, warningsOf } from "../../sources/migrations/survey.ts";
import { examineAi } from "../doctor/ai.ts";
import { examineChecks } from "../doctor/checks.ts";
import {
  type Examination,
  examineProgram,
  type Finding,
  fail,
  type Level,
  ok,
  orOk,
  warn,
} from "../doctor/examination.ts";
import { examineHooks, examineRoutines } from "../doctor/routines.ts";
import { examineSandbox, examineWorkspace } from "../doctor/worktrees.ts";
import type { Invocation } from "../table.ts";
import { color, screenWidth, wrapLine } from "../terminal.ts";

const PAINT: Record<Level, (text: string) => string> = { ok: color.green, warn: color.yellow, fail: color.red };
const SUBJECT_WIDTH = 14;

export async function run({ json, print }: Invocation): Promise<number> {
  const { signal } = abortOnSignals();
  const all: ({ subject: string } & Finding)[] = [];
  await examine((subject, findings) => {
    for (const finding of findings) {
      all.push({ subject, ...finding });
      if (!json) console.log("%s", findingText(subject, finding));
    }
  }, signal);
  if (signal.aborted) return exitCodeOfSignal(signal);
  const total = (level: Level): number => all.filter((finding) => finding.level === level).length;
  const [failures, warnings] = [total("fail"), total("warn")];
  const totals = `\n${count(failures, "failure")}, ${count(warnings, "warning")}.`;
  print({ ok: failures === 0, failures, warnings, findings: all }, totals);
  return failures === 0 ? EXIT.ok : EXIT.failed;
}

function findingText(subject: string, finding: Finding): string {
  const tag = finding.level.toUpperCase().padEnd(6);
  const [indent, width] = [" ".repeat(tag.length + SUBJECT_WIDTH), screenWidth()];
  const lines = printable(describeProblem(finding))
    .split(/\n */)
    .flatMap((line) => wrapLine(line, width - indent.length, "").split("\n"));
  return PAINT[finding.level](tag) + subject.padEnd(SUBJECT_WIDTH) + lines.join(`\n${indent}`);
}

/** Reports each subject as soon as it is known. A fault in one does not hide the others. */
async function examine(report: (subject: string, findings: Finding[]) => void, signal: AbortSignal): Promise<void> {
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
  const { value, problem } = loaded;
  await look("config", () => (problem ? [fail(problem)] : orOk(value.warnings.map(warn), "valid")));

  const waiting: Message[] = [];
  const { value: survey, problem: unread } = orProblem(() => surveyMigrations(project));
  await look("ledger", () => (survey ? examineLedger(survey) : [fail(unread)]));
  await look("migrations", () => (survey ? examineMigrations(survey, waiting) : [fail(unread)]));
  await look("inbox", () => examineInbox(project, waiting));
  await look("dead-letters", () => examineDeadLetters(project));
  await look("cron", () => examineCron(project, waiting));
  if (!config) {
    return look("routines", () => [warn({ cause: `not examined, nor is the rest, until ${CONFIG_FILE} is valid` })]);
  }

  const context: Examination = { project, config, signal, waiting, routines: [], agents: [], agentAiUses: [] };
  await look("routines", () => examineRoutines(context));
  await look("workspace", () => examineWorkspace(project, config));
  await look("hooks", () => examineHooks(context));
  await look("agents", () => examineAgents(context));
  await look("sandbox", () => examineSandbox(context));
  await look("ai", () => examineAi(context));
  await look("check", () => examineChecks(context));
}

const asFailure = (error: unknown): Finding[] => [fail(problemOrThrow(error))];

async function examineGit(config: Config | undefined, signal: AbortSignal): Promise<Finding[]> {
  const git = await examineProgram(["git"], "Install git: the git hooks need it.", signal);
  const needed = Object.values(config?.hooks ?? {}).some((name) => name.trim().startsWith("git-"));
  return [git.level === "fail" && !needed ? { ...git, level: "warn" } : git];
}

function examineFolder(project: Project): Finding[] {
  ifExists(() => accessSync(project.dir, constants.W_OK));
  makeStateFolder(project);
  return [ok(project.root), ...findOverlooked(project).map(warn)];
}

// Each source adds the messages that it will run to `waiting`, which tells the later checks what the work needs.

function examineLedger(survey: Survey): Finding[] {
  return orOk(warningsOf(survey).map(warn), `${survey.ledger.names.size} processed, none edited or missing`);
}

function examineMigrations({ queue, read, broken, renames, stopOf }: Survey, waiting: Message[]): Finding[] {
  const findings = read.flatMap((migration) => {
    const stop = stopOf(migration);
    // A draft is only a warning, since its author meant it to stop the queue.
    const stops = stop ? [(renames.has(migration.name) ? fail : warn)(stop)] : [];
    return [...examineMessage(migration.message, waiting), ...stops];
  });
  return orOk([...broken.map(fail), ...findings], `${queue.pending.length} pending`);
}

function examineInbox(project: Project, waiting: Message[]): Finding[] {
  const names = listInbox(project, () => []);
  const findings = names.flatMap((name) => {
    const file = readQueued(project, project.inbox, name);
    if (!file || file.origin.kind === "task") return [];
    return file.broken ? fail(file.broken) : examineMessage(file.message, waiting);
  });
  return orOk(findings, `${count(names.length, "message")} waiting`);
}

function examineDeadLetters(project: Project): Finding[] {
  const letters = listDeadLetters(project);
  const blocking = listHolds(project, letters).map(({ stop }) => fail(stop.problem));
  const names = letters.map(({ name }) => stemOf(name));
  if (blocking.length > 0 || names.length === 0) return orOk(blocking, "none");
  const next = "Read why with `decree log ID`, then run `decree retry ID` or `decree skip ID`.";
  return [warn({ cause: `${count(names.length, "dead letter")}, holding nothing up: ${someOf(names)}`, next })];
}

function examineCron(project: Project, waiting: Message[]): Finding[] {
  const files = listCronFiles(project);
  const findings = files.flatMap((file) =>
    file.problem ? fail(file.problem) : file.enabled ? examineMessage(file.message, waiting) : [],
  );
  const schedules = files.filter((file) => !file.problem && file.enabled).length;
  if (schedules === 0 || readDaemonState(project)) return orOk(findings, count(schedules, "schedule"));
  const cause = `no daemon is running, so ${count(schedules, "schedule")} will not fire`;
  return [...findings, warn({ cause, next: "Run `decree daemon`." })];
}

/** Checks a message, and adds it to `waiting` if it can run. */
function examineMessage(message: Message, waiting: Message[]): Finding[] {
  const { problem } = orProblem(() => checkExportable(message));
  if (problem) return [fail(problem)];
  waiting.push(message);
  return [...message.warnings, ...fieldVariables(message).warnings].map(warn);
}

/** Checks the agents and their board, and adds the agents that can start to the context. */
async function examineAgents(context: Examination): Promise<Finding[]> {
  const { project, config, agents, agentAiUses } = context;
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
      const assignee = readAssignee(project, name, board, settings.handle);
      if (assignee.agent.parallel && !worksInWorktrees(assignee.agent, config)) refuseParallelHooks(assignee, config);
      return assignee.agent;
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
    agentAiUses.push({ tool, required: true, executable: tool === "pi" ? settings.piCommand : undefined });
  }
  const { byKey, unreadable, warnings } = taskReader()(board);
  return [
    ...findings,
    ok(`${count(byKey.size, "task")} on the board in ${shown(project, board.dir)}`),
    // An unreadable task file does not stop the other tasks.
    ...unreadable.map((file) => warn(file.problem)),
    ...warnings.map(warn),
    await examineBacklogCli(context, settings.backlog),
  ];
}

async function examineBacklogCli({ project, signal }: Examination, argv: string[]): Promise<Finding> {
  const missing = missingBacklogCli(argv, project.root);
  if (missing) return fail(missing);
  return examineProgram(anchored(argv, project.root), "Install it with `npm install -g backlog.md`.", signal);
}
