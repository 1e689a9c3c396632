import { faultIfOld } from "../../ai/faults.ts";
import { ADAPTERS, chooseTool, fallbacksOf, installedTools, missingProgramOf, toolIn } from "../../ai/tools.ts";
import { AI_TOOLS, type AiTool, toolNamed } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import { fieldText } from "../../project/messages/message.ts";
import { factsOfTools } from "../status/tools.ts";
import { type AiUse, type Examination, examineProgram, type Finding, fail, ok, orOk, warn } from "./examination.ts";

function aiUsesOfRoutines({ config, routines }: Examination): AiUse[] {
  const uses = routines.flatMap(({ aiCalls, messages, required }) => {
    const named = messages.map((message) => toolNamed(fieldText(message, "tool")));
    const tools = named.length > 0 ? named : [undefined];
    const chosen = tools.map((tool) => chooseTool(config, tool) ?? installedTools()[0]);
    return aiCalls.flatMap((call) => (call === "decree ai" ? chosen : call)).map((tool) => ({ tool, required }));
  });
  const router = config.commands.ai_router;
  const routerTool = toolIn(router) ?? (router.includes("decree ai") ? chooseTool(config) : undefined);
  // Without its tool, routing falls back to the default routine.
  return routerTool && routines.length > 1 ? [...uses, { tool: routerTool, required: false }] : uses;
}

/** Checks that each AI CLI starts. No model is called, so this is free, but cannot tell whether it is logged in. */
export async function examineAi(context: Examination): Promise<Finding[]> {
  const uses = [...context.agentAiUses, ...aiUsesOfRoutines(context)];
  const findings: Finding[] = [];
  for (const same of Map.groupBy(uses, ({ tool, executable }) => `${tool} ${executable}`).values()) {
    const found = await examineUse(context, same[0] as AiUse);
    const required = same.some((use) => use.required);
    for (const finding of found) {
      const cause = `${finding.cause}, but only AI routines and routing need it`;
      findings.push(required || finding.level !== "fail" ? finding : { ...finding, level: "warn", cause });
    }
  }
  const { project, config } = context;
  // A fallback that cannot start is passed over, so it stops no work.
  for (const tool of new Set(fallbacksOf(config).map((each) => each.tool))) {
    const found = uses.some((use) => use.tool === tool) ? [] : await examineUse(context, { tool, required: false });
    for (const each of found)
      findings.push(each.level === "fail" ? warn({ cause: `fallback: ${each.cause}`, next: each.next }) : each);
  }
  const out = factsOfTools(project, config, Date.now()).filter(({ reason }) => reason !== undefined);
  return orOk([...findings, ...out.map(({ text }) => warn({ cause: text }))], "no routine calls one");
}

async function examineUse({ config, project, signal }: Examination, { tool, executable }: AiUse): Promise<Finding[]> {
  if (tool === undefined) {
    const next = `Install one of ${AI_TOOLS.join(", ")}; or set ai.command in ${CONFIG_FILE}.`;
    return [fail({ cause: "a routine calls `decree ai`, but no AI CLI is on PATH", next })];
  }
  if (tool === "command") return [examineCommand(config.ai.command, project.root)];
  const install = `Install it with \`${ADAPTERS[tool].install}\`.`;
  const program = await examineProgram([executable ?? tool], install, signal, (version) => faultIfOld(tool, version));
  return program.level === "ok" ? [program, ...examineBilling(tool, config)] : [program];
}

/** Looks for the program of `ai.command` without starting it: it might take `--version` for a prompt. */
function examineCommand(command: string, cwd: string): Finding {
  const program = missingProgramOf(command.trim().replace(/^(?:(?!PATH=)\w+=[^\s"'$]*\s+)+/, ""), process.env, cwd);
  if (!program) return ok("ai.command is set, and was not tried");
  return fail({ file: CONFIG_FILE, cause: `${program} is not on PATH`, next: "Install it, or correct ai.command." });
}

function examineBilling(tool: AiTool, { budget }: Config): Finding[] {
  const { apiKeyVariables, reportsCost } = ADAPTERS[tool];
  const keys = apiKeyVariables.filter((name) => process.env[name]);
  const findings = keys.map((name) => {
    const cause = `${name} is set, so ${tool} may bill that key for each token, and not use a subscription`;
    return warn({ cause, next: `To use a subscription, run \`unset ${name}\` before you start decree.` });
  });
  if (budget.max_cost === undefined || reportsCost) return findings;
  const cause = `${tool} reports no cost, so budget.max_cost cannot be held`;
  return [...findings, warn({ file: CONFIG_FILE, cause, next: "Set budget.max_runs or budget.max_time." })];
}
