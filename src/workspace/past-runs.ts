// What commands ask of git about runs that are over.
import { readFileSync } from "node:fs";
import { readText } from "../os/files.ts";
import { askGit, commonGitDir, findGitFolder, runGitSync } from "../os/git.ts";
import { shellWord } from "../os/text.ts";
import { SECOND } from "../os/time.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Changes } from "../runs/record.ts";
import { diffTree, findRepository, onDisk, readEntries, refFolder, splitLines, toBytes } from "./repository.ts";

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

/** The patch of a worktree run's last attempt that changed anything, from the run's refs. */
export function keptPatch(project: Project, id: string): Buffer | undefined {
  return orProblem(() => {
    const { top, scope } = findRepository(project.root);
    const refs = ["--sort=-version:refname", "--format=%(objectname)", `${refFolder(id)}${scope}attempt-*`];
    const commits = splitLines(runGitSync(top, ["for-each-ref", ...refs])).values();
    const patch = commits.map((commit) => runGitSync(top, ["diff-tree", "-p", "--no-commit-id", commit])).find(Boolean);
    return patch === undefined ? undefined : Buffer.from(patch, "latin1");
  }).value;
}

/**
 * Whether a run's changes are still in the working tree. Undefined if git cannot tell. Ask of the newest run first:
 * `vouchedFor` gathers the files of runs that are there, which an earlier run's version of them need not outlast.
 */
export function isStillThere(
  project: Project,
  changes: Omit<Changes, "files">,
  vouchedFor: Set<string>,
): boolean | undefined {
  return orProblem(() => {
    const repo = findRepository(project.root);
    const differences = diffTree(repo, [changes.from, changes.to]);
    const entries = differences.flatMap(({ before, after }) => [before, after]);
    const blobs = readEntries(repo, entries);
    const isThere = differences.every(({ path, before, after }) => {
      const text = orProblem(() => readFileSync(onDisk(repo, path), "latin1")).value;
      return vouchedFor.has(path) || showsChange(text, blobs.get(before), blobs.get(after));
    });
    if (isThere) for (const { path } of differences) vouchedFor.add(path);
    return isThere;
  }).value;
}

/** A file that has been edited further still has a line that the run added, or lacks one that it removed. */
function showsChange(text?: string, old?: string, written?: string): boolean {
  if (text === written) return true;
  if (text === undefined || written === undefined || text === old) return false;
  const linesOf = (text = ""): Set<string> => new Set(text.split(/\r?\n/).filter((line) => line.trim()));
  const [present, before, after] = [linesOf(text), linesOf(old), linesOf(written)];
  return !after.difference(before).isDisjointFrom(present) || !before.difference(after).isSubsetOf(present);
}

/** The new files, by their paths from the project's root, that a person has stashed since then. */
export function stashedSince({ root }: Project, time: number): string[] {
  const git = findGitFolder(root);
  const log = (git && orProblem(() => readText(`${commonGitDir(git.gitDir)}/logs/refs/stash`)).value) ?? "";
  const show = ["stash", "show", "--include-untracked", "--no-renames", "--diff-filter=A", "--relative", "--name-only"];
  return [...log.matchAll(/^\w+ (\w+) [^\t]* (\d+) \S+\t/gm)]
    .filter(([, , seconds]) => (Number(seconds) + 1) * SECOND > time)
    .flatMap(([, stash = ""]) => askGit(root, ...show, "-z", stash)?.split("\0") ?? []);
}

/** `git stash -u` takes an uncommitted migration or task along, which is no wish to drop the work of its run. */
export function wentIntoStash(name: string, id: string): Problem {
  const next = `Bring it back with \`git stash pop\`, or give the run up with \`decree cancel ${shellWord(id)}\`.`;
  return { cause: `${name} has gone into a stash, and its run is unfinished`, next };
}

/** Warns that `git stash pop` would bring back a run's failed work in place of the person's own. Starts no process. */
export function stashNotice(project: Project): Problem | undefined {
  const log = orProblem(() => readText(`${findRepository(project.root).commonDir}/logs/refs/stash`)).value;
  const stashes = splitLines(log ?? "").reverse();
  const theirs = stashes.findIndex((line) => !/^[^\t]*\tdecree(-failed|-exhausted|-baseline)?: /.test(line));
  if (theirs < 1) return undefined;
  return {
    cause: "decree's stash of failed work lies on top of a stash of yours",
    next: `To get yours back, run: git stash pop 'stash@{${theirs}}'`,
  };
}
