// A rollback takes the run's changes out of the tree. It stashes them first, and then touches only files that are still
// as the stash has them. Its plan is saved beforehand and each step can be repeated, so a kill loses nothing.

import * as fs from "node:fs";
import { writeInPlace } from "../os/files.ts";
import { runGitSync } from "../os/git.ts";
import { openForWriting } from "../os/open-files.ts";
import { count } from "../os/text.ts";
import { orProblem, type Problem, UserError } from "../os/user-error.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import { type ChangeLog, forget, isSame, leave, type Version } from "./change-log.ts";
import {
  blobOf,
  lookAt,
  lstatOf,
  makeCommit,
  nameFiles,
  onDisk,
  parentsOf,
  type Repository,
  readEntries,
  removeOwnLock,
  splitLines,
  toText,
} from "./repository.ts";
import { stampOf } from "./snapshot.ts";
import { walk } from "./walk.ts";

export interface Rollback {
  name: string;
  stash: string;
  /** The tree once it is done. */
  tree: string;
  files: Map<string, { back: Version; stamp?: string }>;
}

/** Builds a stash of just what will be taken out, if anything. `stamps` must be older than the log's last snapshot. */
export async function planRollback(
  repo: Repository,
  log: ChangeLog,
  name: string,
  stamps: Map<string, string>,
): Promise<Rollback | undefined> {
  // Old bytes under a live database or log would lose that program's writes, or corrupt the file.
  const open = openForWriting(repo.top);
  const files: Rollback["files"] = new Map();
  for (const [path, { to, back }] of log.files) {
    if (!back || isSame(back, to)) continue;
    if (open.has(toText(path))) leave(log, path, "another program has it open for writing");
    else files.set(path, { back, stamp: stamps.get(path) });
  }
  if (files.size === 0) return undefined;
  const { head, tree } = log.last;
  const entries = [...files].map(([path, { back }]): [string, string] => [path, back.entry]);
  const base = await makeCommit(repo, { message: `baseline of ${name}`, parents: [head], tree, entries });
  const index = await makeCommit(repo, { message: `index of ${name}`, parents: [base.commit] });
  const stash = await makeCommit(repo, { message: name, parents: [base.commit, index.commit], tree });
  return { name, stash: stash.commit, tree: base.tree, files };
}

/** Puts the stash on the list, unless it is on top already. After a kill, git may have left its lock on this stash. */
export function storeStash(repo: Repository, { name, stash }: Rollback, afterKill: boolean): Problem | undefined {
  if (afterKill) removeOwnLock(`${repo.commonDir}/refs/stash.lock`, stash);
  return orProblem(() => runGitSync(repo.top, ["stash", "store", "-m", name, stash])).problem;
}

/** A file that cannot be put back is noted in the log, and stops no other. */
export function putFilesBack(repo: Repository, log: ChangeLog, { files, tree }: Rollback, copies: string): void {
  const entries = [...files.values()].map(({ back }) => back.entry);
  const blobs = readEntries(repo, entries);
  // Deletions come first, since a file may take a folder's place.
  for (const [path, { back, stamp }] of [...files].sort(([, a], [, b]) => a.back.entry.length - b.back.entry.length)) {
    const { problem } = orProblem(() => {
      const bytes = back.entry ? bytesOf(repo, path, back, blobs.get(back.entry), copies) : undefined;
      if (!isReplaceable(repo, path, stamp, bytes)) throw new UserError({ cause: "something else is in its place" });
      if (bytes) writeBack(repo, path, back, bytes);
      else remove(repo, path);
      const from = log.files.get(path)?.from ?? back;
      if (isSame(from, back)) forget(log, path);
      else log.files.set(path, { from, to: back });
      if (bytes && back.facts && bytes.length !== back.facts[1]) log.staying.set(path, "restored as git checks it out");
    });
    if (problem) log.staying.set(path, `not restored: ${problem.cause}`);
    log.last.converted.delete(path);
  }
  log.last.tree = tree;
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
function isReplaceable(repo: Repository, path: string, stamp?: string, bytes?: Buffer): boolean {
  const stat = lookAt(repo, path);
  if (bytes && parentsOf(path).some((folder) => lstatOf(repo, folder)?.isDirectory() === false)) return false;
  if (!stat || stat.isDirectory()) return true;
  const isInStash = stamp === stampOf(stat);
  if (isInStash || !bytes) return isInStash;
  const present = stat.isFile() ? fs.readFileSync(onDisk(repo, path)) : fs.readlinkSync(onDisk(repo, path), "buffer");
  return bytes.subarray(0, present.length).equals(present);
}

function remove(repo: Repository, path: string): void {
  if (lookAt(repo, path)?.isDirectory() === false) fs.unlinkSync(onDisk(repo, path));
  for (const folder of parentsOf(path)) {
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
  fs.mkdirSync(onDisk(repo, parentsOf(path)[0] ?? ""), { recursive: true });
  if (isLink) return void fs.symlinkSync(bytes, file);
  const plain = (inPlace ? stat.mode : ~process.umask()) & 0o666;
  const mode = facts?.[0] ?? (entry.startsWith("100755") ? plain | ((plain & 0o444) >> 2) : plain);
  if (inPlace && !(stat.mode & 0o200)) fs.chmodSync(file, stat.mode | 0o200);
  writeInPlace(file, bytes, mode);
  if ((fs.statSync(file).mode & 0o7777) !== mode) fs.chmodSync(file, mode);
}

function removeEmptyFolders(repo: Repository, path: string): void {
  const inside = [...walk(repo.top, path)];
  if (inside.some(([, stat]) => !stat.isDirectory())) throw new UserError({ cause: "a folder is in its place" });
  for (const [folder] of inside.reverse()) fs.rmdirSync(onDisk(repo, folder));
}

/** All that a rollback has left of the run's work. */
export function flagWhatStays(repo: Repository, log: ChangeLog): Flag[] {
  const flag = (reason: string | undefined, paths: string[]): Flag[] =>
    paths.length > 0
      ? [{ kind: "not_rolled_back", text: `Not rolled back (${reason}): ${nameFiles(repo, paths)}` }]
      : [];
  const files = [...Map.groupBy(log.staying.keys(), (path) => log.staying.get(path))].flatMap((each) => flag(...each));
  const staged = [...log.staged.keys()].filter(
    (path) => log.staged.get(path) === log.last.listed.get(path)?.stagedBlob,
  );
  return [...log.flags, ...flagCommits(repo, log), ...files, ...flag("staged; use `git restore --staged`", staged)];
}

function flagCommits({ top }: Repository, { commits, last }: ChangeLog): Flag[] {
  if (commits.length === 0 || !last.head) return [];
  const history = splitLines(runGitSync(top, ["rev-list", "--first-parent", "-1000", last.head, "--"]));
  const own = history.filter((commit) => commits.includes(commit));
  const below = history[own.length];
  const ids = (list: string[]): string => list.map((commit) => commit.slice(0, 12)).join(" ");
  const isOnTop = below && history[own.length - 1] === own.at(-1);
  // `reset --keep` refuses a file that a rollback has rewritten, until the index has the file's new times.
  const reset = "git update-index -q --refresh; git reset --keep";
  const command = isOnTop ? `${reset} ${ids([below])}` : `git revert --no-edit ${ids(own)}`;
  const text = `The failed work includes ${count(own.length, "commit")}, still on the branch. To remove: ${command}`;
  return own.length > 0 ? [{ kind: "commits_stay", text }] : [];
}
