import { count, printable, someOf } from "../../os/text.ts";
import { parseDuration } from "../../os/time.ts";
import { EXIT, usageError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { prune } from "../../runner/keep-runs.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { joined, printProblem } from "../terminal.ts";

export function run({ has, value, print }: Invocation): number {
  const project = projectToWorkIn();
  const age = value("older-than") ?? loadConfig(project).config.keep_runs;
  const ms = parseDuration(age ?? "");
  if (ms === undefined) {
    const cause = age === undefined ? "missing --older-than" : `invalid value '${age}' for --older-than`;
    throw usageError(cause, "Give a number and a unit (s, m, h, d or w), as in `decree prune --older-than 30d`.");
  }
  const dryRun = has("dry-run");
  const { problems, ...result } = prune(project, { cutOff: Date.now() - ms, dryRun });
  const { deleted, kept, worktrees } = result;
  for (const problem of problems) printProblem("error", problem);
  const lines = [
    ...(dryRun ? deleted : []),
    `${dryRun ? "Would delete" : "Deleted"} ${count(deleted.length, "run")} older than ${age}.`,
    worktrees.length > 0 && `${dryRun ? "Would remove" : "Removed"} ${count(worktrees.length, "idle worktree")}.`,
    kept.length > 0 && `Kept, as unfinished or needed by pending or dead work: ${someOf(kept)}`,
  ];
  print({ dry_run: dryRun, ...result }, printable(joined(lines)));
  return problems.length > 0 ? EXIT.failed : EXIT.ok;
}
