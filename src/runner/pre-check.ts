import { captureChild } from "../os/child.ts";
import { SECOND } from "../os/clock.ts";
import { KIB } from "../os/files.ts";
import { cut, singleSpaced } from "../os/text.ts";
import type { Project } from "../project/layout.ts";
import { readRoutineHeader } from "../project/routines/header.ts";
import { scriptCommand } from "../project/routines/routines.ts";
import { baseEnvironment, findBash } from "./environment.ts";

const TIMEOUT_S = 60;

export interface Readiness {
  /** Why the script is not ready. */
  failure?: string;
  /** Absent if the script could not be found or read. */
  has_pre_check?: boolean;
}

export type PreCheck = (scriptPath: string) => Promise<Readiness>;

/** Runs each script's pre-check once. A script with no pre-check block passes unrun, since it would do its real work. */
export function preChecker(project: Project, signal?: AbortSignal): PreCheck {
  const bash = findBash();
  const env = { ...baseEnvironment(project), DECREE_PRE_CHECK: "true" };
  const failureOf = async (path: string): Promise<string | undefined> => {
    const options = { argv: scriptCommand(bash, path), cwd: project.root, env, signal, timeoutMs: TIMEOUT_S * SECOND };
    const { exitCode, endedBy, stdout, stderr } = await captureChild(options, 4 * KIB);
    if (endedBy) return endedBy === "timeout" ? `the pre-check took over ${TIMEOUT_S} seconds` : "interrupted";
    if (exitCode === 0) return undefined;
    return cut(singleSpaced(stderr.trim() || stdout.trim()), 500) || `exit code ${exitCode}`;
  };
  const check: PreCheck = async (path) =>
    readRoutineHeader(path).hasPreCheck
      ? { has_pre_check: true, failure: await failureOf(path) }
      : { has_pre_check: false };
  const results = new Map<string, ReturnType<PreCheck>>();
  return (path) => {
    const result = results.get(path) ?? check(path);
    results.set(path, result);
    return result;
  };
}
