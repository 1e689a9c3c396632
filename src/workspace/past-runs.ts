import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { readText } from "../os/files.ts";
import { findGitFolder, runGitSync } from "../os/git.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Changes } from "../runs/snapshots.ts";
import {
  DIFF_TREE,
  findRepository,
  onDisk,
  parseDifferences,
  readEntries,
  refFolder,
  splitLines,
  toBytes,
} from "./repository.ts";

/** Deletes this project's refs for these runs. The stash list is the user's, and stays. */
export function deleteSnapshots(project: Project, runIds: readonly string[]): void {
  const repo = runIds.length > 0 ? orProblem(() => findRepository(project.root)).value : undefined;
  if (!repo) return;
  const folders = new Set(runIds.map((id) => toBytes(refFolder(id))));
  const listing = runGitSync(repo.top, ["for-each-ref", "--format=%(refname) %(committeremail)", "refs/decree/"]);
  const deletions = splitLines(listing).flatMap((line) => {
    const [, ref, folder = "", scope, email] = /^((refs\/decree\/[^/]+\/)([^ ]*\/|)[^ ]+) (.*)/.exec(line) ?? [];
    // decree 1.0 committed under this address, and gave no project a scope.
    const isOurs = scope === toBytes(repo.scope) || (scope === "" && email === "<decree@localhost>");
    return folders.has(folder) && isOurs ? `delete ${ref}\n` : [];
  });
  const { problem } = orProblem(() => runGitSync(repo.top, ["update-ref", "--stdin"], deletions.join("")));
  if (!problem) return;
  throw new UserError({
    cause: `git could not delete the snapshots: ${problem.cause}`,
    next: "Put that right, then run `decree prune` again.",
  });
}

/**
 * Whether a run's changes are still in the working tree. Undefined if git cannot tell. Ask of the newest run first:
 * `vouchedFor` gathers the files of runs that are there, which an earlier run's version of them need not outlast.
 */
export function isStillThere(
  project: Project,
  { from, to }: Pick<Changes, "from" | "to">,
  vouchedFor: Set<string>,
): boolean | undefined {
  return orProblem(() => {
    const repo = findRepository(project.root);
    const differences = parseDifferences(runGitSync(repo.top, [...DIFF_TREE, from, to]));
    const blobs = readEntries(
      repo,
      differences.flatMap(({ before, after }) => [before, after]),
    );
    const linesOf = (text?: string): Set<string> => new Set(text?.split(/\r?\n/).filter((line) => line.trim()));
    const isThere = differences.every(({ path, before, after }) => {
      const text = orProblem(() => readFileSync(onDisk(repo, path), "latin1")).value;
      const [old, written] = [blobs.get(before), blobs.get(after)];
      if (vouchedFor.has(path) || text === written) return true;
      if (text === undefined || written === undefined || text === old) return false;
      // A file that has been edited further still has a line that the run added, or lacks one that it removed.
      const [present, added, removed] = [
        linesOf(text),
        linesOf(written).difference(linesOf(old)),
        linesOf(old).difference(linesOf(written)),
      ];
      return !added.isDisjointFrom(present) || !removed.isSubsetOf(present);
    });
    if (isThere) for (const { path } of differences) vouchedFor.add(path);
    return isThere;
  }).value;
}

/** Warns that `git stash pop` would bring back a run's failed work in place of the person's own. Starts no process. */
export function stashNotice(project: Project): Problem | undefined {
  const stashes = splitLines(orProblem(() => readStashLog(project.root)).value ?? "").reverse();
  const theirs = stashes.findIndex((line) => !/^[^\t]*\tdecree(-failed|-exhausted|-baseline)?: /.test(line));
  if (theirs < 1) return undefined;
  return {
    cause: "decree's stash of failed work lies on top of a stash of yours",
    next: `To get yours back, run: git stash pop 'stash@{${theirs}}'`,
  };
}

function readStashLog(root: string): string | undefined {
  const { gitDir } = findGitFolder(root) ?? {};
  return gitDir && readText(resolve(gitDir, readText(`${gitDir}/commondir`)?.trim() ?? "", "logs/refs/stash"));
}
