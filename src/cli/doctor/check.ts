import { existsSync } from "node:fs";
import { runChild } from "../../os/child.ts";
import { MINUTE, SECOND } from "../../os/clock.ts";
import { KIB } from "../../os/files.ts";
import { isLocked } from "../../os/lock.ts";
import { keepTail } from "../../os/tail.ts";
import { cut } from "../../os/text.ts";
import { formatDuration } from "../../os/time-text.ts";
import type { Config } from "../../project/config/schema.ts";
import { baseEnvironment, findBash } from "../../runner/environment.ts";
import { type Finding, fail, ok, orOk, warn } from "./finding.ts";
import type { Need } from "./needs.ts";
import type { Patient } from "./patient.ts";
import { describeExit } from "./programs.ts";

const PATIENCE_MS = 2 * MINUTE;

export interface Check {
  command: string;
  timeoutS?: number;
}

/** A message's own check is left out: it describes work that has not been done yet. */
export function checksOfRoutines(config: Config, needs: Need[]): Check[] {
  const entries = needs.filter(({ required }) => required).map(({ routine }) => routine.entry);
  return [...entries, undefined].map((entry) => ({
    command: entry?.check ?? config.check ?? "",
    timeoutS: entry?.timeout_s ?? config.timeout_s,
  }));
}

/** Runs each different check once, as an attempt would. */
export async function examineChecks(patient: Patient, checks: Check[]): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const [command, [first]] of Map.groupBy(checks, (check) => check.command.trim())) {
    if (command) findings.push(await tryCheck(patient, { ...first, command }));
  }
  return orOk(findings, "none set");
}

async function tryCheck({ project, signal }: Patient, { command, timeoutS }: Check): Promise<Finding> {
  const name = `\`${cut(command.replace(/\s*\n\s*/g, "; "), 100)}\``;
  if (/\$\{?(message_|DECREE_|chain\b|seq\b)/.test(command)) {
    return ok(`${name} was not tried: it needs a run's variables`);
  }
  if (isLocked(project.dir)) return ok(`${name} was not tried: a run is under way in this tree`);
  const limitMs = timeoutS ? timeoutS * SECOND : Number.POSITIVE_INFINITY;
  const output = keepTail(4 * KIB);
  const { exitCode, endedBy } = await runChild({
    argv: [findBash(), "-c", command],
    cwd: project.root,
    env: { ...(existsSync(project.dir) ? baseEnvironment(project) : process.env), CI: "true", LC_MESSAGES: "C" },
    timeoutMs: Math.min(limitMs, PATIENCE_MS),
    onOutput: output.add,
    signal,
  });
  if (endedBy) {
    const cause = `${name} had not ended after ${formatDuration(Math.min(limitMs, PATIENCE_MS))}`;
    const next = "Make sure that it ends by itself, with no watch mode, and within timeout_s.";
    return (limitMs <= PATIENCE_MS ? fail : warn)({ cause, next });
  }
  if (exitCode === 0) return ok(`${name} passes`);
  const cause = `${name} ${describeExit(exitCode, output.text())}`;
  const cannotRun = (exitCode === 127 && /not found/.test(output.text())) || /: -c: line \d+:/.test(output.text());
  if (cannotRun) return fail({ cause, next: "Install what it calls, or correct the `check:` line." });
  // A check may be red because the work that it describes is still to be done.
  return warn({
    cause,
    next: "Every attempt fails until it passes. Unless the next run is meant to fix that, fix it first.",
  });
}
