import { writeFileSync } from "node:fs";
import { relative } from "node:path";
import builtInPrompt from "../../../templates/agent.md" with { type: "text" };
import header from "../../../templates/agent-header.md" with { type: "text" };
import { inFolderOf } from "../../os/files.ts";
import { printable, printableLine, shellWord, someOf } from "../../os/text.ts";
import { describeCause, orProblem, UserError, usageError } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { agentNameOf, agentsFolder, JOBS, listAgents, refuseMistypedAgent } from "../../project/messages/agents.ts";
import { missingFile, readAssignee } from "../../sources/backlog/assignee.ts";
import { findAgentProject, requireBoard } from "../../sources/backlog/board.ts";
import { type Claim, listClaims } from "../../sources/backlog/claims.ts";
import { isAgentRunning } from "../../sources/backlog/roster.ts";
import { select } from "../../sources/backlog/select.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { type Tasks, taskReader } from "../../sources/backlog/tasks.ts";
import { upgraded } from "../find-project.ts";
import type { ExitCode, Invocation } from "../table.ts";
import { color, columns, joined, printWarnings } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<ExitCode> {
  const [word] = invocation.args;
  const modes = ["init", "dry-run", "once", "drain", "jobs"].filter(invocation.has);
  const jobs = readJobs(invocation);
  const project = upgraded(findAgentProject());
  const start = async (names: string[]): Promise<number> =>
    (await import("../agent/run.ts")).runAgents(project, names, jobs, invocation);
  if (invocation.has("all")) {
    const single = word ?? modes.find((mode) => mode !== "drain" && mode !== "jobs");
    if (single)
      throw usageError(`--all starts every agent, so it cannot be used with ${word ? "a name" : `--${single}`}`);
    return start(everyAgent(project));
  }
  if (word === undefined) {
    if (modes[0]) throw usageError(`--${modes[0]} needs an agent's name`, "Run `decree agent` to list the agents.");
    return showAgents(project, invocation);
  }
  const name = agentNameOf(project, word);
  if (modes[0] === "init") {
    if (modes[1]) throw usageError(`--init runs nothing, so it cannot be used with --${modes[1]}`);
    return initAgent(project, name, invocation);
  }
  refuseMistypedAgent(project, name);
  if (modes[0] === "dry-run") return showRunOrder(project, name, invocation);
  if (modes[0] === "once" && (invocation.has("drain") || (jobs ?? 1) > 1)) {
    const next = "For all that are ready, use --drain.";
    throw usageError(`--once runs one task, so it cannot be used with --${modes[1]}`, next);
  }
  return start([name]);
}

function readJobs(invocation: Invocation): number | undefined {
  const text = invocation.value("jobs");
  if (text === undefined) return undefined;
  if (JOBS.form.test(text.trim())) return Number(text);
  throw usageError(`invalid value '${text}' for --jobs`, `Give ${JOBS.rule}.`);
}

function everyAgent(project: Project): string[] {
  const names = listAgents(project).map((name) => agentNameOf(project, name));
  const next = "To add one, run `decree agent developer --init`.";
  if (names.length === 0) throw new UserError({ cause: `there are no agents in ${agentsFolder(project)}`, next });
  if (names.length === 1 || !readSettings().handle) return names;
  throw new UserError({ cause: "AGENT_ASSIGNEE_HANDLE would give every agent the same tasks", next: "Unset it." });
}

interface AgentRow {
  name: string;
  running: boolean;
  handle?: string;
  open?: number;
  /** Ids, in run order. */
  ready?: string[];
  problem?: string;
}

function showAgents(project: Project, { print }: Invocation): void {
  const names = listAgents(project);
  const { value: tasks, problem } = orProblem(() => taskReader()(requireBoard(project.root)));
  const problems = tasks ? [...tasks.unreadable.map((file) => file.problem), ...tasks.warnings] : [problem];
  if (names.length > 0) printWarnings(problems);
  // Every agent's choice looks at the same dead letters.
  const claims = new Map<string, Claim[]>();
  const readClaims: typeof listClaims = (home, folder) =>
    claims.getOrInsertComputed(folder, () => listClaims(home, folder));
  const rows = names.map((name) => rowOf(project, name, tasks, readClaims));
  const none = `There are no agents in ${agentsFolder(project)}. To add one, run \`decree agent developer --init\`.`;
  print(rows, rows.length > 0 ? columns(rows.map(cellsOf), "") : printable(none));
}

function rowOf(project: Project, name: string, tasks: Tasks | undefined, readClaims: typeof listClaims): AgentRow {
  const row = { name, running: isAgentRunning(project, name) };
  if (!tasks) return row;
  const { value: assignee, problem } = orProblem(() => readAssignee(project, name, tasks.board, readSettings().handle));
  if (!assignee) return { ...row, problem: describeCause(problem) };
  const { ready, left } = select(project, assignee, tasks, readClaims);
  return { ...row, handle: assignee.handle, open: left, ready: ready.map(({ id }) => id) };
}

function cellsOf({ name, running, open, ready = [], problem }: AgentRow): string[] {
  const tasks = open === undefined ? "" : `${open} open, ${ready.length} ready`;
  const details = problem ? color.red(printable(problem)) : tasks + (ready[0] ? `: ${printable(someOf(ready))}` : "");
  return [color.bold(printable(name)), running ? color.green("running") : color.dim("stopped"), details];
}

function initAgent(project: Project, name: string, { print }: Invocation): void {
  const path = `${agentsFolder(project)}/${name}.md`;
  const file = relative(process.cwd(), path);
  if (listAgents(project).includes(name)) {
    throw new UserError({ file, cause: "this agent exists already", next: "Edit the file, or choose another name." });
  }
  inFolderOf(path, () => writeFileSync(path, `${header}\n${builtInPrompt}`, { flag: "wx" }));
  const next = `Edit it, assign tasks to @${name}, and run \`decree agent ${shellWord(name)}\`.`;
  print({ name, path }, printable(`Created ${file}\n${next}`));
}

function showRunOrder(project: Project, name: string, { print }: Invocation): void {
  const board = requireBoard(project.root);
  const assignee = readAssignee(project, name, board, readSettings().handle);
  const tasks = taskReader()(board);
  const { ready, skipped, running } = select(project, assignee, tasks);
  for (const { agent, task } of running)
    if (agent === name) skipped.unshift({ id: task, reason: "a worker has it now" });
  printWarnings([...(assignee.agent.file?.warnings ?? [missingFile(project, name)]), ...tasks.warnings]);
  const order = ready.map(({ id, title, claim, task }, index) => {
    const note = claim ? " (unfinished run)" : assignee.owns(task) ? "" : " (unassigned)";
    return [`${index + 1}.`, printableLine(id), printableLine(title) + color.dim(note)];
  });
  const handle = printableLine(assignee.handle);
  const passedOver = skipped.map(({ id, reason }) => [printableLine(id), printableLine(reason)]);
  const parts = [
    order.length > 0 ? `${color.bold(`Ready for ${handle}:`)}\n${columns(order)}` : `No task is ready for ${handle}.`,
    passedOver.length > 0 && `${color.bold("Passed over:")}\n${columns(passedOver)}`,
  ];
  print({ ready: ready.map(({ id, title }) => ({ id, title })), skipped }, joined(parts, "\n\n"));
}
