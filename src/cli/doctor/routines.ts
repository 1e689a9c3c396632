import { captureChild } from "../../os/child.ts";
import { readText } from "../../os/files.ts";
import { count, someOf } from "../../os/text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { AI_TOOLS } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import { HOOKS } from "../../project/config/schema.ts";
import { shown } from "../../project/layout.ts";
import { fieldText, type Message } from "../../project/messages/message.ts";
import { isMarkdownPath, readMarkdownRoutine } from "../../project/routines/markdown.ts";
import { defaultRoutine, findRoutine, type Routine, requireRoutine } from "../../project/routines/routines.ts";
import { replacementFor } from "../../project/routines/shipped.ts";
import { findBash, preChecker } from "../../runner/environment.ts";
import { routeWithoutAsking, routingCandidates } from "../../runner/routing.ts";
import { type Examination, type Finding, fail, ok, orOk, type RoutineUse, warn } from "./examination.ts";

/** Which routines the waiting messages go to, and which messages have nowhere to go. */
function findRoutineUses({ project, config, waiting }: Examination) {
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

const scriptAt = (path: string): string => replacementFor(path) ?? readText(path) ?? "";

function routineUseOf(routine: Routine): RoutineUse {
  if (isMarkdownPath(routine.path)) {
    const tool = orProblem(() => readMarkdownRoutine(routine.path)).value?.tool;
    return { routine, aiCalls: [tool ?? "decree ai"], messages: [], required: true };
  }
  const lines = scriptAt(routine.path)
    .split("\n")
    .map((line) => line.trim().slice(0, 500));
  const code = lines.filter((line) => !line.startsWith("#"));
  const names = code.flatMap((line) => [...line.matchAll(AI_CALL)].map(([, name]) => name));
  const aiCalls = [...new Set(names.map((name) => (name === "decree develop" ? "decree ai" : name)))];
  return { routine, aiCalls: aiCalls as RoutineUse["aiCalls"], messages: [], required: aiCalls.length === 0 };
}

export async function examineRoutines(context: Examination): Promise<Finding[]> {
  const { routines, findings } = findRoutineUses(context);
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

export async function examineHooks(context: Examination): Promise<Finding[]> {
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

function oldGitHooks({ project, config }: Examination): Finding[] {
  const script = findRoutine(project, config, config.hooks.beforeEach);
  const text = (script?.name === "git-baseline" && readText(script.path)) || "";
  if (!script || !text.includes("decree-baseline:") || text.includes("refs/decree")) return [];
  const cause = "these are the Rust decree's git hooks, which stage untracked files and roll back .decree/";
  const next = "Delete this file and git-stash-changes.sh, then run `decree init`.";
  return [warn({ file: shown(project, script.path), cause, next })];
}

type Examined = { problem?: Problem; has_pre_check?: boolean };

async function examineScript(context: Examination, { path }: Routine): Promise<Examined> {
  const { project, signal } = context;
  const file = shown(project, path);
  // A pre-check exits near the top, so bash would meet a mistake further down only during a run.
  const input = isMarkdownPath(path) ? "" : scriptAt(path).replace(/^\uFEFF|\r/g, "");
  const argv = [findBash(), "-n", "-O", "extglob"];
  const parsed = await captureChild({ argv, input, cwd: project.root, env: {}, signal });
  const [, line, cause] = /line (\d+): (?!warning)(.*)/.exec(parsed.stderr) ?? [];
  if (cause) return { problem: { file, line: Number(line), cause, next: "Correct the script." } };
  context.preCheck ??= preChecker(project, signal);
  const { failure, has_pre_check } = await context.preCheck(path);
  const next = "Fix that, then run `decree verify`.";
  return failure ? { problem: { file, cause: `the pre-check failed: ${failure}`, next } } : { has_pre_check };
}
