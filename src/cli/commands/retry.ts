import { printable, shellWord } from "../../os/text.ts";
import { EXIT } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { migrationOf } from "../../runs/origin.ts";
import { readQueued } from "../../runs/queue.ts";
import { isAgentRunning } from "../../sources/backlog/claims.ts";
import { listEditedTasks } from "../agent/edited-tasks.ts";
import { projectToWorkIn } from "../find-project.ts";
import { type Retried, retry } from "../repair/retry.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json }: Invocation): number {
  const project = projectToWorkIn();
  const finished = args.length > 0 ? [] : listEditedTasks(project, project.dead).filter((task) => task.finished);
  const result = retry(project, args, new Set(finished.map(({ path }) => path)));
  if (json) {
    printJson(result);
    return EXIT.ok;
  }
  const lines = [
    ...finished.map(({ task }) => `${task} has been finished meanwhile, so it is not queued.`),
    ...result.queued.map((name) => `Queued ${name} again.`),
    ...result.pending.map((name) => `${name} is pending.`),
    ...result.woken.map((id) => `${id} no longer waits.`),
  ];
  console.log(
    lines.length === 0 ? "No dead letters." : printable([...lines, ...nextSteps(project, result)].join("\n")),
  );
  return EXIT.ok;
}

/** Who takes the work up: a runner that is there already, or the command to run. */
function nextSteps(project: Project, { queued, pending, woken }: Retried): string[] {
  const toProcess = "Run `decree process` to go on.";
  const hasDaemon = readDaemonState(project) !== undefined;
  const stepFor = (id: string): string => {
    const origin = readQueued(project, project.inbox, `${id}.md`)?.origin;
    const agent = origin?.kind === "task" && origin.agent;
    if (agent && isAgentRunning(project, agent)) return `The agent ${agent} is running, and will take it up.`;
    if (agent) return `Run \`decree agent ${shellWord(agent)}\` to go on.`;
    // The daemon leaves migrations and their chains alone.
    return hasDaemon && origin && !migrationOf(origin) ? "The daemon is running, and will take it up." : toProcess;
  };
  return [...new Set([...pending.map(() => toProcess), ...[...queued, ...woken].map(stepFor)])];
}
