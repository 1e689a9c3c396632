import { type ChildResult, type Env, runChild, type Sink } from "../os/child.ts";
import { readJson, removeFile, writeAtomic } from "../os/files.ts";
import { endProcessTree, type ProcessTree } from "../os/process-tree.ts";
import { formatDuration, HOUR, localTime, SECOND } from "../os/time.ts";
import { type Config, GIT_HOOKS, type Hook } from "../project/config/schema.ts";
import { noteHookResult } from "../project/queue/failed-hooks.ts";
import { findRoutine, scriptCommand } from "../project/routines/routines.ts";
import { isShipped } from "../project/routines/shipped.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { type Runner, stopIfSignalled } from "./runner.ts";
import { configOf, runStep, type Step, type StepResult } from "./step.ts";

interface HookFailure extends Pick<StepResult, "exitCode" | "stop"> {
  reason: string;
}

/** Runs one of a run's hooks. Its output, if it has any, goes into the open log. */
export async function runHook(run: Run, hook: Hook, variables: () => Env): Promise<HookFailure | undefined> {
  const { id, runner, log } = run;
  const config = configOf(run);
  if (!hasHook(run, hook)) return undefined;
  const mark = (edge: string): void => log?.line(`hook ${hook} ${edge} ${localTime(runner.clock.now())}`);
  let printed = false;
  const onOutput: Sink = (chunk) => {
    if (!printed) mark("start");
    printed = true;
    log?.write(chunk);
    return runner.emit({ type: "output", id, hook, chunk });
  };
  log?.flush();
  try {
    return await callHook(runner, config, hook, variables(), (step) => runStep(run, { ...step, onOutput }));
  } finally {
    if (printed) mark("end");
  }
}

/** Whether the run has a script to start for this hook. The two git hooks do nothing in a worktree. */
export function hasHook(run: Run, hook: Hook): boolean {
  const name = configOf(run).hooks[hook].trim();
  if (!name || (run.worktree && Object.values<string>(GIT_HOOKS).includes(name))) return false;
  return !isBuiltIn(run.runner, configOf(run), hook);
}

/**
 * Whether the hook is a git hook as decree ships it. That script only asks for snapshots, so it need not be started.
 */
export function isBuiltIn({ project }: Runner, config: Config, hook: Hook): boolean {
  const script =
    hook in GIT_HOOKS && config.hooks[hook].trim() ? findRoutine(project, config, config.hooks[hook]) : undefined;
  return script?.name === GIT_HOOKS[hook as keyof typeof GIT_HOOKS] && script !== undefined && isShipped(script.path);
}

/** beforeAll and afterAll are of no run, so their process is noted here for whoever comes after a crash. */
const sessionChildFile = ({ project, parallel, command }: Runner): string =>
  `${project.state}/hook-${parallel ? encodeURIComponent(command) : "checkout"}.json`;

/** Runs beforeAll or afterAll, and throws `Stopped` if it fails. */
export async function runSessionHook(runner: Runner, hook: "beforeAll" | "afterAll"): Promise<void> {
  if (!runner.config.hooks[hook].trim()) return;
  const env = { message_file: "", message_dir: "", message_id: "", chain: "", seq: "", DECREE_TRIGGER: "inbox" };
  const failure = await callHook(runner, runner.config, hook, { ...runner.env, ...env }, (step) =>
    runChild({
      ...step,
      cwd: runner.project.root,
      signal: runner.signal,
      onOutput: (chunk) => runner.emit({ type: "output", hook, chunk }),
      onStart: (tree) => writeAtomic(sessionChildFile(runner), JSON.stringify(tree)),
    }),
  );
  removeFile(sessionChildFile(runner));
  if (failure) stopIfSignalled(runner);
  noteHookResult(runner.project, runner.config, hook, failure?.reason);
  if (failure) throw new Stopped({ kind: "failed", problem: { cause: failure.reason } });
}

/** Returns whether a killed runner had left one running. */
export async function endOrphanedSessionHook(runner: Runner): Promise<boolean> {
  const tree = readJson<ProcessTree>(sessionChildFile(runner));
  if (!tree) return false;
  const wasAlive = await endProcessTree(tree);
  removeFile(sessionChildFile(runner));
  return wasAlive;
}

async function callHook(
  runner: Runner,
  config: Config,
  hook: Hook,
  env: Env,
  start: (step: Omit<Step, "onOutput">) => Promise<ChildResult & Pick<StepResult, "stop">>,
): Promise<HookFailure | undefined> {
  const name = config.hooks[hook].trim();
  const script = findRoutine(runner.project, { ...runner.config, routine_source: config.routine_source }, name);
  if (!script) return { exitCode: 127, reason: `${hook} hook failed: routine not found: ${name}` };
  const timeoutMs = (script.entry?.timeout_s ?? HOUR / SECOND) * SECOND || undefined;
  const argv = scriptCommand(runner.bash, script.path);
  const { exitCode, endedBy, stop } = await start({ argv, env: { ...env, DECREE_HOOK: hook }, timeoutMs });
  if (exitCode === 0 && !endedBy) return undefined;
  const how = endedBy ? `timed out after ${formatDuration(timeoutMs ?? 0)}` : `exited with code ${exitCode}`;
  return { exitCode: endedBy ? 1 : exitCode, reason: `${hook} hook failed: ${name} ${how}`, stop };
}
