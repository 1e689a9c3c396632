import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import type { Env } from "../os/child.ts";
import { captureChild, selfCommand } from "../os/child.ts";
import { KIB, writeAtomic } from "../os/files.ts";
import { isAlive, LINEAGE } from "../os/process-tree.ts";
import { cut, shellWord, singleSpaced } from "../os/text.ts";
import { SECOND } from "../os/time.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { checkoutOfRun, type Project } from "../project/layout.ts";
import { readRoutineHeader } from "../project/routines/header.ts";
import { scriptCommand } from "../project/routines/routines.ts";
import { OWN_VARIABLES } from "../project/routines/variables.ts";

/** The environment that every child starts from. */
export function baseEnvironment(project: Project): Env {
  const inherited = Object.entries(process.env).filter(([name]) => !OWN_VARIABLES.includes(name));
  const shim = ensureShim(project);
  return {
    ...Object.fromEntries(inherited),
    ...(shim && { PATH: `${shim}:${process.env.PATH ?? "/usr/bin:/bin"}` }),
    DECREE_PROJECT_ROOT: project.root,
    DECREE_CHECKOUT: project.root,
    DECREE_RUNNER_PID: String(process.pid),
  };
}

/** Makes `decree` on a child's PATH this very program, and returns the folder that does so, if one is needed. */
function ensureShim(project: Project): string | undefined {
  const onPath = Bun.which("decree");
  if (onPath?.startsWith("/") && realpathSync(onPath) === process.execPath) return undefined;
  const script = `#!/bin/sh\nexec ${selfCommand().map(shellWord).join(" ")} "$@"\n`;
  // In a read-only project nothing can run anyway, but pre-checks should still be tried.
  return orProblem(() => {
    const shim = `${project.state}/bin-${Bun.hash(script).toString(36)}/decree`;
    if (!existsSync(shim)) writeAtomic(shim, script, { mode: 0o755 });
    return dirname(shim);
  }).value;
}

export function findBash(): string {
  const bash = Bun.which("bash");
  if (bash) return bash;
  throw new UserError({ cause: "bash is not on PATH, and routines need it", next: "Install bash." });
}

/** Whether this process was started, at any depth, by a live runner of this project. */
export function isInsideRun(project: Project): boolean {
  return checkoutOfRun() === project.root && LINEAGE in process.env && isAlive(Number(process.env.DECREE_RUNNER_PID));
}

export function refuseNestedRunner(project: Project): void {
  if (!isInsideRun(project)) return;
  throw new UserError({
    cause: "decree is already running this project, and this command was started from inside that run",
    next: "Queue more work with `decree send` instead.",
  });
}

const TIMEOUT_S = 60;

export interface Readiness {
  /** Why the script is not ready. */
  failure?: string;
  /** Absent if the script could not be found or read. */
  has_pre_check?: boolean;
}

export type PreCheck = (scriptPath: string) => Promise<Readiness>;

/**
 * Runs each script's pre-check once. A script with no pre-check block passes unrun, since it would do its real work.
 */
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
