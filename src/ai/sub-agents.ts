import { captureChild } from "../os/child.ts";
import { MIB, parseJson } from "../os/files.ts";
import { MINUTE } from "../os/time.ts";
import type { Usage } from "../runs/calls.ts";
import type { SubAgent } from "./adapter.ts";
import type { CallRequest } from "./request.ts";
import { confine } from "./tool-state.ts";

/** Asks the tool what a sub-agent has used, which its stream left out. */
export async function usageOfSubAgent(request: CallRequest, subAgent: SubAgent, signal: AbortSignal): Promise<Usage> {
  const { tool, executable, cwd, env } = request;
  const argv = confine(tool, [executable, ...subAgent.args], env);
  const { stdout } = await captureChild({ argv, cwd, env, signal, timeoutMs: MINUTE }, 64 * MIB);
  return subAgent.readUsage(parseJson(stdout)) ?? { uncounted_agents: 1 };
}
