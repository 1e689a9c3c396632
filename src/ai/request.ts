import * as v from "valibot";
import type { Env } from "../os/child.ts";
import { parseJson } from "../os/files.ts";
import { usageError } from "../os/user-error.ts";
import { AI_TOOLS, type AiTool } from "../project/config/ai-tools.ts";
import type { Config } from "../project/config/schema.ts";
import { hasFlag } from "./flags.ts";
import { type Permissions, toPermissions } from "./permissions.ts";
import { type AiOptions, type ChosenTool, chooseTool, installedTools } from "./tools.ts";

interface CallFlags {
  tool?: AiTool;
  model?: string;
  readOnly: boolean;
  verdict: boolean;
}

/** Flags, config and environment, settled into one description of how to call. */
export interface CallRequest {
  tool: ChosenTool;
  /** The program to start or, for `command`, the shell command. */
  executable: string;
  model?: string;
  args: string[];
  permissions: Permissions;
  verdict: boolean;
  config: Config;
  cwd: string;
  /** The tool's environment. */
  env: Env;
  /** Absent outside a run. */
  runDir?: string;
  deadline?: number;
  /** The session that was waiting when decree last stopped. */
  previous?: { session?: string; promptSum: string };
}

export function toRequest(flags: CallFlags, config: Config, fullEnv: Env, cwd: string): CallRequest {
  const { DECREE_AI_OPTIONS, CLAUDECODE: _, ...env } = fullEnv;
  const options = readOptions(DECREE_AI_OPTIONS || "{}");
  const configured = chooseTool(config);
  const tool = flags.tool ?? configured ?? installedTools()[0] ?? AI_TOOLS[0];
  // One tool's model and arguments mean nothing to another.
  const own = tool === (configured ?? tool) ? config.ai : { model: "", args: [] };
  const args = [...own.args, ...(options.args ?? [])];
  const [session, promptSum] = [env.DECREE_PREVIOUS_SESSION_ID, env.DECREE_PREVIOUS_PROMPT_SUM];
  const allow = [...config.ai.allow, ...(options.allow ?? [])];
  return {
    tool,
    executable: tool === "command" ? config.ai.command.trim() : options.executable || tool,
    model: hasFlag(args, "--model", "-m") ? undefined : flags.model || own.model.trim() || undefined,
    args,
    permissions: toPermissions(allow, env.DECREE_CHECK ?? config.check ?? "", flags.readOnly),
    verdict: flags.verdict,
    config,
    cwd,
    env,
    runDir: env.DECREE_RUN_DIR || undefined,
    deadline: Number(env.DECREE_DEADLINE) || undefined,
    previous: promptSum ? { session, promptSum } : undefined,
  };
}

function readOptions(json: string): AiOptions {
  const words = v.optional(v.array(v.string()));
  const result = v.safeParse(
    v.object({ executable: v.optional(v.string()), args: words, allow: words }),
    parseJson(json),
  );
  if (result.success) return result.output;
  throw usageError("DECREE_AI_OPTIONS is not valid", 'Unset it, or give JSON such as {"args": [], "allow": []}.');
}
