import { existsSync, realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { Env } from "../os/child.ts";
import { isAlive, LINEAGE } from "../os/process-tree.ts";
import { selfCommand } from "../os/self.ts";
import { shellWord } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { type Project, stateFile } from "../project/layout.ts";

export const MESSAGE_VARIABLES = ["message_file", "message_dir", "message_id", "chain", "seq"] as const;

/** What decree sets for its children. An inherited value would be some other run's. */
const OWN_VARIABLES = [
  ...MESSAGE_VARIABLES,
  "CLAUDECODE",
  ...[
    "HOOK ATTEMPT MAX_RETRIES MAX_ATTEMPTS ROUTINE_EXIT_CODE FINAL_ATTEMPT TRIGGER PRE_CHECK ROUTINE MIGRATION",
    "PREVIOUS_SESSION_ID PREVIOUS_PROMPT_SUM PREVIOUS_LOG PREVIOUS_FAILURE",
    "RUN_DIR PARENT_DIR CHECK DEADLINE TURN PARALLEL AI_OPTIONS",
  ].flatMap((line) => line.split(" ").map((name) => `DECREE_${name}`)),
];

/** The environment that every child starts from. */
export function baseEnvironment(project: Project): Env {
  const inherited = Object.entries(process.env).filter(([name]) => !OWN_VARIABLES.includes(name));
  const shim = ensureShim(project);
  // A routine that deletes the shim and calls `decree` straight away still finds it in its own folder.
  const ownFolder = basename(process.execPath) === "decree" ? `:${dirname(process.execPath)}` : "";
  return {
    ...Object.fromEntries(inherited),
    ...(shim && { PATH: `${shim}:${process.env.PATH ?? "/usr/bin:/bin"}${ownFolder}` }),
    DECREE_PROJECT_ROOT: project.root,
    DECREE_RUNNER_PID: String(process.pid),
  };
}

/**
 * Makes `decree` on a child's PATH this very program, and returns the folder that does so, if one is needed.
 * Call it again after a routine has deleted decree's folders.
 */
export function ensureShim(project: Project): string | undefined {
  const onPath = Bun.which("decree");
  if (onPath?.startsWith("/") && realpathSync(onPath) === process.execPath) return undefined;
  const script = `#!/bin/sh\nexec ${selfCommand().map(shellWord).join(" ")} "$@"\n`;
  // In a read-only project nothing can run anyway, but pre-checks should still be tried.
  return orProblem(() => {
    const shim = stateFile(project, `bin-${Bun.hash(script).toString(36)}/decree`);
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
  const { DECREE_PROJECT_ROOT, DECREE_RUNNER_PID } = process.env;
  return DECREE_PROJECT_ROOT === project.root && LINEAGE in process.env && isAlive(Number(DECREE_RUNNER_PID));
}

export function refuseNestedRunner(project: Project): void {
  if (!isInsideRun(project)) return;
  throw new UserError({
    cause: "decree is already running this project, and this command was started from inside that run",
    next: "Queue more work with `decree send` instead.",
  });
}
