import { usageError } from "../../os/user-error.ts";
import { agentNameOf, refuseMistypedAgent } from "../../project/messages/agents.ts";
import { findAgentProject } from "../../sources/backlog/root.ts";
import { upgraded } from "../find-project.ts";
import type { Invocation } from "../table.ts";

export async function run(invocation: Invocation): Promise<number> {
  const [word] = invocation.args;
  const modes = ["init", "dry-run", "once"].filter(invocation.has);
  const project = upgraded(findAgentProject());
  if (word === undefined) {
    if (modes[0]) throw usageError(`--${modes[0]} needs an agent's name`, "Run `decree agent` to list the agents.");
    return (await import("../agent/list.ts")).showAgents(project, invocation.json);
  }
  const name = agentNameOf(project, word);
  if (modes[0] === "init") {
    if (modes[1]) throw usageError(`--init runs nothing, so it cannot be used with --${modes[1]}`);
    return (await import("../agent/init.ts")).initAgent(project, name, invocation.json);
  }
  refuseMistypedAgent(project, name);
  if (modes[0] === "dry-run") return (await import("../agent/dry-run.ts")).showRunOrder(project, name, invocation.json);
  return (await import("../agent/run.ts")).runAgent(project, name, invocation);
}
