import { captureChild } from "../../os/child.ts";
import { readText } from "../../os/files.ts";
import { count, someOf } from "../../os/text.ts";
import type { Problem } from "../../os/user-error.ts";
import { CONFIG_FILE } from "../../project/config/load.ts";
import { HOOKS } from "../../project/config/schema.ts";
import { shown } from "../../project/layout.ts";
import { findRoutine, type Routine } from "../../project/routines/routines.ts";
import { replacementFor } from "../../project/routines/shipped.ts";
import { findBash } from "../../runner/environment.ts";
import { preChecker } from "../../runner/pre-check.ts";
import { type Finding, fail, ok, orOk, warn } from "./finding.ts";
import type { Need } from "./needs.ts";
import type { Patient } from "./patient.ts";

export async function examineRoutines(patient: Patient, needs: Need[], unplaced: Finding[]): Promise<Finding[]> {
  const findings = [...unplaced];
  const unchecked: string[] = [];
  for (const { routine, required } of needs) {
    const { problem, has_pre_check } = await examineScript(patient, routine);
    if (has_pre_check === false) unchecked.push(routine.name);
    if (!problem) continue;
    const unused = `No waiting message names it. If nothing uses it, set \`enabled: false\` for it in ${CONFIG_FILE}.`;
    findings.push(required ? fail(problem) : warn({ ...problem, next: unused }));
  }
  const note = unchecked.length > 0 ? ` (no pre-check in ${someOf(unchecked)})` : "";
  return orOk(findings, `${count(needs.length, "routine")} ready${note}`);
}

export async function examineHooks(patient: Patient): Promise<Finding[]> {
  const { project, config } = patient;
  const findings: Finding[] = [];
  for (const hook of HOOKS) {
    const name = config.hooks[hook].trim();
    if (!name) continue;
    const script = findRoutine(project, config, name);
    const next = `Add .decree/routines/${name}.sh, or change hooks.${hook}.`;
    const { problem, has_pre_check }: Examined = script
      ? await examineScript(patient, script)
      : { problem: { file: CONFIG_FILE, cause: `routine not found: ${name}`, next } };
    const label = `${name} (${hook})${has_pre_check ? "" : ", which has no pre-check"}`;
    findings.push(problem ? fail({ ...problem, cause: `${hook} hook: ${problem.cause}` }) : ok(label));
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

interface Examined {
  problem?: Problem;
  has_pre_check?: boolean;
}

async function examineScript({ project, signal }: Patient, { path }: Routine): Promise<Examined> {
  const file = shown(project, path);
  // A pre-check exits near the top, so bash would meet a mistake further down only during a run.
  const input = (replacementFor(path) ?? readText(path) ?? "").replace(/^\uFEFF|\r/g, "");
  const argv = [findBash(), "-n", "-O", "extglob"];
  const parsed = await captureChild({ argv, input, cwd: project.root, env: {}, signal });
  const [, line, cause] = /line (\d+): (?!warning)(.*)/.exec(parsed.stderr) ?? [];
  if (cause) return { problem: { file, line: Number(line), cause, next: "Correct the script." } };
  const { failure, has_pre_check } = await preChecker(project, signal)(path);
  const next = "Fix that, then run `decree verify`.";
  return failure ? { problem: { file, cause: `the pre-check failed: ${failure}`, next } } : { has_pre_check };
}
