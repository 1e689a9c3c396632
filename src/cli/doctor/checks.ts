import { existsSync } from "node:fs";
import { runChild } from "../../os/child.ts";
import { KIB } from "../../os/files.ts";
import { isLocked } from "../../os/lock.ts";
import { keepTail } from "../../os/tail.ts";
import { cut } from "../../os/text.ts";
import { formatDuration, MINUTE, SECOND } from "../../os/time.ts";
import { baseEnvironment, findBash } from "../../runner/environment.ts";
import { surveyFolder } from "../setup/survey.ts";
import { describeExit, type Examination, type Finding, fail, ok, orOk, warn } from "./examination.ts";

const LONGEST_CHECK_MS = 2 * MINUTE;

/** Runs each different check once, as an attempt would. A message's own is left out, since its work is not done yet. */
export async function examineChecks(context: Examination): Promise<Finding[]> {
  const { config, routines, agents } = context;
  const entries = routines.filter(({ required }) => required).map(({ routine }) => routine.entry);
  const checks = [
    ...entries.map((entry) => ({ check: entry?.check ?? config.check, timeoutS: entry?.timeout_s })),
    { check: config.check, timeoutS: config.timeout_s },
    ...agents,
  ];
  const findings: Finding[] = [];
  for (const [command, [first]] of Map.groupBy(checks, ({ check }) => check?.trim())) {
    if (command) findings.push(await tryCheck(context, command, first?.timeoutS ?? config.timeout_s));
  }
  const found = findings.length === 0 && surveyFolder(context.project.root).check;
  return orOk(
    findings,
    found ? `none set; with \`check: ${found}\`, this project's tests would judge the work` : "none set",
  );
}

async function tryCheck({ project, signal }: Examination, command: string, timeoutS?: number): Promise<Finding> {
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
    timeoutMs: Math.min(limitMs, LONGEST_CHECK_MS),
    onOutput: output.add,
    signal,
  });
  if (endedBy) {
    const cause = `${name} had not ended after ${formatDuration(Math.min(limitMs, LONGEST_CHECK_MS))}`;
    const next = "Make sure that it ends by itself, with no watch mode, and within timeout_s.";
    return (limitMs <= LONGEST_CHECK_MS ? fail : warn)({ cause, next });
  }
  if (exitCode === 0) return ok(`${name} passes`);
  const cause = `${name} ${describeExit(exitCode, output.text())}`;
  const cannotRun = (exitCode === 127 && /not found/.test(output.text())) || /: -c: line \d+:/.test(output.text());
  if (cannotRun) return fail({ cause, next: "Install what it calls, or correct the `check:` line." });
  // A check may be red because the work that it describes is still to be done.
  const next = "Every attempt fails until it passes. Unless the next run is meant to fix that, fix it first.";
  return warn({ cause, next });
}
