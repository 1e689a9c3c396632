import { printable, shellWord } from "../../os/text.ts";
import { isoTime } from "../../os/time-text.ts";
import { EXIT, orProblem } from "../../os/user-error.ts";
import { agentOf } from "../../project/inbox.ts";
import { type Project, requireProject } from "../../project/layout.ts";
import { readMessage } from "../../project/message.ts";
import { type Retried, retry } from "../../project/retry.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export function run({ args, json }: Invocation): number {
  const project = requireProject();
  const result = retry(project, args, isoTime(Date.now()));
  if (json) {
    printJson(result);
    return EXIT.ok;
  }
  const lines = [
    ...result.queued.map((name) => `Queued ${name} again.`),
    ...result.pending.map((name) => `${name} is pending.`),
    ...result.woken.map((id) => `${id} no longer waits.`),
  ];
  const next = `Run ${commandsFor(project, result)} to go on, unless a daemon or an agent will.`;
  console.log(lines.length === 0 ? "No dead letters." : printable([...lines, next].join("\n")));
  return EXIT.ok;
}

/** Only its own agent takes up an agent's run. */
function commandsFor(project: Project, { queued, pending, woken }: Retried): string {
  const agents = [...queued, ...woken].map(
    (id) => orProblem(() => agentOf(readMessage(project, `${project.inbox}/${id}.md`))).value,
  );
  const commands = [...pending.map(() => undefined), ...agents].map((agent) =>
    agent ? `\`decree agent ${shellWord(agent)}\`` : "`decree process`",
  );
  return [...new Set(commands)].join(" and ");
}
