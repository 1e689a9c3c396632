import type { ChosenTool } from "../../ai/tools.ts";
import { captureChild } from "../../os/child.ts";
import { KIB } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
import type { Problem } from "../../os/user-error.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import type { Agent } from "../../project/messages/agents.ts";
import type { Message } from "../../project/messages/message.ts";
import type { Routine } from "../../project/routines/routines.ts";
import type { PreCheck } from "../../runner/environment.ts";

/** The project under examination, and what earlier subjects found out for later ones. */
export interface Examination {
  /** In a letsdo project, `.decree/` may not exist, and doctor does not make it. */
  project: Project;
  config: Config;
  signal: AbortSignal;
  /** Set by the first script that is examined. */
  preCheck?: PreCheck;
  /** The messages that will run. */
  waiting: Message[];
  routines: RoutineUse[];
  /** The agents that can start, and the AI CLIs that they will call. */
  agents: Agent[];
  agentAiUses: AiUse[];
}

/** A routine that the project uses, and how it calls an AI: through `decree ai`, or a tool by name. */
export interface RoutineUse {
  routine: Routine;
  aiCalls: (AiTool | "decree ai")[];
  /** The waiting messages that go to it. */
  messages: Message[];
  /** False for an AI routine that nothing asks for, such as those that `init` leaves in a project of plain shell. */
  required: boolean;
}

/** A call of an AI that the project may make. `tool` is undefined if none is set and none is installed. */
export interface AiUse {
  tool: ChosenTool | undefined;
  required: boolean;
  executable?: string;
}

/** `fail` is for what will stop or waste work that is waiting. What only might is a `warn`. */
export type Level = "ok" | "warn" | "fail";

/** One line of the report. For an `ok`, `cause` says what was found. */
export interface Finding extends Problem {
  level: Level;
}

export const ok = (cause: string): Finding => ({ level: "ok", cause });
export const warn = (problem: Problem): Finding => ({ level: "warn", ...problem });
export const fail = (problem: Problem): Finding => ({ level: "fail", ...problem });

/** Returns the findings, or one `ok` with `summary` if there are none. */
export function orOk(findings: Finding[], summary: string): Finding[] {
  return findings.length > 0 ? findings : [ok(summary)];
}

const VERSION_TIMEOUT_S = 30;

/** Whether a program is there and starts, and which version it is. `install` is the fix. */
export async function examineProgram(
  argv: string[],
  install: string,
  signal: AbortSignal,
  faultOf?: (version: string) => Problem | undefined,
): Promise<Finding> {
  const [name = ""] = argv;
  const path = Bun.which(name);
  if (!path) return fail({ cause: `${name} is not on PATH`, next: install });
  const timeoutMs = VERSION_TIMEOUT_S * SECOND;
  const command = { argv: [...argv, "--version"], cwd: process.cwd(), env: process.env, timeoutMs, signal };
  const { exitCode, endedBy, stdout, stderr } = await captureChild(command, 16 * KIB);
  const version = /\d+\.\d+(\.\d+)?/.exec(stdout + stderr)?.[0] ?? "of unknown version";
  if (exitCode === 0 && !endedBy) {
    const fault = faultOf?.(version);
    return fault ? fail({ cause: fault.cause, next: fault.next }) : ok(`${name} ${version} (${path})`);
  }
  const how = endedBy ? `gave no answer in ${VERSION_TIMEOUT_S} seconds` : describeExit(exitCode, stdout + stderr);
  return fail({ cause: `\`${name} --version\` ${how}`, next: `Run it to see why. ${install}` });
}

/** The exit code, with the line of output that is likeliest to give the reason. */
export function describeExit(exitCode: number, output: string): string {
  const lines = Bun.stripANSI(output)
    .trim()
    .split(/\s*\n\s*/);
  const reason = lines.find((line) => /error\b|not found/i.test(line)) ?? lines.at(-1);
  return `exited with code ${exitCode}${reason ? `: ${cut(reason, 200)}` : ""}`;
}
