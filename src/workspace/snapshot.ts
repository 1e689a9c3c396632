// A snapshot is a commit of the project's files at one moment: HEAD's tree, with each file that `git status` lists as
// it is on disk. Whatever it leaves out is never rolled back.

import * as fs from "node:fs";
import { basename, join } from "node:path";
import { KIB, MIB, readHead, readText, writeAtomic } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { orProblem } from "../os/user-error.ts";
import { isInDecreeFolder } from "../project/layout.ts";
import {
  blobOf,
  type Commit,
  hashFiles,
  isWithin,
  lookAt,
  lstatOf,
  makeCommit,
  onDisk,
  parentsOf,
  type Repository,
  type TreeEntry,
  toBytes,
  toText,
} from "./repository.ts";

export interface Snapshot extends Commit {
  head?: string;
  branch: string;
  /** What `git status` listed, and what it would have listed but for a new ignore rule. */
  listed: Map<string, { tracked?: boolean; mode?: string; stagedBlob?: string }>;
  /** The folders that no snapshot looks at: `.decree/` and the board. */
  skipped: string[];
  /** The files that were read from disk, not taken from HEAD. */
  dirty: Set<string>;
  /** What the tree leaves out. A path stays here for the whole run, even if the reason has gone. */
  omitted: Map<string, Omitted>;
  /** The files whose bytes git does not keep as they are. `copy` is the name of a private copy. */
  converted: Map<string, { entry: TreeEntry; copy: string }>;
  /** The stamps of uncommitted files outside the project's folder. */
  outside: Map<string, string>;
}

/** `reason` is absent where it goes without saying: an ignored path, a nested repository, decree's own output. */
type Why = { reason?: string; ignored?: "rule" | "repository" };
/** `start` is the length and checksum of a file's first bytes, by which a copy is known. Its text is never kept. */
type Omitted = Why & { stamp: string; start?: { length: number; sum: number } };
type Status = Pick<Snapshot, "head" | "branch" | "listed"> & { ignored: Map<string, Why["ignored"]> };
/** What a tree does not record of a file, and a restore needs. */
export type FileFacts = [mode: number, size: number, inode: number];
export type Facts = Map<string, FileFacts>;

export interface SnapshotOptions {
  message: string;
  previous?: Snapshot;
  /** The private folder for copies. */
  folder: string;
  /** The inodes of decree's own output. */
  outputs: string[];
  wasCreated(path: string): boolean;
  /** Whether a file has been moved here from a place that no snapshot holds. */
  wasMovedIn(stat: fs.Stats): boolean;
}

const MAX_SIZE: number = 10 * MIB;

export const inodeOf = (stat: fs.Stats): string => `${stat.dev} ${stat.ino}`;
/** Changes whenever the file does. Empty for no file. */
export const stampOf = (stat?: fs.Stats): string => (stat ? `${stat.ino} ${stat.size} ${stat.ctimeMs}` : "");
export const covers = ({ prefix }: Repository, skipped: string[], path: string): boolean =>
  path.startsWith(prefix) && !skipped.some((folder) => isWithin(path, folder));

export async function takeSnapshot(repo: Repository, options: SnapshotOptions): Promise<Snapshot> {
  const [status, filtered] = await Promise.all([readStatus(repo), listFiltered(repo)]);
  const { head, branch, listed } = status;
  const skipped = [...new Set([...(options.previous?.skipped ?? []), ...skippedFolders(repo)])];
  const { files, links, deleted, omitted, outside } = sortPaths(repo, status, skipped, options);

  const paths = files.map(([path]) => path);
  const blobs = await hashFiles(repo, paths, ["-w"]);
  const hashed = files.map(([path, mode], index): [string, TreeEntry] => [path, `${mode} ${blobs[index]}`]);
  const entries = [...deleted, ...hashed];
  const commit = await makeCommit(repo, { message: options.message, parents: [head], entries, links });
  const clean = [...filtered].filter(([path]) => covers(repo, skipped, path) && !listed.has(path));
  const converted = copyConverted(repo, [...clean, ...hashed], filtered, options.folder);
  const dirty = new Set([...files, ...links].map(([path]) => path));
  return { ...commit, head, branch, listed, skipped, dirty, omitted, converted, outside };
}

/** Each of `files` has its mode, each of `links` its target, and each of `deleted` the empty entry. */
type Sorted = Record<"files" | "links" | "deleted", [string, string][]> & Pick<Snapshot, "omitted" | "outside">;

/** Decides, for each path that `git status` gave, whether it goes into the snapshot. */
function sortPaths(repo: Repository, { listed, ignored }: Status, skipped: string[], options: SnapshotOptions): Sorted {
  const { dirty: held = new Set<string>(), omitted: before = [] } = options.previous ?? {};
  const omitted = new Map(before);
  const sorted: Sorted = { files: [], links: [], deleted: [], omitted, outside: new Map() };
  const omit = (path: string, why: Why): unknown => omitted.set(path, describeOmitted(repo, path, why));
  for (const [path, kind] of ignored)
    if (covers(repo, skipped, path)) omit(path, omitted.get(path) ?? { ignored: kind });
  const vanished = [...omitted].filter(([path]) => !ignored.has(path) && !lstatOf(repo, path));
  for (const [path, was] of vanished) omitted.set(path, { ...was, stamp: "" });
  // A file that an earlier snapshot held stays in, even if it is ignored now.
  const isIgnored = (path: string): boolean => [path, ...parentsOf(path)].some((each) => omitted.get(each)?.ignored);
  for (const path of held) if (!listed.has(path) && isIgnored(path)) listed.set(path, {});

  for (const [path, { tracked, mode }] of listed) {
    const stat = lookAt(repo, path);
    const isOutput = stat !== undefined && options.outputs.includes(inodeOf(stat));
    const isOutside = !path.startsWith(repo.prefix) && !isInDecreeFolder(path);
    if (isOutside && !isOutput) sorted.outside.set(path, stampOf(stat));
    if (!covers(repo, skipped, path) || (!tracked && !held.has(path) && isIgnored(path))) continue;
    const earlier = omitted.get(path);
    if (stat?.isSymbolicLink()) sorted.links.push([path, fs.readlinkSync(onDisk(repo, path), "latin1")]);
    else if (!stat?.isFile()) sorted.deleted.push([path, ""]);
    else if (earlier && !earlier.ignored) omit(path, earlier);
    else if (isOutput) omit(path, {});
    else {
      const isNew = !tracked && (!held.has(path) || options.wasCreated(path));
      const isLastCopy = options.wasMovedIn(stat) || (isNew && isCopyOfAny(repo, path, vanished));
      const reason = isLastCopy ? "may be the only copy of a moved file" : whyLeftOut(repo, path, stat, tracked);
      if (reason) omit(path, { reason });
      else sorted.files.push([path, mode?.startsWith("100") ? mode : stat.mode & 0o100 ? "100755" : "100644"]);
    }
  }
  return sorted;
}

async function readStatus({ top }: Repository): Promise<Status> {
  const flags = "-z --branch --no-ahead-behind --no-renames -uall --ignored=matching --ignore-submodules".split(" ");
  const status: Status = { branch: "", listed: new Map(), ignored: new Map() };
  for (const line of (await runGit(top, ["status", "--porcelain=v2", ...flags])).split("\0")) {
    const fields = line.split(" ");
    const from = (index: number): string => fields.slice(index).join(" ");
    const [kind, header, , headMode, , mode, mergedMode, indexBlob] = fields;
    const stagedBlob = header?.startsWith(".") ? undefined : indexBlob;
    if (kind === "#" && header === "branch.oid" && from(2) !== "(initial)") status.head = from(2);
    else if (kind === "#" && header === "branch.head") status.branch = toText(from(2));
    else if (kind === "1") status.listed.set(from(8), { tracked: headMode !== "000000", mode, stagedBlob });
    else if (kind === "u") status.listed.set(from(10), { tracked: true, mode: mergedMode });
    else if (kind === "!") status.ignored.set(from(1).replace(/\/$/, ""), "rule");
    // An untracked path that ends in a slash is a repository of its own.
    else if (kind === "?" && line.endsWith("/")) status.ignored.set(from(1).slice(0, -1), "repository");
    else if (kind === "?" && !status.listed.has(from(1))) status.listed.set(from(1), {});
  }
  return status;
}

/** The tracked files under a clean filter, which can hide edits from `git status`. Git LFS loses nothing. */
async function listFiltered({ top }: Repository): Promise<Map<string, TreeEntry>> {
  const settings = await runGit(top, ["config", "--list", "--name-only"]);
  const filters = [...settings.matchAll(/^filter\.(?!lfs\.)([\w-]+)\./gm)].map(([, name]) => `:(attr:filter=${name})`);
  const listing = filters.length > 0 ? await runGit(top, ["ls-files", "-sz", "--", ...filters]) : "";
  return new Map([...listing.matchAll(/(\d+ \w+) 0\t([^\0]+)/g)].map(([, entry = "", path = ""]) => [path, entry]));
}

function skippedFolders({ top, prefix }: Repository): string[] {
  return [".decree", ...boardFolders(join(top, toText(prefix)))].map((name) => prefix + toBytes(name));
}

/** Where a board may lie, from the project's root. */
export function boardFolders(root: string): string[] {
  const config = orProblem(() => readText(join(root, "backlog.config.yml"))).value ?? "";
  const named = /^\s*backlog_?[dD]irectory\s*:(.*?)(\s#.*)?$/m.exec(config)?.[1] ?? "";
  const board = join(named.replace(/["']/g, "").trim()).replace(/\/$/, "");
  const isBelowRoot = !/^(\/|\.{0,2}(\/|$))/.test(board);
  return ["backlog", ".backlog", ...(isBelowRoot ? [board] : [])];
}

function whyLeftOut(repo: Repository, path: string, stat: fs.Stats, tracked?: boolean): string | undefined {
  if (orProblem(() => fs.accessSync(onDisk(repo, path), fs.constants.R_OK)).problem) return "unreadable";
  if (tracked) return undefined;
  if (stat.size > MAX_SIZE) return "untracked and over 10 MiB";
  // Under a umask such as 077 every file is private, git's objects too, so the mode marks no secret.
  return (stat.mode & 0o044) === 0 && (~process.umask() & 0o044) !== 0 ? "private to the owner" : undefined;
}

const firstBytes = (repo: Repository, path: string): Buffer | undefined =>
  orProblem(() => readHead(join(repo.top, toText(path)), 4 * KIB)).value;

function describeOmitted(repo: Repository, path: string, was: Why & Partial<Omitted>): Omitted {
  const stat = lstatOf(repo, path);
  const stamp = stampOf(stat);
  const bytes = stamp !== was.stamp && stat?.isFile() && stat.size > 0 && firstBytes(repo, path);
  return { ...was, stamp, start: bytes ? { length: bytes.length, sum: Bun.hash.crc32(bytes) } : was.start };
}

/** Whether a file starts with the bytes of one that has vanished, or has its name, as `.env.local` has `.env`'s. */
function isCopyOfAny(repo: Repository, path: string, vanished: [string, Omitted][]): boolean {
  const bytes = vanished.length > 0 && firstBytes(repo, path);
  return vanished.some(([name, { start }]) => {
    if (!bytes || !start) return false;
    return basename(path).includes(basename(name)) || Bun.hash.crc32(bytes.subarray(0, start.length)) === start.sum;
  });
}

/** Copies the files that a filter or a line-end rule changes on their way into git. */
function copyConverted(
  repo: Repository,
  files: [string, TreeEntry][],
  filtered: Map<string, TreeEntry>,
  folder: string,
): Snapshot["converted"] {
  const converted: Snapshot["converted"] = new Map();
  for (const [path, entry] of files) {
    const stat = lstatOf(repo, path);
    if (!stat?.isFile() || stat.size > 10 * MAX_SIZE) continue;
    const bytes = fs.readFileSync(onDisk(repo, path));
    const hasher = new Bun.CryptoHasher(blobOf(entry).length === 40 ? "sha1" : "sha256");
    const copy = hasher.update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
    if (copy === blobOf(entry) && !filtered.has(path)) continue;
    if (!fs.existsSync(`${folder}/${copy}`)) writeAtomic(`${folder}/${copy}`, bytes, { mode: 0o600 });
    converted.set(path, { entry, copy });
  }
  return converted;
}

/** Adds the facts of these files, or else of all that git tracks in the project. */
export async function addFacts(repo: Repository, facts: Facts, paths?: Iterable<string>): Promise<void> {
  paths ??= (await runGit(repo.top, ["ls-files", "-z", "--", `:(literal)${toText(repo.prefix) || "."}`])).split("\0");
  for (const path of paths) {
    const stat = lstatOf(repo, path);
    if (stat?.isFile()) facts.set(path, [stat.mode & 0o7777, stat.size, stat.ino]);
  }
}
