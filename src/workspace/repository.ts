// The git plumbing under snapshots. Paths start at the repository's top and, like git's output, hold one character for
// each byte, so that any file name survives. `toBytes` and `toText` convert.

import { lstatSync, realpathSync, type Stats } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { readText, removeFile } from "../os/files.ts";
import { commonGitDir, findGitFolder, runGit, runGitSync } from "../os/git.ts";
import { printableLine, slugOf, someOf } from "../os/text.ts";
import { orProblem, UserError } from "../os/user-error.ts";

export interface Repository {
  top: string;
  gitDir: string;
  commonDir: string;
  /** The project's folder with a final slash, or empty at the top. */
  prefix: string;
  /** Keeps a project's refs apart from those of others that have the same run ids. Empty for the main one. */
  scope: string;
}

/** A file in a tree, as `<mode> <blob>`. Empty for no file. */
export type TreeEntry = string;
export type Difference = { path: string; before: TreeEntry; after: TreeEntry };
export type Commit = { commit: string; tree: string };

/** Never committed, even where no `.gitignore` says so. */
export const DEPENDENCY_FOLDERS: string[] = [
  "node_modules",
  ".venv",
  "__pycache__",
  ".pytest_cache",
  ".mypy_cache",
  ".tox",
];
export const IN_DEPENDENCIES: RegExp = new RegExp(`(^|/)(${DEPENDENCY_FOLDERS.join("|").replaceAll(".", "\\.")})/`);

export const toBytes = (text: string): string => Buffer.from(text).toString("latin1");
export const toText = (bytes: string): string => Buffer.from(bytes, "latin1").toString();
export const blobOf = (entry: TreeEntry): string => entry.slice(7);
export const splitLines = (text: string): string[] => text.split("\n").filter(Boolean);
export const quoted = (path: string): string =>
  `"${path.replace(/[^ -~]|["\\]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;
export const fromRoot = ({ prefix }: Repository, path: string): string => toText(relative(`/${prefix}`, `/${path}`));
export const pathsOf = (files: { path: string }[]): string[] => files.map(({ path }) => path);
/** Whether a path is this folder, or lies below it. */
export const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(`${folder}/`);

/** The folders above a path, nearest first. */
export const parentsOf = (path: string): string[] =>
  path.includes("/") ? [dirname(path), ...parentsOf(dirname(path))] : [];

export function findRepository(root: string): Repository {
  const real = realpathSync(root);
  const { top, gitDir } = findGitFolder(real) ?? {};
  if (!top || !gitDir) throw new UserError({ cause: "this is not a git repository" });
  const commonDir = commonGitDir(gitDir);
  const prefix = real === top ? "" : `${relative(top, real)}/`;
  const place = `${commonDir === gitDir ? "" : `${basename(gitDir)}:`}${prefix}`;
  const scope = place && `${slugOf(place, 40)}-${Bun.hash.crc32(place).toString(16)}/`;
  return { top, gitDir, commonDir, prefix: toBytes(prefix), scope };
}

export function nameFiles(repo: Repository, paths: string[]): string {
  const names = paths.map((path) => fromRoot(repo, path));
  return printableLine(someOf(names, 10));
}

export function onDisk({ top }: Repository, path: string): string | Buffer {
  return /[^ -~]/.test(path) ? Buffer.from(`${toBytes(top)}/${path}`, "latin1") : `${top}/${path}`;
}

export function lstatOf(repo: Repository, path: string): Stats | undefined {
  return orProblem(() => lstatSync(onDisk(repo, path), { throwIfNoEntry: false })).value;
}

/** What is at a path, as git sees it: nothing lies beyond a link. */
export function lookAt(repo: Repository, path: string): Stats | undefined {
  return parentsOf(path).every((folder) => lstatOf(repo, folder)?.isDirectory()) ? lstatOf(repo, path) : undefined;
}

/** The commit that a branch names, or that is checked out. Throws if there is none. */
export async function tipOf({ top, gitDir, commonDir }: Repository, branch = "HEAD"): Promise<string> {
  const head = branch === "HEAD" ? readText(`${gitDir}/HEAD`)?.trim() : `ref: refs/heads/${branch}`;
  // Reading is far cheaper than asking git, which is left the refs that are not in a file of their own.
  const stored = head?.startsWith("ref: ")
    ? orProblem(() => readText(`${commonDir}/${head.slice(5)}`)).value?.trim()
    : head;
  if (stored && /^[0-9a-f]{40,}$/.test(stored)) return stored;
  return (await runGit(top, ["rev-parse", "--verify", branch === "HEAD" ? branch : `refs/heads/${branch}`])).trim();
}

/** The folder of a run's refs, without what git forbids in a ref's name. */
export function refFolder(id: string): string {
  const name = id.replace(/[^!-~\u0080-\uffff]|[~^:?*[\\{]/g, "_").replaceAll("..", "__");
  return `refs/decree/${name.replace(/^\.|\.(?=lock$)/g, "_")}/`;
}

/** Gives a commit a ref. If another tree has that name, or a killed git left its lock, the name gets a number. */
export async function keepRef(
  { top, scope }: Repository,
  id: string,
  label: string,
  kept: { commit: string; tree?: string },
): Promise<void> {
  for (let number = 1; ; number++) {
    const ref = `${refFolder(id)}${scope}${label}${number > 1 ? `.${number}` : ""}`;
    try {
      return void (await runGit(top, ["update-ref", ref, kept.commit, ""]));
    } catch (error) {
      if (!/already exists|File exists/.test(`${error}`)) throw error;
      const [commit, tree] = (await runGit(top, ["for-each-ref", "--format=%(objectname) %(tree)", ref])).split(/\s/);
      if (commit === kept.commit || (tree && tree === kept.tree)) return;
    }
  }
}

interface NewCommit {
  message: string;
  /** Each as `Name <address>`. */
  people?: { author: string; committer: string };
  parents?: (string | undefined)[];
  /** The tree to start from, if not the first parent's. */
  tree?: string;
  entries?: [path: string, entry: TreeEntry][];
  links?: [path: string, target: string][];
  files?: [path: string, content: string][];
}

/** Makes a commit on no branch. fast-import needs no index, so its cost does not grow with the repository. */
export async function makeCommit({ top }: Repository, draft: NewCommit): Promise<Commit> {
  const { message, people, parents = [], tree, entries = [], links = [], files = [] } = draft;
  const data = (bytes: string): string => `data ${bytes.length}\n${bytes}`;
  const script = [
    "commit refs/decree/new\nmark :1",
    ...Object.entries(people ?? { committer: "decree <snapshots@localhost>" }).map(
      ([role, who]) => `${role} ${toBytes(who)} now`,
    ),
    data(toBytes(message)),
    ...parents.filter(Boolean).map((parent, index) => `${index === 0 ? "from" : "merge"} ${parent}`),
    ...(tree ? [`M 040000 ${tree} ""`] : []),
    // Deletions come first, since a file may take a folder's place.
    ...entries.flatMap(([path, entry]) => (entry ? [] : `D ${quoted(path)}`)),
    ...entries.flatMap(([path, entry]) => (entry ? `M ${entry} ${quoted(path)}` : [])),
    ...links.map(([path, target]) => `M 120000 inline ${quoted(path)}\n${data(target)}`),
    ...files.map(([path, content]) => `M 100644 inline ${quoted(path)}\n${data(content)}`),
    '\nget-mark :1\nls :1 ""\nreset refs/decree/new\n\ndone\n',
  ];
  // Its pack is unpacked at once into loose objects, which git does not sync either.
  const args = ["-c", "core.fsync=none", "fast-import", "--quiet", "--done", "--date-format=now"];
  const answer = await runGit(top, args, script.join("\n"));
  const [commit = "", , , root = ""] = answer.split(/\s/);
  return { commit, tree: root };
}

/** The files that `git diff-tree` lists for these arguments. */
export function diffTree({ top }: Repository, args: string[], input?: string): Difference[] {
  return parseDifferences(runGitSync(top, ["diff-tree", "-r", "-z", "--ignore-submodules", ...args], input));
}

/** The arguments with which git's diff commands give what `parseDifferences` reads. */
export const RAW_DIFF: string[] = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];

export function parseDifferences(listing: string): Difference[] {
  const entry = (mode?: string, blob?: string): TreeEntry => (mode === "000000" ? "" : `${mode} ${blob}`);
  const rows = [...listing.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0/g)];
  return rows.map(([, m1, m2, b1, b2, path = ""]) => ({ path, before: entry(m1, b1), after: entry(m2, b2) }));
}

/** The files in which two trees or commits differ. Undefined stands for the empty tree. */
export function compareTrees(repo: Repository, from?: string, to?: string): Difference[] {
  const empty = (): string => runGitSync(repo.top, ["mktree"]).trim();
  return from === to ? [] : diffTree(repo, [from ?? empty(), to ?? empty()]);
}

/** The content of each entry that git still has, read with one process. */
export function readEntries({ top }: Repository, entries: TreeEntry[]): Map<TreeEntry, string> {
  const wanted = [...new Set(entries)].filter(Boolean);
  const batch = runGitSync(top, ["cat-file", "--batch=%(objectsize)"], wanted.map((e) => `${blobOf(e)}\n`).join(""));
  const contents = new Map<TreeEntry, string>();
  let at = 0;
  for (const entry of wanted) {
    const start = batch.indexOf("\n", at) + 1;
    const size = Number(batch.slice(at, start));
    if (!Number.isNaN(size)) contents.set(entry, batch.slice(start, start + size));
    at = Number.isNaN(size) ? start : start + size + 1;
  }
  return contents;
}

/**
 * Puts the checkout's files into git as they are now. One that has been deleted gets an empty entry; a link is left
 * out.
 */
export async function storeFiles(repo: Repository, paths: string[]): Promise<Map<string, TreeEntry>> {
  const files = paths.filter((path) => lstatOf(repo, path)?.isFile());
  const blobs = await hashFiles(repo, files, ["-w"]);
  const modeOf = (path: string): string => ((lstatOf(repo, path)?.mode ?? 0) & 0o100 ? "100755" : "100644");
  return new Map([
    ...paths.filter((path) => !lstatOf(repo, path)).map((path): [string, TreeEntry] => [path, ""]),
    ...files.map((path, at): [string, TreeEntry] => [path, `${modeOf(path)} ${blobs[at]}`]),
  ]);
}

/** The blob id of each of the checkout's files, in order. With `-w` git also stores them. */
export async function hashFiles({ top }: Repository, paths: string[], flags: string[]): Promise<string[]> {
  const list = paths.map((path) => `${quoted(path)}\n`).join("");
  return list ? splitLines(await runGit(top, ["hash-object", ...flags, "--stdin-paths"], list)) : [];
}

/** The checkout's paths under these that differ from HEAD, installed packages aside, each with whether it is new. */
export async function listUncommitted({ top }: Repository, pathspecs: string[]): Promise<Map<string, boolean>> {
  const status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules"];
  const rows = (await runGit(top, [...status, "--", ...pathspecs])).split("\0").filter(Boolean);
  const isInstalled = (row: string): boolean => row.startsWith("??") && IN_DEPENDENCIES.test(row.slice(3));
  return new Map(rows.filter((row) => !isInstalled(row)).map((row) => [row.slice(3), /^[?A]/.test(row)]));
}

/** Those of these paths that git ignores. */
export async function findIgnored({ top }: Repository, paths: string[]): Promise<string[]> {
  const list = paths.map((path) => `${path}\0`).join("");
  // It exits 1 if none is ignored.
  const answer = list && (await runGit(top, ["check-ignore", "-z", "--stdin"], list).catch(() => ""));
  return answer.split("\0").filter(Boolean);
}

/** Removes the lock of a ref if a git of ours, killed while it moved that ref to `commit`, has left it. */
export function removeOwnLock(lock: string, commit: string): void {
  if (["", commit].includes(readText(lock)?.trim() ?? "none")) removeFile(lock);
}
