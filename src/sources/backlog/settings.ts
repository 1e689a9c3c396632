import { resolve } from "node:path";
import { split } from "shlex";
import { UserError } from "../../os/user-error.ts";

/** What letsdo reads from the environment. */
export type Settings = ReturnType<typeof readSettings>;

export function readSettings() {
  requireOnly("LETSDO_PROVIDER", "backlog", "Unset it: agents work Backlog.md boards.");
  requireOnly("LETSDO_BACKEND", "pi", "Unset it, and name another AI CLI with `tool:` in the agent's file.");
  const piCommand = textIn("LETSDO_PI_COMMAND");
  const maxRetries = numberIn("LETSDO_MAX_RETRIES");
  return {
    // pi is started in the project's root, but a relative path was typed for the current folder.
    piCommand: piCommand?.includes("/") ? resolve(piCommand) : piCommand,
    piFlags: wordsIn("LETSDO_PI_FLAGS") ?? wordsIn("AGENT_PI_FLAGS") ?? [],
    // letsdo starts this one in the project's root, so a relative path stays as it is.
    backlog: wordsIn("LETSDO_BACKLOG_COMMAND") ?? ["backlog"],
    handle: textIn("AGENT_ASSIGNEE_HANDLE"),
    waitS: numberIn("LETSDO_WAIT_SECONDS") ?? numberIn("AGENT_WAIT_SECONDS") ?? 10,
    maxRetries: maxRetries && Number.isInteger(maxRetries) ? maxRetries : undefined,
    retryBaseS: numberIn("LETSDO_RETRY_BASE"),
    retryCapS: numberIn("LETSDO_RETRY_CAP") ?? 300,
    metricsFile: textIn("LETSDO_METRICS_FILE"),
    timeComment: textIn("LETSDO_TASK_TIME_COMMENT") === "1",
    debug: textIn("LETSDO_DEBUG") === "1",
  };
}

const textIn = (name: string): string | undefined => process.env[name]?.trim() || undefined;

/** As in letsdo, a value that is not a number means the default. */
function numberIn(name: string): number | undefined {
  const text = textIn(name) ?? "";
  return /^\d*\.?\d+$/.test(text) ? Number(text) : undefined;
}

function wordsIn(name: string): string[] | undefined {
  const text = textIn(name);
  try {
    return text === undefined ? undefined : split(text);
  } catch {
    throw new UserError({ cause: `${name} has a quote that is never closed`, next: "Correct it, or unset it." });
  }
}

function requireOnly(name: string, only: string, next: string): void {
  const value = textIn(name) ?? only;
  if (value !== only) throw new UserError({ cause: `${name} must be ${only}, not "${value}"`, next });
}
