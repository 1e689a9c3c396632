import { captureChild } from "../../os/child.ts";
import { readText } from "../../os/files.ts";
import { count } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import { CONFIG_FILE } from "../../project/config.ts";
import { HOOKS } from "../../project/config-schema.ts";
import { shown } from "../../project/layout.ts";
import { readRoutineHeader } from "../../project/routine-header.ts";
import { findRoutine, type Routine } from "../../project/routines.ts";
import { findBash } from "../../runner/environment.ts";
import { preChecker } from "../../runner/pre-check.ts";
import { type Finding, fail, ok, orOk, warn } from "./finding.ts";
import type { Need } from "./needs.ts";
import type { Patient } from "./patient.ts";

export async function examineRoutines(patient: Patient, needs: Need[], unplaced: Finding[]): Promise<Finding[]> {
  const findings = [...unplaced];
  for (const { routine, required } of needs) {
    const problem = await problemOfScript(patient, routine);
    if (!problem) continue;
    const unused = `No waiting message names it. If nothing uses it, set \`enabled: false\` for it in ${CONFIG_FILE}.`;
    findings.push(required ? fail(problem) : warn({ ...problem, next: unused }));
  }
  return orOk(findings, `${count(needs.length, "routine")} ready`);
}

export async function examineHooks(patient: Patient): Promise<Finding[]> {
  const { project, config } = patient;
  const findings: Finding[] = [];
  for (const hook of HOOKS) {
    const name = config.hooks[hook].trim();
    if (!name) continue;
    const script = findRoutine(project, config, name);
    const next = `Add .decree/routines/${name}.sh, or change hooks.${hook}.`;
    const problem = script
      ? await problemOfScript(patient, script)
      : { file: CONFIG_FILE, cause: `routine not found: ${name}`, next };
    findings.push(problem ? fail({ ...problem, cause: `${hook} hook: ${problem.cause}` }) : ok(`${name} (${hook})`));
  }
  return [...orOk(findings, "none set"), ...oldGitHooks(patient)];
}

function oldGitHooks({ project, config }: Patient): Finding[] {
  const script = findRoutine(project, config, config.hooks.beforeEach);
  const text = (script?.name === "git-baseline" && readText(script.path)) || "";
  if (!script || !text.includes("decree-baseline:") || text.includes("refs/decree")) return [];
  const cause = "these are the Rust decree's git hooks, which stage untracked files and roll back .decree/";
  const next = "Delete this file and git-stash-changes.sh, then run `decree init`.";
  return [warn({ file: shown(project, script.path), cause, next })];
}

async function problemOfScript({ project, signal }: Patient, { path }: Routine): Promise<Problem | undefined> {
  const file = shown(project, path);
  // A pre-check exits near the top, so bash would meet a mistake further down only during a run.
  const input = (readText(path) ?? "").replace(/^\uFEFF|\r/g, "");
  const argv = [findBash(), "-n", "-O", "extglob"];
  const parsed = await captureChild({ argv, input, cwd: project.root, env: {}, signal });
  const [, line, cause] = /line (\d+): (?!warning)(.*)/.exec(parsed.stderr) ?? [];
  if (cause) return { file, line: Number(line), cause, next: "Correct the script." };
  // Without the block, the script would do its real work.
  const reason = readRoutineHeader(path).hasPreCheck ? await preChecker(project, signal)(path) : undefined;
  const next = "Fix that, then run `decree verify`.";
  return reason === undefined ? undefined : { file, cause: `the pre-check failed: ${reason}`, next };
}
