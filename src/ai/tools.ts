import { basename } from "node:path";
import type { Env } from "../os/child.ts";
import { AI_TOOLS, type AiTool } from "../project/config/ai-tools.ts";
import type { Config } from "../project/config/schema.ts";
import type { Adapter } from "./adapter.ts";
import { claude } from "./adapters/claude.ts";
import { codex } from "./adapters/codex.ts";
import { copilot } from "./adapters/copilot.ts";
import { gemini } from "./adapters/gemini.ts";
import { opencode } from "./adapters/opencode.ts";
import { pi } from "./adapters/pi.ts";

export const ADAPTERS: Record<AiTool, Adapter> = { claude, codex, copilot, gemini, opencode, pi };

/** `command` stands for `ai.command`. */
export type ChosenTool = AiTool | "command";

/** The entries of `ai.fallback`. A run that began under 1.0 has none. */
export function fallbacksOf({ ai }: Config): { tool: AiTool; model?: string; args?: string[] }[] {
  return (ai.fallback ?? []).map((entry) => (typeof entry === "string" ? { tool: entry } : entry));
}

/** Whether two configs name different tools or models for calls. */
export function namesOtherTools(a: Config, b: Config): boolean {
  const choiceIn = (config: Config): unknown => [
    chooseTool(config),
    config.ai.model,
    config.ai.command,
    fallbacksOf(config),
  ];
  return !Bun.deepEquals(choiceIn(a), choiceIn(b));
}

export function toolName(tool: string): string {
  return tool === "command" ? "ai.command" : tool;
}

/** What a parent adds to one `decree ai`, as JSON in DECREE_AI_OPTIONS. The tool never sees the variable. */
export interface AiOptions {
  /** The call is an agent's: the default tool is pi, and `executable` and `args` are for pi alone. */
  agent?: boolean;
  /** The call is a run's review. */
  review?: boolean;
  /** Started in place of the tool's own name. */
  executable?: string;
  /** Passed through. A `--model` here wins over any other. */
  args?: string[];
  /** Added to `ai.allow`. */
  allow?: string[];
  /** More folders outside its own that the AI's commands must write in. */
  folders?: string[];
  /** An agent's task on the real board. If it changes during a wait, the runner decides whether the call goes on. */
  taskFile?: string;
}

/**
 * The tool that a flag or an agent's file names, else `ai.command` or `ai.tool`, else pi for an agent, and for
 * anything else the one in `commands.ai_interactive`. Undefined if nothing names one.
 */
export function chooseTool(config: Config, explicit?: AiTool, forAgent = false): ChosenTool | undefined {
  const configured = config.ai.command.trim() ? "command" : config.ai.tool;
  return explicit ?? configured ?? (forAgent ? "pi" : toolIn(config.commands.ai_interactive));
}

/** The tool that a shell command starts. */
export function toolIn(command: string): AiTool | undefined {
  const programs = command.split(/[\s"']+/).map((word) => basename(word));
  return programs.find((program): program is AiTool => Object.hasOwn(ADAPTERS, program));
}

export function installedTools(): AiTool[] {
  return AI_TOOLS.filter((tool) => Bun.which(tool));
}

/** A shell command's first word, if it is a plain one that bash would not find. */
export function missingProgramOf(command: string, env: Env, cwd: string): string | undefined {
  const program = /^[\w./-]+(?=\s|$)/.exec(command)?.[0];
  if (!program || Bun.which(program, { PATH: env.PATH ?? "", cwd })) return undefined;
  return Bun.spawnSync(["bash", "-c", `command -v -- ${program}`]).success ? undefined : program;
}
