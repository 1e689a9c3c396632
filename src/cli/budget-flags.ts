import { parseDuration } from "../os/time-text.ts";
import { usageError } from "../os/user-error.ts";
import type { Limits } from "../runner/runner.ts";
import type { Invocation } from "./table.ts";

export function readBudgetFlags(invocation: Invocation): Limits {
  return {
    runs: flagNumber(invocation, "max-runs", readWholeNumber, "a whole number"),
    ms: flagNumber(invocation, "max-time", parseDuration, "a length of time, such as 90m or 8h"),
    usd: flagNumber(invocation, "max-cost", readDollars, "US dollars, such as 5 or 0.50"),
  };
}

/** A flag's value as a number, or a usage error that says what is `wanted`. */
function flagNumber(
  invocation: Invocation,
  flag: string,
  read: (text: string) => number | undefined,
  wanted: string,
): number | undefined {
  const text = invocation.value(flag);
  const value = text === undefined ? undefined : read(text.trim());
  if (text !== undefined && value === undefined) {
    throw usageError(`invalid value '${text}' for --${flag}`, `Give ${wanted}.`);
  }
  return value;
}

function readWholeNumber(text: string): number | undefined {
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

function readDollars(text: string): number | undefined {
  return /^\$?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text.replace("$", "")) : undefined;
}
