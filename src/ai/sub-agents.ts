import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { captureChild } from "../os/child.ts";
import { readJson } from "../os/files.ts";
import { MINUTE } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import type { Usage } from "../runs/calls.ts";
import type { SubAgent } from "./adapter.ts";
import type { CallRequest } from "./request.ts";
import { confine } from "./tool-state.ts";

const UNCOUNTED: Usage = { uncounted_agents: 1 };

/** Asks the tool what a sub-agent has used, which its stream left out. */
export async function usageOfSubAgent(request: CallRequest, subAgent: SubAgent, signal: AbortSignal): Promise<Usage> {
  const { tool, executable, cwd, env } = request;
  const folder = orProblem(() => mkdtempSync(`${tmpdir()}/decree-`)).value;
  if (!folder) return UNCOUNTED;
  try {
    // The record goes to a file, since opencode may exit before it has written all of a long one to a pipe.
    const file = `${folder}/record.json`;
    const argv = ["bash", "-c", 'exec "$@" >"$0"', file, ...confine(tool, [executable, ...subAgent.args], env)];
    await captureChild({ argv, cwd, env, signal, timeoutMs: MINUTE });
    return subAgent.readUsage(readJson(file)) ?? UNCOUNTED;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
