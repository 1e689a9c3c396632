// A checkout run that dies or stops may leave work behind, which the next would take for the project as it was. So the
// next run of the same job inherits that work, and the gates judge it as they would an earlier attempt's.
import { removeFile } from "../os/files.ts";
import { shortSum } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { migrationOf } from "../runs/origin.ts";
import type { Changes } from "../runs/record.ts";
import { hasPassed, type RunState } from "../runs/state.ts";
import type { ChangeLog } from "./change-log.ts";
import { addToWork, type ListedChange, listedWork, loadValue, readVersion, saveValue } from "./listing.ts";
import { compareTrees, pathsOf, type Repository } from "./repository.ts";

type LeftOver = { inGit?: Changes; listed: ListedChange[] };

function fileOf(project: Project, { origin, chain }: RunState): string {
  const name = origin.kind === "task" ? origin.task : origin.kind === "cron" ? origin.name : chain;
  return `${project.state}/left-over/${shortSum(migrationOf(origin)?.name ?? name)}`;
}

/** For a run that has stopped, after any rollback. What it inherited and has not taken out is among its work. */
export function noteLeftOver(project: Project, state: RunState): void {
  if (state.worktree || state.calls.every((call) => call.read_only)) return;
  const left: LeftOver = { inGit: state.snapshots?.changes, listed: listedWork(project, state.id) };
  if (hasPassed(state) || (!left.inGit && left.listed.length === 0)) removeFile(fileOf(project, state));
  else saveValue(fileOf(project, state), left);
}

/** Adds to a new change log. A file that someone has changed since is theirs, and no rollback reaches the others. */
export function inheritInGit(project: Project, state: RunState, repo: Repository, log: ChangeLog): void {
  const { inGit } = loadValue<LeftOver>(fileOf(project, state)) ?? {};
  if (!inGit) return;
  // git may have pruned the trees by now.
  orProblem(() => {
    const theirs = new Set(pathsOf(compareTrees(repo, inGit.to, log.last.tree)));
    for (const { path, before, after } of compareTrees(repo, inGit.from, inGit.to)) {
      if (theirs.has(path)) continue;
      log.files.set(path, { from: { entry: before }, to: { entry: after } });
      log.inherited.add(path);
    }
  });
}

/** The same for the files that no snapshot holds, before the run's first editing call. */
export function inheritListed(project: Project, state: RunState): void {
  if (state.calls.some((call) => !call.read_only)) return;
  const { listed = [] } = loadValue<LeftOver>(fileOf(project, state)) ?? {};
  const inherited = listed
    .filter(({ path, after }) => readVersion(`${project.root}/${path}`)?.id === after?.id)
    .map((change) => ({ ...change, isInherited: true }));
  addToWork(project, state.id, inherited);
}
