import { missingProgramOf } from "../../ai/stops.ts";
import { ADAPTERS, type ChosenTool, chooseTool, installedTools, toolIn } from "../../ai/tools.ts";
import { AI_TOOLS, type AiTool, toolNamed } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import { fieldText } from "../../project/messages/message.ts";
import { type Finding, fail, ok, orOk, warn } from "./finding.ts";
import type { Need } from "./needs.ts";
import type { Patient } from "./patient.ts";
import { examineProgram } from "./programs.ts";

/** A call of an AI that the project may make. `tool` is undefined if none is set and none is installed. */
export interface AiUse {
  tool: ChosenTool | undefined;
  required: boolean;
  executable?: string;
}

export function aiUsesOfRoutines(config: Config, needs: Need[]): AiUse[] {
  const uses = needs.flatMap(({ aiCalls, messages, required }) => {
    const named = messages.map((message) => toolNamed(fieldText(message, "tool")));
    const chosen = (named.length > 0 ? named : [undefined]).map(
      (tool) => chooseTool(config, tool) ?? installedTools()[0],
    );
    return aiCalls.flatMap((call) => (call === "decree ai" ? chosen : call)).map((tool) => ({ tool, required }));
  });
  const router = config.commands.ai_router;
  const routerTool = toolIn(router) ?? (router.includes("decree ai") ? chooseTool(config) : undefined);
  // Without its tool, routing falls back to the default routine.
  return routerTool && needs.length > 1 ? [...uses, { tool: routerTool, required: false }] : uses;
}

/** No model is called, so this costs nothing, and cannot tell whether the tool is logged in. */
export async function examineAi(patient: Patient, uses: AiUse[]): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const same of Map.groupBy(uses, ({ tool, executable }) => `${tool} ${executable}`).values()) {
    const found = await examineUse(patient, same[0] as AiUse);
    const optional = (finding: Finding): Finding =>
      finding.level === "fail"
        ? { ...finding, level: "warn", cause: `${finding.cause}, but only AI routines and routing need it` }
        : finding;
    findings.push(...(same.some(({ required }) => required) ? found : found.map(optional)));
  }
  return orOk(findings, "no routine calls one");
}

async function examineUse({ config, project, signal }: Patient, { tool, executable }: AiUse): Promise<Finding[]> {
  if (tool === undefined) {
    const next = `Install one of ${AI_TOOLS.join(", ")}; or set ai.command in ${CONFIG_FILE}.`;
    return [fail({ cause: "a routine calls `decree ai`, but no AI CLI is on PATH", next })];
  }
  if (tool === "command") return [examineCommand(config.ai.command, project.root)];
  const install = `Install it with \`${ADAPTERS[tool].install}\`.`;
  const program = await examineProgram([executable ?? tool], install, signal);
  return program.level === "ok" ? [program, ...examineBilling(tool, config)] : [program];
}

/** It is not started: an unknown program might take `--version` for a prompt. */
function examineCommand(command: string, cwd: string): Finding {
  const program = missingProgramOf(command.trim().replace(/^(?:(?!PATH=)\w+=[^\s"'$]*\s+)+/, ""), process.env, cwd);
  if (!program) return ok("ai.command is set, and was not tried");
  return fail({ file: CONFIG_FILE, cause: `${program} is not on PATH`, next: "Install it, or correct ai.command." });
}

function examineBilling(tool: AiTool, { budget }: Config): Finding[] {
  const { apiKeyVariables, reportsCost } = ADAPTERS[tool];
  const keys = apiKeyVariables.filter((name) => process.env[name]);
  const findings = keys.map((name) =>
    warn({
      cause: `${name} is set, so ${tool} may bill that key for each token, and not use a subscription`,
      next: `To use a subscription, run \`unset ${name}\` before you start decree.`,
    }),
  );
  if (budget.max_cost === undefined || reportsCost) return findings;
  const cause = `${tool} reports no cost, so budget.max_cost cannot be held`;
  return [...findings, warn({ file: CONFIG_FILE, cause, next: "Set budget.max_runs or budget.max_time." })];
}
