import { HOUR, MINUTE, parseDuration, SECOND } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { deleteRuns, planPrune } from "../runs/prune.ts";
import { deleteSnapshots } from "../workspace/past-runs.ts";
import { listWorktrees, removeIdleWorktrees } from "../workspace/worktree-folders.ts";
import { type Runner, tryOrWarn } from "./runner.ts";

interface PruneOptions {
  /** Runs that ended before this go. */
  cutOff: number;
  /** So do idle worktrees that were last used before this. */
  idleSince?: number;
  dryRun?: boolean;
}

export function prune(project: Project, { cutOff, idleSince, dryRun }: PruneOptions) {
  const { expired, kept } = planPrune(project, cutOff);
  if (dryRun) {
    const worktrees = listWorktrees(project).flatMap(({ path, in_use }) => (in_use ? [] : path));
    return { deleted: expired, kept, worktrees, problems: [] as Problem[] };
  }
  // Snapshots first: once a folder is gone, nothing would lead to them.
  deleteSnapshots(project, expired);
  return { ...deleteRuns(project, expired), kept, worktrees: removeIdleWorktrees(project, idleSince) };
}

/** Prunes by `keep_runs` now, and then from time to time until the result is disposed of. */
export function keepPruning(runner: Runner): Disposable {
  let timer: Timer | undefined;
  const tidy = (): void => {
    const age = parseDuration(runner.config.keep_runs ?? "");
    const cutOff = runner.clock.now() - (age ?? 0);
    if (age !== undefined)
      tryOrWarn(runner, () => prune(runner.project, { cutOff, idleSince: cutOff }).problems.forEach(runner.warnOnce));
    // Without the key, this only looks whether a daemon's config has gained it.
    timer = setTimeout(tidy, Math.min(Math.max(age ?? MINUTE, SECOND), HOUR));
  };
  tidy();
  return { [Symbol.dispose]: () => clearTimeout(timer) };
}
