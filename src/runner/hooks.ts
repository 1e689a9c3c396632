import type { Env, Sink } from "../os/child.ts";
import { printable } from "../os/text.ts";
import { localTime } from "../os/time-text.ts";
import type { Hook } from "../project/config-schema.ts";
import { ALERT } from "../project/inbox.ts";
import { findRoutine, scriptCommand } from "../project/routines.ts";
import type { AttemptRecord, RunRecord } from "../project/run-record.ts";
import { type AiStop, runWithCalls, stopOf } from "./ai-calls.ts";
import { type AttemptLog, openAttemptLog } from "./attempt-log.ts";
import { runStep } from "./children.ts";
import { MESSAGE_VARIABLES } from "./environment.ts";
import { Stopped } from "./events.ts";
import type { CallingRun } from "./job.ts";
import { noteDoing, type Runner } from "./runner.ts";
import { takeTurn } from "./turns.ts";

interface HookFailure {
  exitCode: number;
  reason: string;
  /** Set if an AI that it called cannot work. */
  stop?: AiStop;
}

/** Runs beforeAll or afterAll under the lock, and throws `Stopped` if it fails. */
export async function runSessionHook(runner: Runner, hook: "beforeAll" | "afterAll"): Promise<void> {
  if (!runner.config.hooks[hook].trim()) return;
  await takeTurn(runner);
  const env = { ...Object.fromEntries(MESSAGE_VARIABLES.map((name) => [name, ""])), DECREE_TRIGGER: "inbox" };
  const failure = await runHook(runner, hook, env, (chunk) => runner.emit({ type: "output", hook, chunk }));
  noteDoing(runner, {});
  if (failure) throw new Stopped({ kind: "failed", problem: { cause: failure.reason } });
}

/** Runs one of a message's hooks. Its output, if it has any, goes into the attempt's log. */
export async function runMessageHook(
  runner: Runner,
  run: CallingRun,
  hook: Hook,
  env: Env,
  log: AttemptLog,
): Promise<HookFailure | undefined> {
  if (!runner.config.hooks[hook].trim()) return undefined;
  const mark = (edge: string): void => log.line(`hook ${hook} ${edge} ${localTime(runner.clock.now())}`);
  let printed = false;
  const onOutput: Sink = (chunk) => {
    if (!printed) mark("start");
    printed = true;
    log.write(chunk);
    return runner.emit({ type: "output", id: run.id, hook, chunk });
  };
  try {
    return await runHook(runner, hook, env, onOutput, run);
  } finally {
    if (printed) mark("end");
  }
}

/** Fires onDeadLetter if the message used up its attempts. */
export async function runDeadLetterHook(
  runner: Runner,
  run: CallingRun & { env: Env },
  record: RunRecord,
): Promise<void> {
  const last = record.attempt_log.at(-1);
  const { hooks, max_log_size } = runner.config;
  if (!hooks.onDeadLetter.trim() || !record.max_attempts || !last || run.message.fields.has(ALERT)) return;
  const env = {
    ...run.env,
    ...attemptVariables(last.attempt, record.max_attempts),
    ...failureVariables(run.dir, last),
    DECREE_ROUTINE_EXIT_CODE: String(record.exit_code),
  };
  const log = openAttemptLog(`${run.dir}/${last.log}`, max_log_size);
  try {
    const failure = await runMessageHook(runner, run, "onDeadLetter", env, log);
    if (failure) runner.emit({ type: "warning", problem: { cause: failure.reason } });
    noteDoing(runner, {});
  } finally {
    log.close(false);
  }
}

export function attemptVariables(attempt: number, maxAttempts: number): Env {
  const most = String(maxAttempts);
  return { DECREE_ATTEMPT: String(attempt), DECREE_MAX_RETRIES: most, DECREE_MAX_ATTEMPTS: most };
}

/** The reason may quote a routine's output, and no program starts with a NUL in its environment. */
export function failureVariables(runDir: string, { log, reason = "" }: AttemptRecord): Env {
  return { DECREE_PREVIOUS_LOG: `${runDir}/${log}`, DECREE_PREVIOUS_FAILURE: printable(reason) };
}

async function runHook(
  runner: Runner,
  hook: Hook,
  env: Env,
  onOutput: Sink,
  run?: CallingRun,
): Promise<HookFailure | undefined> {
  const name = runner.config.hooks[hook].trim();
  const script = findRoutine(runner.project, runner.config, name);
  if (!script) return { exitCode: 127, reason: `${hook} hook failed: routine not found: ${name}` };
  const options = { argv: scriptCommand(runner.bash, script.path), env: { ...env, DECREE_HOOK: hook }, onOutput };
  const ended = run ? await runWithCalls(runner, run, options) : { ...(await runStep(runner, options)), calls: [] };
  const { exitCode } = ended;
  if (exitCode === 0) return undefined;
  return { exitCode, reason: `${hook} hook failed: ${name} exited with code ${exitCode}`, stop: stopOf(ended) };
}
