import { SECOND } from "../os/clock.ts";
import type { Config } from "../project/config-schema.ts";
import { shown } from "../project/layout.ts";
import type { Message } from "../project/message.ts";
import { requireRoutine, scriptCommand } from "../project/routines.ts";
import type { Plan, Work } from "./job.ts";
import type { Runner } from "./runner.ts";

/** A routine's script with its registry settings. Throws if it is missing or disabled. */
export function routineWork({ project, config, bash, warnOnce }: Runner, name: string): Work {
  const routine = requireRoutine(project, config, name);
  const { entry, path } = routine;
  if (routine.size === 0) {
    warnOnce({ file: shown(project, path), cause: "this routine is empty, so it does nothing and passes" });
  }
  const delay = entry?.retry_delay_s;
  return {
    name: routine.name,
    command: () => ({ argv: scriptCommand(bash, path) }),
    maxAttempts: entry?.max_attempts ?? entry?.max_retries,
    timeoutS: entry?.timeout_s,
    check: entry?.check,
    retryDelayS: delay === undefined ? undefined : () => delay,
  };
}

/** The nearest setting wins: the message's, the routine's, then the config's. */
export function planOf(config: Config, work: Work, message: Message): Plan {
  const own = message.fields.get("check");
  const timeoutS = work.timeoutS ?? config.timeout_s;
  return {
    work,
    maxAttempts: work.maxAttempts ?? config.max_attempts ?? config.max_retries ?? 3,
    timeoutMs: timeoutS ? timeoutS * SECOND : undefined,
    check: (own ? (own.value ?? "") : (work.check ?? config.check ?? "")).trim(),
  };
}
