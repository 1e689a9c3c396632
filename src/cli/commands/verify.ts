import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { EXIT, problemOrThrow } from "../../os/user-error.ts";
import { HOOKS, type Hook } from "../../project/config/schema.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { activeRoutines, findRoutine } from "../../project/routines/routines.ts";
import { type PreCheck, preChecker, type Readiness } from "../../runner/environment.ts";
import { projectToWorkIn } from "../find-project.ts";
import { verdictText } from "../render/run-text.ts";
import type { Invocation } from "../table.ts";
import { cell, color, printJson, printWarnings } from "../terminal.ts";
import { NO_ROUTINES } from "./routine.ts";

interface Script {
  name: string;
  hook?: Hook;
  /** Absent for a hook whose script is missing. */
  path?: string;
}

type Verdict = Omit<Script, "path"> & Readiness & { ready: boolean };

export async function run({ json }: Invocation): Promise<number> {
  const project = projectToWorkIn();
  const { config, warnings } = loadSyncedConfig(project);
  printWarnings(warnings);
  const say = (line: string): void => void (json || console.log("%s", line));
  const { signal } = abortOnSignals();
  const preCheck = preChecker(project, signal);
  const verifyAll = async (heading: string, scripts: Script[]): Promise<Verdict[]> => {
    if (scripts.length === 0 || signal.aborted) return [];
    say(color.bold(heading));
    const width = Math.max(...scripts.map((script) => labelOf(script).length));
    const verdicts: Verdict[] = [];
    for (const script of scripts) {
      const readiness = await readinessOf(script, preCheck);
      if (signal.aborted) break;
      say(`  ${labelOf(script).padEnd(width)}  ${verdictText(readiness)}`);
      verdicts.push({ name: script.name, hook: script.hook, ready: readiness.failure === undefined, ...readiness });
    }
    return verdicts;
  };

  const active = activeRoutines(project, config);
  const routines = await verifyAll("Routine pre-checks:", active);
  if (signal.aborted) return exitCodeOfSignal(signal);
  const ready = routines.filter((verdict) => verdict.ready).length;
  say(active.length === 0 ? NO_ROUTINES : `\n${ready} of ${routines.length} routines ready.`);
  // A hook runs whatever the registry says, so it is looked for on disk.
  const hookScripts = HOOKS.flatMap((hook) => {
    const name = config.hooks[hook].trim();
    return name && active.length > 0 ? { name, hook, path: findRoutine(project, config, name)?.path } : [];
  });
  const hooks = await verifyAll("\nHook pre-checks:", hookScripts);
  if (signal.aborted) return exitCodeOfSignal(signal);
  const failures = [...routines, ...hooks].filter((verdict) => !verdict.ready).length;
  if (json) printJson({ routines, hooks, failures });
  return failures > 0 ? EXIT.notReady : EXIT.ok;
}

function labelOf({ name, hook }: Script): string {
  return hook ? `${cell(name)} (${hook})` : cell(name);
}

/** A script that cannot be read fails, and the others are still checked. */
async function readinessOf({ name, path }: Script, preCheck: PreCheck): Promise<Readiness> {
  if (path === undefined) return { failure: `routine not found: ${name}` };
  return preCheck(path).catch((error: unknown) => ({ failure: problemOrThrow(error).cause }));
}
