import type { Problem } from "../../os/user-error.ts";

/** `fail` is for what will stop or waste work that is waiting. What only might is a `warn`. */
export type Level = "ok" | "warn" | "fail";

/** One line of the report. For an `ok`, `cause` says what was found. */
export interface Finding extends Problem {
  level: Level;
}

export const ok = (cause: string): Finding => ({ level: "ok", cause });
export const warn = (problem: Problem): Finding => ({ level: "warn", ...problem });
export const fail = (problem: Problem): Finding => ({ level: "fail", ...problem });

/** The findings, or if there are none, that all is well. */
export function orOk(findings: Finding[], summary: string): Finding[] {
  return findings.length > 0 ? findings : [ok(summary)];
}
