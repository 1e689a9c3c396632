import { captureChild } from "../../os/child.ts";
import { KIB } from "../../os/files.ts";
import { cut } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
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

/** Returns the findings, or one `ok` with `summary` if there are none. */
export function orOk(findings: Finding[], summary: string): Finding[] {
  return findings.length > 0 ? findings : [ok(summary)];
}

const VERSION_TIMEOUT_S = 30;

/** Whether a program is there and starts, and which version it is. `install` is the fix. */
export async function examineProgram(argv: string[], install: string, signal: AbortSignal): Promise<Finding> {
  const [name = ""] = argv;
  const path = Bun.which(name);
  if (!path) return fail({ cause: `${name} is not on PATH`, next: install });
  const timeoutMs = VERSION_TIMEOUT_S * SECOND;
  const command = { argv: [...argv, "--version"], cwd: process.cwd(), env: process.env, timeoutMs, signal };
  const { exitCode, endedBy, stdout, stderr } = await captureChild(command, 16 * KIB);
  const version = /\d+\.\d+(\.\d+)?/.exec(stdout + stderr)?.[0] ?? "of unknown version";
  if (exitCode === 0 && !endedBy) return ok(`${name} ${version} (${path})`);
  const how = endedBy ? `gave no answer in ${VERSION_TIMEOUT_S} seconds` : describeExit(exitCode, stdout + stderr);
  return fail({ cause: `\`${name} --version\` ${how}`, next: `Run it to see why. ${install}` });
}

/** The exit code, with the line of output that is likeliest to give the reason. */
export function describeExit(exitCode: number, output: string): string {
  const lines = Bun.stripANSI(output)
    .trim()
    .split(/\s*\n\s*/);
  const reason = lines.find((line) => /error\b|not found/i.test(line)) ?? lines.at(-1);
  return `exited with code ${exitCode}${reason ? `: ${cut(reason, 200)}` : ""}`;
}
