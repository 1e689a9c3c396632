import { closeSync, writeSync } from "node:fs";
import { type ChildOptions, type ChildResult, runChild, superviseChild } from "./child.ts";
import { type Env, newMark, openPipe, type Spawned, spawnMarked } from "./spawn.ts";
import { shellWord } from "./text.ts";
import { orProblem } from "./user-error.ts";

/**
 * Starting bash takes longer than all of decree's own work on a run. So when a script has just proved quick, the bash
 * for its next run is started beforehand, on another core. That bash is given a pipe as BASH_ENV, which it reads to
 * the end before it opens the script: it stands by until we write the run's variables there and close the pipe.
 */
interface Standby extends Spawned {
  gateFd: number;
  expiry: Timer;
}

const QUICK_MS = 50;
const EXPIRY_MS = 200;
/** Up to this size, a write to a pipe is never split, not even by kill -9. */
const ATOMIC_WRITE = 4096;
/** Written at once: if decree dies or changes its mind, this is all that bash reads, and the script never starts. */
const SHUT = "exit";
/** Turns that `exit` into the start of a harmless assignment. */
const OPEN = "_cancelled=; unset exit_cancelled BASH_ENV; exec 3<&-\n";
/** Names that mean nothing to bash as it starts, so setting them a moment later changes nothing. */
const ORDINARY_NAME = /^(?!histchars$|auto_resume$)([a-z][a-z0-9_]*|DECREE_\w+)$/;

/** Returns a `runChild` for one folder, whose `env` is added to `baseEnv`. */
export function childRunner(
  bash: string,
  cwd: string,
  baseEnv: Env,
): (options: Omit<ChildOptions, "cwd">) => Promise<ChildResult> {
  const waiting = new Map<string, Standby>();
  const quick = new Set<string>();
  /** Undefined until tried. A bash that ignored the pipe would run the script unasked, so it must first prove itself. */
  let gateHolds: boolean | undefined = isWorthTrying(baseEnv) ? undefined : false;

  const startStandby = (script: string): void => {
    const gate = openPipe();
    writeSync(gate.writeFd, SHUT);
    const env = { ...baseEnv, BASH_ENV: "/dev/fd/3" };
    const spawned = spawnMarked({ argv: [bash, script], cwd, env }, newMark(), 1, gate.readFd);
    closeSync(gate.readFd);
    if (spawned instanceof Error) closeSync(gate.writeFd);
    else
      waiting.set(script, { ...spawned, gateFd: gate.writeFd, expiry: setTimeout(dismiss, EXPIRY_MS, script).unref() });
  };
  const dismiss = (script: string): void => {
    const standby = waiting.get(script);
    if (!standby) return;
    waiting.delete(script);
    clearTimeout(standby.expiry);
    for (const fd of [standby.gateFd, ...standby.readFds]) closeSync(fd);
  };
  const release = (
    script: string,
    commands: string,
    options: Omit<ChildOptions, "cwd">,
  ): Promise<ChildResult> | undefined => {
    const standby = waiting.get(script);
    if (!standby) return undefined;
    options.onStart?.(standby.tree);
    try {
      writeSync(standby.gateFd, OPEN + commands);
    } catch {
      return undefined; // Something has ended it meanwhile.
    }
    waiting.delete(script);
    clearTimeout(standby.expiry);
    closeSync(standby.gateFd);
    return superviseChild(standby, { ...options, onStart: undefined });
  };
  const tryGate = async (): Promise<void> => {
    gateHolds = false;
    startStandby("/dev/null");
    const trial = await release("/dev/null", "exit 42", { argv: [], env: {}, onOutput() {} });
    gateHolds = trial?.exitCode === 42;
  };

  return async (options) => {
    const { argv, env, input, onStderr, signal } = options;
    const script = argv.length === 2 && argv[0] === bash && input === undefined && !onStderr ? argv[1] : undefined;
    const inFull = (): Promise<ChildResult> => runChild({ ...options, cwd, env: { ...baseEnv, ...env } });
    const commands = script === undefined || signal?.aborted ? undefined : exportCommands(env);
    if (script === undefined || commands === undefined) return inFull();
    if (gateHolds === undefined && quick.has(script)) await tryGate();
    const startedAt = performance.now();
    const running = release(script, commands, options) ?? inFull();
    dismiss(script);
    // Failing to stand one by costs only time.
    if (gateHolds && quick.has(script)) orProblem(() => startStandby(script));
    const result = await running;
    if (performance.now() - startedAt < QUICK_MS) quick.add(script);
    else quick.delete(script);
    return result;
  };
}

/** It takes a second core, a bash that reads a pipe to its end (macOS's does not), and no start-up settings of the user's. */
function isWorthTrying({ BASH_ENV, SHELLOPTS }: Env): boolean {
  return process.platform === "linux" && navigator.hardwareConcurrency > 1 && !BASH_ENV && !SHELLOPTS;
}

/** The commands that set these variables, or undefined if that would differ from having been started with them. */
function exportCommands(env: Env): string | undefined {
  let [set, unset] = ["export", "unset -v"];
  for (const [name, value] of Object.entries(env)) {
    if (!ORDINARY_NAME.test(name)) return undefined;
    if (value === undefined) unset += ` ${name}`;
    else set += ` ${name}=${shellWord(value)}`;
  }
  const commands = `${unset}${set === "export" ? "" : `\n${set}`}\n`;
  return Buffer.byteLength(OPEN + commands) <= ATOMIC_WRITE ? commands : undefined;
}
