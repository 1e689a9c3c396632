// Moves the checkout forward to a commit, whole or not at all, with the person's edits left as they are. git's own
// fast-forward will not do: it refuses over an uncommitted migration, overwrites ignored files, and cannot go on after
// a kill. Every step here may be done again, so the same function lands and recovers.

import * as fs from "node:fs";
import { dirname } from "node:path";
import { removeFile, statOf } from "../os/files.ts";
import { currentBranch, runGit } from "../os/git.ts";
import { shellWord, shortSum } from "../os/text.ts";
import { errorCode, orProblem, type Problem, problemOrThrow } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { addToLedger, removeFromLedger } from "../project/migrations/ledger.ts";
import type { Landing, WorktreeState } from "../runs/entries.ts";
import type { Journal } from "../runs/journal.ts";
import type { GitSettings } from "./git-settings.ts";
import { findInTheWay, isSubmodule } from "./in-the-way.ts";
import {
  blobOf,
  type Difference,
  fromRoot,
  lookAt,
  lstatOf,
  nameFiles,
  onDisk,
  parentsOf,
  parseDifferences,
  pathsOf,
  RAW_DIFF,
  type Repository,
  removeOwnLock,
  splitLines,
  tipOf,
} from "./repository.ts";
import { stampOf } from "./snapshot.ts";

export const RUN_TRAILER = "Decree-Run";
const LOCK_WAIT_MS = 3000;
const MERGE_MS = 500;

/** As much of a worktree as landing needs. */
interface Lander {
  readonly repo: Repository;
  readonly state: WorktreeState;
  update(change: Partial<WorktreeState>): void;
  settings(): Promise<GitSettings>;
}

const OPERATIONS = {
  MERGE_HEAD: "merge",
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
  BISECT_LOG: "bisect",
};

/** Why no run can start from the checkout or land on it now. Without `branch`, any will do. */
export function whyCheckoutIsBusy({ top, gitDir }: Repository, branch?: string): Problem | undefined {
  const [, operation] = Object.entries(OPERATIONS).find(([name]) => fs.existsSync(`${gitDir}/${name}`)) ?? [];
  if (operation) return { cause: `the checkout is in the middle of a ${operation}`, next: "Finish it, or abort it." };
  const now = branch && currentBranch(top);
  if (now === branch) return undefined;
  const where = (name?: string): string => (name === "HEAD" ? "a detached HEAD" : `the branch ${name}`);
  return { cause: `the checkout is on ${where(now)}, and this work belongs on ${where(branch)}`, next: "Switch back." };
}

/** With `needsBranch`, a detached HEAD is in the way too. */
export function whyNoRunCanStart(repo: Repository, needsBranch = false): Problem | undefined {
  const detached = {
    cause: "the checkout is on a detached HEAD",
    next: "Switch to the branch that should get the work.",
  };
  return whyCheckoutIsBusy(repo) ?? (needsBranch && currentBranch(repo.top) === "HEAD" ? detached : undefined);
}

/**
 * Carries out the landing that the journal has, if it has one. Afterwards the run has landed, or has no landing: either
 * the branch has moved, or the returned problem says what is in the way.
 */
export async function resumeLanding(
  project: Project,
  worktree: Lander,
  journal: Journal,
): Promise<Problem | undefined> {
  const { landing, landed } = worktree.state;
  if (!landing || landed) return undefined;
  const outcome = await moveCheckout(project, worktree, landing, journal);
  if (typeof outcome === "string") return void worktree.update({ landed: { commit: outcome || undefined } });
  // A landing that a kill cut off may have written its line already.
  const { entry, replaces } = worktree.state.begunLanding ? landing : {};
  if (replaces) addToLedger(project, [replaces]);
  else if (entry) removeFromLedger(project, [entry.name]);
  worktree.update({ landing: undefined, begunLanding: undefined });
  return outcome;
}

/**
 * Resolves to the commit on the branch, which is empty if there was nothing to commit; to what is in the way; or to
 * undefined if the branch has moved.
 */
async function moveCheckout(
  project: Project,
  worktree: Lander,
  landing: Landing,
  journal: Journal,
): Promise<string | Problem | undefined> {
  const { repo } = worktree;
  const { from, to, entry, board = [] } = landing;
  const { id, branch, calls } = journal.state;
  const record = (): void => addToLedger(project, entry ? [entry] : []);
  if (from === to && board.length === 0) {
    record();
    return "";
  }
  // Each project in a repository has its own folder, so that none takes another's lock for its own.
  const folder = `${repo.gitDir}/decree-landing-${shortSum(repo.prefix)}`;
  using lock = await lockIndex(repo, folder, landing, branch);
  // A kill may have left the files of an earlier draft.
  const draftFiles = `${project.outbox}/.landing`;
  fs.rmSync(draftFiles, { recursive: true, force: true });
  const mergedAt = lastMergeAt(repo);
  const tip = await tipOf(repo, branch).catch(() => "");
  const found = tip && tip !== from ? await findLanded(repo, id, from, tip) : undefined;
  if (found) return found;
  const busy = lock ? whyCheckoutIsBusy(repo, branch) : indexIsLocked(repo);
  if (busy || tip !== from) return busy;

  using draft = openDraft(repo, `${folder}/index`, draftFiles);
  const reading = Promise.all([
    draft.git(["diff-tree", ...RAW_DIFF, from, to]).then(parseDifferences),
    draft.git(["diff-index", "--cached", ...RAW_DIFF, from]).then(parseDifferences),
    worktree.settings(),
  ]);
  // An AI's work would hurt to repeat, so the note of its landing must outlast a power cut.
  if (calls.length > 0) journal.sync();
  const [differences, staged, { fileMode }] = await reading;
  const onBoard = new Set(pathsOf(board));
  const own = new Set([...landing.own, ...onBoard]);
  // The board comes last, so that a task says Done only once its code is there.
  const work = [...differences.filter(({ path }) => !own.has(path)), ...board];
  const stagedCode = staged.filter(({ path }) => !onBoard.has(path));
  const look = (): Promise<string[]> => findInTheWay(repo, work, stagedCode, fileMode);
  const stamps = stampsOf(repo, work);
  const [early] = await Promise.all([look(), writeDraft(draft, differences, work)]);
  // A last look at the files' times leaves an editor almost no time to save one unseen.
  const inTheWay = stamps && stamps === stampsOf(repo, work) ? early : await look();
  if (lastMergeAt(repo) !== mergedAt && !worktree.state.begunLanding) return undefined;
  if (inTheWay.length > 0) return wouldOverwrite(repo, inTheWay);

  worktree.update({ begunLanding: true });
  moveFiles(repo, { ...repo, top: draft.files }, work);
  record();
  if (from === to) return "";
  // The index moves before the branch. Otherwise the person's next commit would silently revert the run.
  installIndex(draft);
  const refreshing = refreshIndex(draft, differences);
  return await moveBranch(repo, landing, id, branch).finally(() => refreshing);
}

function wouldOverwrite(repo: Repository, paths: string[]): Problem {
  // A stash of everything would take the uncommitted migration and ledger too.
  const words = paths.length > 10 ? "FILES" : paths.map((path) => shellWord(fromRoot(repo, path))).join(" ");
  return {
    cause: `landing would overwrite your changes in ${nameFiles(repo, paths)}`,
    next: `Commit or stash your changes there (\`git stash -a -- ${words}\`), or move them away.`,
  };
}

/** The checkout as it will be, made ready aside: a copy of its index, and a folder with the new files. */
interface Draft extends Disposable {
  repo: Repository;
  index: string;
  files: string;
  /** Runs git in the checkout, on that copy. */
  git(args: string[], input?: string): Promise<string>;
}

function openDraft(repo: Repository, index: string, files: string): Draft {
  copyIndex(repo, index);
  fs.mkdirSync(files, { recursive: true });
  return {
    repo,
    index,
    files,
    // In a sparse index, update-index would add a file beside its folder's entry.
    git: (args, input) => runGit(repo.top, ["-c", "index.sparse=false", ...args], input, { GIT_INDEX_FILE: index }),
    [Symbol.dispose]: () => fs.rmSync(files, { recursive: true, force: true }),
  };
}

/** Enters the commit's `differences` in the draft's index, and writes the files of `work`. */
async function writeDraft(
  { repo, index, files, git }: Draft,
  differences: Difference[],
  work: Difference[],
): Promise<void> {
  const enter = (entries: Difference[]): Promise<string> => {
    // Deletions come first, since a file may take a folder's place.
    const rows = entries
      .toSorted((a, b) => a.after.length - b.after.length)
      .map(({ path, before, after }) => `${after || `0 ${blobOf(before)}`}\t${path}\0`);
    return git(["update-index", "-z", "--index-info"], rows.join(""));
  };
  const toWrite = work.filter(({ after }) => after && !isSubmodule(after));
  // Files are written from the index, so those of a board that git ignores are in it for that long.
  const committed = new Set(pathsOf(differences));
  const ignored = toWrite.filter(({ path }) => !committed.has(path));
  await enter([...differences, ...ignored]);
  // git converts files by the attributes on disk. With no file there, it takes the new ones from the index.
  const place = work.some(({ path }) => path.endsWith(".gitattributes")) ? [`--work-tree=${files}`] : [];
  const list = toWrite.map(({ path }) => `${path}\0`).join("");
  if (list) await git([...place, "checkout-index", "-z", "--stdin", `--prefix=${files}/`], list);
  if (ignored.length === 0) return;
  copyIndex(repo, index);
  await enter(differences);
}

/** The draft keeps its index, which git only ever replaces whole. */
function installIndex({ repo, index }: Draft): void {
  const link = `${index}.new`;
  removeFile(link);
  fs.linkSync(index, link);
  fs.renameSync(link, `${repo.gitDir}/index`);
}

/** Notes the landed files' times, without which scripts that use git's plumbing would see them as changed. */
async function refreshIndex(draft: Draft, differences: Difference[]): Promise<void> {
  const list = differences.flatMap(({ path, after }) => (after ? `:(literal)${path}\0` : [])).join("");
  const refresh = draft.git(["add", "--refresh", "--pathspec-from-file=-", "--pathspec-file-nul"], list);
  await refresh.then(() => installIndex(draft)).catch(problemOrThrow);
}

/** Resolves to the new commit, or to undefined if a commit that the person began before the lock got in first. */
async function moveBranch(
  repo: Repository,
  { from, to }: Landing,
  id: string,
  branch?: string,
): Promise<string | undefined> {
  const move = (ref: string): Promise<string> => runGit(repo.top, ["update-ref", "-m", `decree: ${id}`, ref, to, from]);
  try {
    await move("HEAD");
  } catch (error) {
    if ((await tipOf(repo)) === from) throw error;
    return undefined;
  }
  // `git switch -c` takes no lock on the index, so HEAD may have become a new branch meanwhile.
  if (branch !== "HEAD" && currentBranch(repo.top) !== branch) await move(`refs/heads/${branch}`).catch(problemOrThrow);
  return to;
}

/**
 * Changes whenever one of these paths or their folders does. Undefined if one is a folder, whose stamp says too little.
 */
function stampsOf(repo: Repository, work: Difference[]): string | undefined {
  const paths = pathsOf(work);
  const stats = [...paths, ...new Set(paths.flatMap(parentsOf))].map((path) => lstatOf(repo, path));
  return stats.slice(0, paths.length).some((stat) => stat?.isDirectory()) ? undefined : `${stats.map(stampOf)};`;
}

/** Takes git's own lock on the index, as a link to a file of ours, so that after a crash it is known to be ours. */
async function lockIndex(
  repo: Repository,
  folder: string,
  { to }: Landing,
  branch?: string,
): Promise<Disposable | undefined> {
  const [mine, lock] = [`${folder}/lock`, `${repo.gitDir}/index.lock`];
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(mine, "");
  const isMine = (): boolean => statOf(lock)?.ino === statOf(mine)?.ino;
  if (isMine()) {
    // A landing was killed with the lock held, perhaps while it moved the branch.
    removeOwnLock(`${repo.gitDir}/HEAD.lock`, to);
    removeOwnLock(`${repo.commonDir}/refs/heads/${branch}.lock`, to);
  }
  const isMerging = (): boolean => Math.abs(Date.now() - lastMergeAt(repo)) < MERGE_MS;
  for (const goOnAt = Date.now() + LOCK_WAIT_MS; isMerging() && Date.now() < goOnAt; ) await Bun.sleep(20);
  for (const giveUpAt = Date.now() + LOCK_WAIT_MS; !isMine(); ) {
    if (Date.now() > giveUpAt) return undefined;
    try {
      fs.linkSync(mine, lock);
    } catch (error) {
      if (errorCode(error) !== "EEXIST") throw error;
      await Bun.sleep(20);
    }
  }
  return { [Symbol.dispose]: () => void (isMine() && removeFile(lock)) };
}

/**
 * When the person last began a merge. A landing gives way to one, since git holds no lock between a merge's steps, and
 * puts the old files back if the branch moves under it.
 */
const lastMergeAt = ({ gitDir }: Repository): number => statOf(`${gitDir}/ORIG_HEAD`)?.mtimeMs ?? 0;

function indexIsLocked({ gitDir }: Repository): Problem {
  return {
    cause: "another git command has locked the index",
    next: `Let it finish. If none is running, delete ${gitDir}/index.lock.`,
  };
}

/** The person may have rebased since a crash, so the run's commit is known by its trailer and not by its id. */
async function findLanded({ top }: Repository, id: string, from: string, tip: string): Promise<string | undefined> {
  const format = `--format=%H %(trailers:key=${RUN_TRAILER},valueonly,separator=%x20)`;
  const lines = splitLines(await runGit(top, ["rev-list", "--no-commit-header", format, tip, `^${from}`]));
  return lines.find((line) => line.endsWith(` ${Buffer.from(id).toString("latin1")}`))?.split(" ")[0];
}

/** The copy keeps its time, by which git knows the entries whose files it must read again. */
function copyIndex({ gitDir }: Repository, copy: string): void {
  for (const path of [copy, `${copy}.lock`]) removeFile(path);
  const original = statOf(`${gitDir}/index`);
  if (!original) return;
  fs.copyFileSync(`${gitDir}/index`, copy);
  fs.utimesSync(copy, original.atime, original.mtime);
}

function moveFiles(repo: Repository, staging: Repository, work: Difference[]): void {
  const removeFolder = (path: string): boolean => !orProblem(() => fs.rmdirSync(onDisk(repo, path))).problem;
  for (const { path } of work.filter(({ after }) => !after)) {
    const stat = lookAt(repo, path);
    if (stat?.isDirectory()) removeFolder(path);
    else if (stat) fs.unlinkSync(onDisk(repo, path));
    parentsOf(path).every(removeFolder);
  }
  for (const { path, after } of work.filter((each) => each.after)) {
    const stat = lookAt(repo, path);
    // Only empty folders are left in one that a file replaces.
    if (stat && stat.isDirectory() !== isSubmodule(after)) fs.rmSync(onDisk(repo, path), { recursive: true });
    fs.mkdirSync(onDisk(repo, isSubmodule(after) ? path : dirname(path)), { recursive: true });
    if (!isSubmodule(after)) fs.renameSync(onDisk(staging, path), onDisk(repo, path));
  }
}
