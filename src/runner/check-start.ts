import { accessSync, constants, existsSync } from "node:fs";
import { resolve } from "node:path";
import { cut, singleSpaced } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import { setupStop } from "./events.ts";
import type { Run } from "./job.ts";
import type { StepResult } from "./step.ts";

/** What bash itself says of the check's own line. A script that the check starts would give its own name. */
const SYNTAX_ERROR = /^\S*bash: -c: line \d+: (.*)/m;
const NOT_STARTED = /^(?:\S*\/)?bash: (?:line \d+: )?((.+?): .*)/m;

/** The words of a run's check that named a file, and a program, before its first attempt. */
const foundBefore = new WeakMap<Run, { files: string[]; programs: string[] }>();

export function lookAtCheck(run: Run): void {
  const { plan, attempts } = run.journal.state;
  if (!plan?.check || attempts.length > 0 || foundBefore.has(run)) return;
  // Looking is far cheaper than running the check once more, and a program that the work removes is the work's fault.
  const [cwd, PATH] = [run.workspace.dir, run.runner.env.PATH];
  const words = [...new Set(plan.check.split(/[\s;&|()'"]+/, 200))].filter(Boolean);
  const files = words.filter((word) => existsSync(resolve(cwd, word)));
  const programs = words.filter((word) =>
    word.includes("/")
      ? !orProblem(() => accessSync(resolve(cwd, word), constants.X_OK)).problem
      : Bun.which(word, { PATH, cwd }),
  );
  foundBefore.set(run, { files, programs });
}

/** A check that could be started neither before the work nor now is a fault of the set-up, which no attempt mends. */
export function stopIfUnstartable(run: Run, check: string, { exitCode, output }: StepResult): void {
  const before = foundBefore.get(run);
  // Only the check's first run is judged here. If it could be started once, a later failure is the work's fault.
  foundBefore.delete(run);
  if (!before || ![2, 126, 127].includes(exitCode)) return;
  const [, why, name = ""] = (exitCode === 2 ? SYNTAX_ERROR : NOT_STARTED).exec(output) ?? [];
  // A file that the work has removed (127), or has made and left without its x bit (126), is the work's fault.
  const isWorksFault = before.files.includes(name) ? exitCode === 127 : exitCode === 126 && !name.startsWith("/");
  if (!why || before.programs.includes(name) || isWorksFault) return;
  const cause = `the check cannot be started (${cut(why, 200)}): ${cut(singleSpaced(check), 200)}`;
  const unless = run.message.fields.has("check") ? ", unless you edit the message" : "";
  const next = `Install what it calls, or correct the \`check:\` line; then run decree again. The work so far is kept${unless}.`;
  throw setupStop({ cause, next });
}
