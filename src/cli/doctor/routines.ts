import { existsSync } from "node:fs";
import { faultIfOld } from "../../ai/faults.ts";
import {
  ADAPTERS,
  type ChosenTool,
  chooseTool,
  fallbacksOf,
  installedTools,
  missingProgramOf,
  toolIn,
} from "../../ai/tools.ts";
import { captureChild, runChild } from "../../os/child.ts";
import { KIB, readText } from "../../os/files.ts";
import { isLocked } from "../../os/lock.ts";
import { keepTail } from "../../os/tail.ts";
import { count, cut, someOf } from "../../os/text.ts";
import { formatDuration, MINUTE, SECOND } from "../../os/time.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { AI_TOOLS, type AiTool, toolNamed } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import { type Config, HOOKS } from "../../project/config/schema.ts";
import { type Project, shown } from "../../project/layout.ts";
import type { Agent } from "../../project/messages/agents.ts";
import { fieldText, type Message } from "../../project/messages/message.ts";
import { isMarkdownPath, readMarkdownRoutine } from "../../project/routines/markdown.ts";
import { defaultRoutine, findRoutine, type Routine, requireRoutine } from "../../project/routines/routines.ts";
import { replacementFor } from "../../project/routines/shipped.ts";
import { baseEnvironment, findBash, preChecker } from "../../runner/environment.ts";
import { routeWithoutAsking, routingCandidates } from "../../runner/routing.ts";
import { surveyFolder } from "../setup/survey.ts";
import { factsOfTools } from "../status-tools.ts";
import { describeExit, examineProgram, type Finding, fail, ok, orOk, warn } from "./findings.ts";

/** The project under examination, and what earlier subjects found out for later ones. */
export interface Context {
  /** In a letsdo project, `.decree/` may not exist, and doctor does not make it. */
  project: Project;
  config: Config;
  signal: AbortSignal;
  routines: RoutineUse[];
  /** The agents that can start, and the AI CLIs that they will call. */
  agents: Agent[];
  agentAiUses: AiUse[];
}

/** A routine that the project uses, and how it calls an AI: through `decree ai`, or a tool by name. */
interface RoutineUse {
  routine: Routine;
  aiCalls: (AiTool | "decree ai")[];
  /** The waiting messages that go to it. */
  messages: Message[];
  /** False for an AI routine that nothing asks for, such as those that `init` leaves in a project of plain shell. */
  required: boolean;
}

/** Which routines the waiting messages go to, and which messages have nowhere to go. */
function findRoutineUses({ project, config }: Context, waiting: Message[]) {
  const candidates = routingCandidates(project, config);
  const unasked = routeWithoutAsking(project, config);
  const unnamed = unasked ?? defaultRoutine(config);
  const routines = new Map(candidates.map((routine) => [routine.name, routineUseOf(routine)]));
  const findings: Finding[] = [];
  for (const [named, messages] of Map.groupBy(waiting, (message) => fieldText(message, "routine"))) {
    const { value: routine, problem } = orProblem(() => requireRoutine(project, config, named ?? unnamed));
    if (routine) {
      const use = routines.get(routine.name) ?? routineUseOf(routine);
      routines.set(routine.name, { ...use, messages: [...use.messages, ...messages], required: true });
      continue;
    }
    // Only a warning if the router may still find these messages a routine, and just its fallback is missing.
    const level = named === undefined && unasked === undefined ? warn : fail;
    const [{ file, fields }] = messages as [Message];
    const cause = named === undefined ? `it names no routine, and for the default: ${problem.cause}` : problem.cause;
    findings.push(level({ ...problem, file, line: fields.get("routine")?.line, cause }));
  }
  // With nothing else to go by, the default routine is what the next message will need.
  const fallback = routines.get(findRoutine(project, config, unnamed)?.name ?? "");
  if (fallback && ![...routines.values()].some(({ required }) => required)) fallback.required = true;
  return { routines: [...routines.values()], findings };
}

const AI_CALL = new RegExp(
  String.raw`(?:^|[|;&(!]|\b(?:exec|if|then|do|timeout \S+|command -v) ) *(decree ai|decree develop|${AI_TOOLS.join("|")})(?= +[^ =]|$)`,
  "g",
);

function routineUseOf(routine: Routine): RoutineUse {
  if (isMarkdownPath(routine.path)) {
    const tool = orProblem(() => readMarkdownRoutine(routine.path)).value?.tool;
    return { routine, aiCalls: [tool ?? "decree ai"], messages: [], required: true };
  }
  const script = replacementFor(routine.path) ?? readText(routine.path) ?? "";
  const lines = script.split("\n").map((line) => line.trim().slice(0, 500));
  const code = lines.filter((line) => !line.startsWith("#"));
  const names = code.flatMap((line) => [...line.matchAll(AI_CALL)].map(([, name]) => name));
  const aiCalls = [...new Set(names.map((name) => (name === "decree develop" ? "decree ai" : name)))];
  return { routine, aiCalls: aiCalls as RoutineUse["aiCalls"], messages: [], required: aiCalls.length === 0 };
}

export async function examineRoutines(context: Context, waiting: Message[]): Promise<Finding[]> {
  const { routines, findings } = findRoutineUses(context, waiting);
  context.routines = routines;
  const unchecked: string[] = [];
  for (const { routine, required } of routines) {
    const { problem, has_pre_check } = await examineScript(context, routine);
    if (has_pre_check === false) unchecked.push(routine.name);
    if (!problem) continue;
    const unused = `No waiting message names it. If nothing uses it, set \`enabled: false\` for it in ${CONFIG_FILE}.`;
    findings.push(required ? fail(problem) : warn({ ...problem, next: unused }));
  }
  const note = unchecked.length > 0 ? ` (no pre-check in ${someOf(unchecked)})` : "";
  return orOk(findings, `${count(routines.length, "routine")} ready${note}`);
}

export async function examineHooks(context: Context): Promise<Finding[]> {
  const { project, config } = context;
  const findings: Finding[] = [];
  for (const hook of HOOKS) {
    const name = config.hooks[hook].trim();
    if (!name) continue;
    const script = findRoutine(project, config, name);
    const next = `Add .decree/routines/${name}.sh, or change hooks.${hook}.`;
    const { problem, has_pre_check }: Examined = script
      ? await examineScript(context, script)
      : { problem: { file: CONFIG_FILE, cause: `routine not found: ${name}`, next } };
    const label = `${name} (${hook})${has_pre_check ? "" : ", which has no pre-check"}`;
    findings.push(problem ? fail({ ...problem, cause: `${hook} hook: ${problem.cause}` }) : ok(label));
  }
  return [...orOk(findings, "none set"), ...oldGitHooks(context)];
}

function oldGitHooks({ project, config }: Context): Finding[] {
  const script = findRoutine(project, config, config.hooks.beforeEach);
  const text = (script?.name === "git-baseline" && readText(script.path)) || "";
  if (!script || !text.includes("decree-baseline:") || text.includes("refs/decree")) return [];
  const cause = "these are the Rust decree's git hooks, which stage untracked files and roll back .decree/";
  const next = "Delete this file and git-stash-changes.sh, then run `decree init`.";
  return [warn({ file: shown(project, script.path), cause, next })];
}

type Examined = { problem?: Problem; has_pre_check?: boolean };

async function examineScript({ project, signal }: Context, { path }: Routine): Promise<Examined> {
  const file = shown(project, path);
  // A pre-check exits near the top, so bash would meet a mistake further down only during a run.
  const input = isMarkdownPath(path) ? "" : (replacementFor(path) ?? readText(path) ?? "").replace(/^\uFEFF|\r/g, "");
  const argv = [findBash(), "-n", "-O", "extglob"];
  const parsed = await captureChild({ argv, input, cwd: project.root, env: {}, signal });
  const [, line, cause] = /line (\d+): (?!warning)(.*)/.exec(parsed.stderr) ?? [];
  if (cause) return { problem: { file, line: Number(line), cause, next: "Correct the script." } };
  const { failure, has_pre_check } = await preChecker(project, signal)(path);
  const next = "Fix that, then run `decree verify`.";
  return failure ? { problem: { file, cause: `the pre-check failed: ${failure}`, next } } : { has_pre_check };
}

const LONGEST_CHECK_MS = 2 * MINUTE;

/** Runs each different check once, as an attempt would. A message's own is left out, since its work is not done yet. */
export async function examineChecks(context: Context): Promise<Finding[]> {
  const { config, routines, agents } = context;
  const entries = routines.filter(({ required }) => required).map(({ routine }) => routine.entry);
  const checks = [
    ...entries.map((entry) => ({ check: entry?.check ?? config.check, timeoutS: entry?.timeout_s })),
    { check: config.check, timeoutS: config.timeout_s },
    ...agents,
  ];
  const findings: Finding[] = [];
  for (const [command, [first]] of Map.groupBy(checks, ({ check }) => check?.trim())) {
    if (command) findings.push(await tryCheck(context, command, first?.timeoutS ?? config.timeout_s));
  }
  const found = findings.length === 0 && surveyFolder(context.project.root).check;
  return orOk(
    findings,
    found ? `none set; with \`check: ${found}\`, this project's tests would judge the work` : "none set",
  );
}

async function tryCheck({ project, signal }: Context, command: string, timeoutS?: number): Promise<Finding> {
  const name = `\`${cut(command.replace(/\s*\n\s*/g, "; "), 100)}\``;
  if (/\$\{?(message_|DECREE_|chain\b|seq\b)/.test(command)) {
    return ok(`${name} was not tried: it needs a run's variables`);
  }
  if (isLocked(project.dir)) return ok(`${name} was not tried: a run is under way in this tree`);
  const limitMs = timeoutS ? timeoutS * SECOND : Number.POSITIVE_INFINITY;
  const output = keepTail(4 * KIB);
  const { exitCode, endedBy } = await runChild({
    argv: [findBash(), "-c", command],
    cwd: project.root,
    env: { ...(existsSync(project.dir) ? baseEnvironment(project) : process.env), CI: "true", LC_MESSAGES: "C" },
    timeoutMs: Math.min(limitMs, LONGEST_CHECK_MS),
    onOutput: output.add,
    signal,
  });
  if (endedBy) {
    const cause = `${name} had not ended after ${formatDuration(Math.min(limitMs, LONGEST_CHECK_MS))}`;
    const next = "Make sure that it ends by itself, with no watch mode, and within timeout_s.";
    return (limitMs <= LONGEST_CHECK_MS ? fail : warn)({ cause, next });
  }
  if (exitCode === 0) return ok(`${name} passes`);
  const cause = `${name} ${describeExit(exitCode, output.text())}`;
  const cannotRun = (exitCode === 127 && /not found/.test(output.text())) || /: -c: line \d+:/.test(output.text());
  if (cannotRun) return fail({ cause, next: "Install what it calls, or correct the `check:` line." });
  // A check may be red because the work that it describes is still to be done.
  const next = "Every attempt fails until it passes. Unless the next run is meant to fix that, fix it first.";
  return warn({ cause, next });
}

/** A call of an AI that the project may make. `tool` is undefined if none is set and none is installed. */
interface AiUse {
  tool: ChosenTool | undefined;
  required: boolean;
  executable?: string;
}

function aiUsesOfRoutines({ config, routines }: Context): AiUse[] {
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
export async function examineAi(context: Context): Promise<Finding[]> {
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
    findings.push(
      ...found.map((each) =>
        each.level === "fail" ? warn({ cause: `fallback: ${each.cause}`, next: each.next }) : each,
      ),
    );
  }
  const out = factsOfTools(project, config, Date.now()).filter(({ reason }) => reason !== undefined);
  return orOk([...findings, ...out.map(({ text }) => warn({ cause: text }))], "no routine calls one");
}

async function examineUse({ config, project, signal }: Context, { tool, executable }: AiUse): Promise<Finding[]> {
  if (tool === undefined) {
    const next = `Install one of ${AI_TOOLS.join(", ")}; or set ai.command in ${CONFIG_FILE}.`;
    return [fail({ cause: "a routine calls `decree ai`, but no AI CLI is on PATH", next })];
  }
  if (tool === "command") return [examineCommand(config.ai.command, project.root)];
  const install = `Install it with \`${ADAPTERS[tool].install}\`.`;
  const program = await examineProgram([executable ?? tool], install, signal);
  const old =
    program.level === "ok" && faultIfOld(tool, program.cause.slice((executable ?? tool).length).split("(")[0] ?? "");
  if (old) return [fail({ cause: old.cause, next: old.next })];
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
