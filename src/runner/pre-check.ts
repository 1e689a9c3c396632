import { captureChild } from "../os/child.ts";
import { SECOND } from "../os/clock.ts";
import { KIB } from "../os/files.ts";
import { cut, singleSpaced } from "../os/text.ts";
import type { Project } from "../project/layout.ts";
import { readRoutineHeader } from "../project/routine-header.ts";
import { scriptCommand } from "../project/routines.ts";
import { baseEnvironment, findBash } from "./environment.ts";

const TIMEOUT_S = 60;

/** Resolves to why a script is not ready, or to undefined if it is. */
export type PreCheck = (scriptPath: string) => Promise<string | undefined>;

/** Each script's pre-check runs once, however often it is asked for. */
export function preChecker(project: Project, signal?: AbortSignal): PreCheck {
  const bash = findBash();
  const env = { ...baseEnvironment(project), DECREE_PRE_CHECK: "true" };
  const check: PreCheck = async (path) => {
    const options = { argv: scriptCommand(bash, path), cwd: project.root, env, signal, timeoutMs: TIMEOUT_S * SECOND };
    const { exitCode, endedBy, stdout, stderr } = await captureChild(options, 4 * KIB);
    if (endedBy) return endedBy === "timeout" ? `the pre-check took over ${TIMEOUT_S} seconds` : "interrupted";
    if (exitCode === 0) return undefined;
    const said = cut(singleSpaced(stderr.trim() || stdout.trim()), 500) || `exit code ${exitCode}`;
    return readRoutineHeader(path).hasPreCheck ? said : `${said} (the script has no DECREE_PRE_CHECK block)`;
  };
  const results = new Map<string, ReturnType<PreCheck>>();
  return (path) => {
    const result = results.get(path) ?? check(path);
    results.set(path, result);
    return result;
  };
}
