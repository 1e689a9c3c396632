import * as fs from "node:fs";
import { relative } from "node:path";
import { readText } from "../os/files.ts";
import { runGit, runGitSync } from "../os/git.ts";
import { count, printableLine, someOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { removeFile } from "../os/writes.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import { blobOf, makeCommit, onDisk, type Repository, readEntries, splitLines, toText } from "./repository.ts";
import { foldersOf, lookAt, lstatOf, stampOf } from "./snapshot.ts";
import { listUndoable, recordRestore, type Version, type Work } from "./work.ts";

/** A rollback, saved before it touches a file so that another process can finish it. */
export interface Rollback {
  name: string;
  stash: string;
  stored?: boolean;
  /** The tree once it is done. */
  tree: string;
  files: { path: string; back: Version; stamp: string }[];
}

/** Builds a stash that holds just what will be taken out. Undefined if that is nothing. */
export async function planRollback(repo: Repository, work: Work, name: string): Promise<Rollback | undefined> {
  const files = listUndoable(work).map(([path, back]) => ({ path, back, stamp: stampOf(lookAt(repo, path)) }));
  if (files.length === 0) return undefined;
  const { head, tree } = work.last;
  const entries = files.map(({ path, back }): [string, string] => [path, back.entry]);
  const base = await makeCommit(repo, { message: `baseline of ${name}`, parents: [head], tree, entries });
  const index = await makeCommit(repo, { message: `index of ${name}`, parents: [base.commit] });
  const stash = await makeCommit(repo, { message: name, parents: [base.commit, index.commit], tree });
  return { name, stash: stash.commit, tree: base.tree, files };
}

/** Removes the lock that git left if it was killed while storing this stash. */
export function unlockStash({ commonDir }: Repository, { stash }: Rollback): void {
  const lock = `${commonDir}/refs/stash.lock`;
  if (["", stash].includes(readText(lock)?.trim() ?? "none")) removeFile(lock);
}

/** Safe to repeat after a kill. A file that cannot be put back is noted in `work`, and stops no other. */
export function restoreFiles(repo: Repository, work: Work, { files, tree }: Rollback, copies: string): void {
  const blobs = readEntries(
    repo,
    files.map(({ back }) => back.entry),
  );
  // Deletions come first, since a file may take a folder's place.
  for (const { path, back, stamp } of files.toSorted((a, b) => a.back.entry.length - b.back.entry.length)) {
    const { problem } = orProblem(() => {
      const bytes = back.entry ? bytesOf(repo, path, back, blobs.get(back.entry), copies) : undefined;
      if (!isReplaceable(repo, path, stamp, bytes)) throw new UserError({ cause: "something else is in its place" });
      if (bytes) writeBack(repo, path, back, bytes);
      else remove(repo, path);
      recordRestore(work, path, back);
      if (bytes && back.facts && bytes.length !== back.facts[1])
        work.staying.set(path, "restored as git checks it out");
    });
    if (problem) work.staying.set(path, `not restored: ${problem.cause}`);
  }
  const converted = new Map(work.last.converted);
  for (const { path } of files) converted.delete(path);
  work.last = { ...work.last, tree, converted };
}

/** A file that had no uncommitted change has no copy. Its old size tells which form of the blob it had on disk. */
function bytesOf(repo: Repository, path: string, back: Version, blob: string | undefined, copies: string): Buffer {
  if (back.copy) return fs.readFileSync(`${copies}/${back.copy}`);
  if (blob === undefined) throw new UserError({ cause: "git no longer has its content" });
  const forms = blob.startsWith("version https://git-lfs") ? [] : [blob, blob.replace(/\r?\n/g, "\r\n")];
  const exact = back.entry.startsWith("120") ? blob : forms.find((form) => form.length === back.facts?.[1]);
  const checkOut = ["cat-file", "--filters", `--path=${toText(path)}`, blobOf(back.entry)];
  return Buffer.from(exact ?? runGitSync(repo.top, checkOut), "latin1");
}

/** Whether the path is as the stash has it, or as a rollback that was cut off left it. */
function isReplaceable(repo: Repository, path: string, stamp: string, bytes?: Buffer): boolean {
  const stat = lookAt(repo, path);
  if (bytes && foldersOf(path).some((folder) => lstatOf(repo, folder)?.isDirectory() === false)) return false;
  if (!stat || stat.isDirectory()) return true;
  const isInStash = stamp === stampOf(stat);
  if (isInStash || !bytes) return isInStash;
  const present = stat.isFile() ? fs.readFileSync(onDisk(repo, path)) : fs.readlinkSync(onDisk(repo, path), "buffer");
  return bytes.subarray(0, present.length).equals(present);
}

function remove(repo: Repository, path: string): void {
  if (lookAt(repo, path)?.isDirectory() === false) fs.unlinkSync(onDisk(repo, path));
  for (const folder of foldersOf(path)) {
    if (folder.length < repo.prefix.length || orProblem(() => fs.rmdirSync(onDisk(repo, folder))).problem) return;
  }
}

/** Writes in place, so that a program which has the file open keeps it. */
function writeBack(repo: Repository, path: string, { entry, facts }: Version, bytes: Buffer): void {
  const [file, isLink] = [onDisk(repo, path), entry.startsWith("120")];
  const stat = lookAt(repo, path);
  // Writing through a hard link that the run made would change another file.
  const inPlace = !isLink && stat !== undefined && stat.isFile() && (stat.nlink === 1 || stat.ino === facts?.[2]);
  if (stat?.isDirectory()) removeEmptyFolders(repo, path);
  else if (stat && !inPlace) fs.unlinkSync(file);
  fs.mkdirSync(onDisk(repo, foldersOf(path)[0] ?? ""), { recursive: true });
  if (isLink) return void fs.symlinkSync(bytes, file);
  const plain = (inPlace ? stat.mode : ~process.umask()) & 0o666;
  const mode = facts?.[0] ?? (entry.startsWith("100755") ? plain | ((plain & 0o444) >> 2) : plain);
  if (inPlace && !(stat.mode & 0o200)) fs.chmodSync(file, stat.mode | 0o200);
  fs.writeFileSync(file, bytes, { mode });
  if ((fs.statSync(file).mode & 0o7777) !== mode) fs.chmodSync(file, mode);
}

function removeEmptyFolders(repo: Repository, path: string): void {
  for (const name of fs.readdirSync(onDisk(repo, path), "latin1")) {
    if (!lstatOf(repo, `${path}/${name}`)?.isDirectory()) throw new UserError({ cause: "a folder is in its place" });
    removeEmptyFolders(repo, `${path}/${name}`);
  }
  fs.rmdirSync(onDisk(repo, path));
}

export function fromRoot({ prefix }: Repository, path: string): string {
  return toText(relative(`/${prefix}`, `/${path}`));
}

export function nameFiles(repo: Repository, paths: string[]): string {
  return printableLine(
    someOf(
      paths.map((path) => fromRoot(repo, path)),
      10,
    ),
  );
}

/** All that a rollback has left of the run's work. */
export async function flagWhatStays(repo: Repository, { staying, commits, flags, last }: Work): Promise<Flag[]> {
  const files = [...Map.groupBy(staying.keys(), (path) => staying.get(path))].map(([reason, paths]) => ({
    kind: "not_rolled_back",
    text: `Not rolled back (${reason}): ${nameFiles(repo, paths)}`,
  }));
  if (commits.length === 0 || !last.head) return [...flags, ...files];
  const history = splitLines(await runGit(repo.top, ["rev-list", "--first-parent", "-1000", last.head, "--"]));
  const own = history.filter((commit) => commits.includes(commit));
  if (own.length === 0) return [...flags, ...files];
  const below = history[own.length];
  const ids = (list: string[]): string => list.map((commit) => commit.slice(0, 12)).join(" ");
  const isOnTop = below && history[own.length - 1] === own.at(-1);
  const command = isOnTop ? `git reset --keep ${ids([below])}` : `git revert --no-edit ${ids(own)}`;
  const text = `The failed work includes ${count(own.length, "commit")}, still on the branch. To remove: ${command}`;
  return [...flags, { kind: "commits_stay", text }, ...files];
}
