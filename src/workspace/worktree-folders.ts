// A project's worktrees are numbered folders outside it, used again by later runs so that their dependencies stay.
// A worktree belongs to the unfinished run or chain that names it, and is otherwise idle.
import { constants, ftruncateSync, mkdirSync, realpathSync, rmSync, writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { listNames, readJson, readText, removeFile, statOf, withFile } from "../os/files.ts";
import { findGitFolder, runGit } from "../os/git.ts";
import { shortSum, slugOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { type Project, stateHome, withQueueLock } from "../project/layout.ts";
import { listUnlanded } from "../runs/chain.ts";
import { listUnfinished } from "../runs/journal.ts";
import { findRepository, type Repository } from "./repository.ts";

/** What is known of a worktree's ignored files. It is kept in the worktree's git folder, and goes with it. */
export interface Contents {
  /** Set from a run's start until it passes. The ignored files of work that did not pass are thrown away with it. */
  unproven?: boolean;
  /** The commit that the last run left it at, with nothing else in it, and until when that may be relied on. */
  ready?: { commit: string; until: number };
  /** A hash of the setup command and the lockfiles, as of the last time that it ran. */
  setupSum?: string;
  /** The files that were copied in for `.worktreeinclude`. */
  included?: string[];
}

const homeOf = ({ root }: Project): string =>
  `${stateHome()}/worktrees/${slugOf(basename(root), 30)}-${shortSum(root)}`;

/** The worktrees of unfinished runs, and of chains that wait for their next step. */
function takenIn(project: Project): (string | undefined)[] {
  return [...listUnfinished(project).map((run) => run.worktree?.top), ...listUnlanded(project).map(({ top }) => top)];
}

/** The top folder of a worktree that no run has. The caller holds the queue's lock until its journal names it. */
export function chooseWorktree(project: Project, repo: Repository, ofChain?: string): string {
  if (ofChain && listUnfinished(project).every((run) => run.worktree?.top !== ofChain)) return ofChain;
  const taken = takenIn(project);
  const { problem } = orProblem(() => mkdirSync(homeOf(project), { recursive: true, mode: 0o700 }));
  const next = "Set XDG_STATE_HOME to a folder that you can write to, or set `workspace: checkout`.";
  if (problem) throw new UserError({ file: homeOf(project), cause: `no worktree can be made: ${problem.cause}`, next });
  for (let number = 1; ; number++) {
    // Many tools take a project's name from its folder.
    const top = `${realpathSync(homeOf(project))}/${number}/${basename(repo.top)}`;
    if (!taken.includes(top)) return top;
  }
}

/** The worktree's own git folder, if it has been made whole and still belongs to this repository. */
export function gitFolderOf(repo: Repository, top: string): string | undefined {
  const found = findGitFolder(top);
  const isOurs =
    found?.top === top && orProblem(() => realpathSync(found.gitDir)).value?.startsWith(realpathSync(repo.commonDir));
  return found && isOurs && statOf(contentsFile(found.gitDir)) ? found.gitDir : undefined;
}

/** Makes a detached worktree, in place of whatever a kill has left there. Returns its git folder. */
export async function addWorktree(repo: Repository, top: string, commit: string): Promise<string> {
  // Even beside a sparse checkout it has every file, since the check is of the whole commit.
  const add = ["-c", "core.sparseCheckout=false", "worktree", "add", "--quiet", "--force", "--force", "--detach"];
  const make = (): Promise<string> => {
    removeWorktree(repo, top);
    return runGit(repo.top, [...add, top, commit]);
  };
  // git fails if it reads the files of a worktree that another worker has only half made.
  await make().catch(make).catch(make);
  const gitDir = findGitFolder(top)?.gitDir ?? "";
  writeContents(gitDir, {});
  return gitDir;
}

/** `git worktree prune` would also forget the person's worktrees on a disk that is not mounted. */
function removeWorktree(repo: Repository | undefined, top: string): void {
  for (const name of repo ? listNames(`${repo.commonDir}/worktrees`) : []) {
    const gitDir = `${repo?.commonDir}/worktrees/${name}`;
    if (readText(`${gitDir}/gitdir`)?.trim() === `${top}/.git`) rmSync(gitDir, { recursive: true, force: true });
  }
  rmSync(dirname(top), { recursive: true, force: true });
}

/** Only the run that has a worktree works in it, so a lock there is one that a killed git left. */
export function removeStaleLocks(gitDir: string): void {
  for (const name of listNames(gitDir).filter((each) => each.endsWith(".lock"))) removeFile(`${gitDir}/${name}`);
}

/** A merge or rebase that the run has left open would give its commit other parents, and outlast the run. */
export function forgetOperations(gitDir: string): void {
  const isOperation = (name: string): boolean => /^((MERGE|CHERRY_PICK|REVERT)_HEAD|rebase-\w+|sequencer)$/.test(name);
  for (const name of listNames(gitDir).filter(isOperation)) rmSync(`${gitDir}/${name}`, { recursive: true });
}

const contentsFile = (gitDir: string): string => `${gitDir}/decree.json`;

export function readContents(gitDir: string): Contents {
  return readJson<Contents>(contentsFile(gitDir)) ?? { unproven: true };
}

/** In place, since replacing a file waits for the disk. One that a kill has torn reads as unproven. */
export function writeContents(gitDir: string, contents: Contents): void {
  withFile(contentsFile(gitDir), constants.O_WRONLY | constants.O_CREAT, (fd) =>
    ftruncateSync(fd, writeSync(fd, JSON.stringify(contents))),
  );
}

/** The top folders of the project's worktrees, each with whether a run or a chain's unlanded work has it. */
export function listWorktrees(project: Project): { path: string; in_use: boolean }[] {
  const home = orProblem(() => realpathSync(homeOf(project))).value;
  const taken = home ? takenIn(project) : [];
  const tops = (home ? listNames(home) : []).flatMap((slot) =>
    listNames(`${home}/${slot}`).map((name) => `${home}/${slot}/${name}`),
  );
  return tops.map((path) => ({ path, in_use: taken.includes(path) }));
}

/** Removes the worktrees that no run has, or has had since a time. Returns their folders. */
export function removeIdleWorktrees(project: Project, since: number = Number.POSITIVE_INFINITY): string[] {
  return withQueueLock(project, () => {
    const repo = orProblem(() => findRepository(project.root)).value;
    const usedAt = (top: string): number => statOf(contentsFile(findGitFolder(top)?.gitDir ?? top))?.mtimeMs ?? 0;
    const idle = listWorktrees(project).flatMap(({ path, in_use }) => (in_use || usedAt(path) > since ? [] : path));
    for (const top of idle) removeWorktree(repo, top);
    return idle;
  });
}
