import { accessSync, constants, existsSync, lstatSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { MIB, readText } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { orProblem } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import type { Commit, Repository, TreeEntry } from "./repository.ts";
import { blobOf, makeCommit, onDisk, quoted, splitLines, toBytes, toText } from "./repository.ts";

/** The project's files at one moment: HEAD's tree, with each file that `git status` lists as it is on disk. */
export interface Snapshot extends Commit {
  head?: string;
  branch: string;
  /** The folders that no snapshot looks at: `.decree/` and the board. */
  skipped: string[];
  /** The files that were read from disk, not taken from HEAD. */
  dirty: string[];
  /** What the tree leaves out. A path stays here for the whole run, even if the reason has gone. */
  omitted: Map<string, Omitted>;
  /** The files whose bytes git does not keep as they are. `copy` is the name of a private copy. */
  converted: Map<string, { entry: TreeEntry; copy: string }>;
  /** The stamps of uncommitted files outside the project's folder. */
  outside: Map<string, string>;
}

interface Omitted {
  /** Absent where it goes without saying: an ignored path, a nested repository, decree's own output. */
  reason?: string;
  ignored?: boolean;
  identity: string;
  size: number;
  stamp: string;
}

export interface SnapshotOptions {
  message: string;
  previous?: Snapshot;
  /** The private folder for copies. */
  folder: string;
  /** The inodes of decree's own output. */
  outputs: string[];
  wasCreated(path: string): boolean;
}

const MAX_SIZE: number = 10 * MIB;

export const inodeOf = (stat: Stats): string => `${stat.dev} ${stat.ino}`;
/** Survives a rename. The time is there because the inode of a deleted file is soon used again. */
const identityOf = (stat?: Stats): string => (stat ? `${inodeOf(stat)} ${stat.birthtimeMs || stat.mtimeMs}` : "");
export const stampOf = (stat?: Stats): string => (stat ? `${stat.ino} ${stat.size} ${stat.ctimeMs}` : "");
export const foldersOf = (path: string): string[] =>
  path.includes("/") ? [dirname(path), ...foldersOf(dirname(path))] : [];

export function lstatOf(repo: Repository, path: string): Stats | undefined {
  return orProblem(() => lstatSync(onDisk(repo, path), { throwIfNoEntry: false })).value;
}

/** What is at a path, as git sees it: nothing lies beyond a link. */
export function lookAt(repo: Repository, path: string): Stats | undefined {
  return foldersOf(path).every((folder) => lstatOf(repo, folder)?.isDirectory()) ? lstatOf(repo, path) : undefined;
}

export function covers(repo: Repository, { skipped }: Pick<Snapshot, "skipped">, path: string): boolean {
  return path.startsWith(repo.prefix) && !skipped.some((folder) => `${path}/`.startsWith(`${folder}/`));
}

export async function takeSnapshot(repo: Repository, options: SnapshotOptions): Promise<Snapshot> {
  const { previous, outputs, message } = options;
  const [{ head, branch, listed, ignored }, filtered] = await Promise.all([readStatus(repo), listFiltered(repo)]);
  const skipped = [...new Set([...(previous?.skipped ?? []), ...skippedFolders(repo)])];
  const isCovered = (path: string): boolean => covers(repo, { skipped }, path);
  const omitted = new Map(previous?.omitted);
  const omit = (path: string, why: Partial<Omitted>, stat = lstatOf(repo, path)): unknown =>
    omitted.set(path, {
      ...why,
      identity: identityOf(stat),
      size: stat?.isFile() ? stat.size : 0,
      stamp: stampOf(stat),
    });
  for (const path of ignored) if (isCovered(path)) omit(path, omitted.get(path) ?? { ignored: true });
  const vanished = [...omitted].filter(([path]) => !ignored.has(path) && !lstatOf(repo, path));
  for (const [path, was] of vanished) omitted.set(path, { ...was, stamp: "" });

  // A file that an earlier snapshot held stays in, even if it is ignored now.
  const held = new Set(previous?.dirty);
  for (const path of held) {
    if (!listed.has(path) && [path, ...foldersOf(path)].some((each) => ignored.has(each))) listed.set(path, {});
  }

  const outside = new Map<string, string>();
  const files: [path: string, mode: string][] = [];
  const links: [string, string][] = [];
  const entries: [string, TreeEntry][] = [];
  for (const [path, { tracked, mode }] of listed) {
    const stat = lookAt(repo, path);
    const isOutput = stat !== undefined && outputs.includes(inodeOf(stat));
    if (!path.startsWith(repo.prefix) && !isOutput && !/(^|\/)\.decree\//.test(path)) outside.set(path, stampOf(stat));
    if (!isCovered(path)) continue;
    if (!tracked && !held.has(path) && [path, ...foldersOf(path)].some((each) => omitted.get(each)?.ignored)) continue;
    const earlier = omitted.get(path);
    if (stat?.isSymbolicLink()) links.push([path, readlinkSync(onDisk(repo, path), "latin1")]);
    else if (!stat?.isFile()) entries.push([path, ""]);
    else if (earlier && !earlier.ignored) omit(path, earlier, stat);
    else if (isOutput) omit(path, {}, stat);
    else {
      const isNew = !tracked && (!held.has(path) || options.wasCreated(path));
      const source = vanished.find(([name, was]) => mayBeMoved(repo, name, was, path, isNew))?.[0];
      const reason = source ? `may be the only copy of ${toText(source)}` : whyLeftOut(repo, path, stat, tracked);
      if (reason) omit(path, { reason }, stat);
      else files.push([path, mode?.startsWith("100") ? mode : stat.mode & 0o100 ? "100755" : "100644"]);
    }
  }

  const names = files.map(([path]) => `${quoted(path)}\n`).join("");
  const blobs = names ? splitLines(await runGit(repo.top, ["hash-object", "-w", "--stdin-paths"], names)) : [];
  const hashed = files.map(([path, mode], index): [string, TreeEntry] => [path, `${mode} ${blobs[index]}`]);
  const commit = await makeCommit(repo, { message, parents: [head], entries: [...entries, ...hashed], links });
  const clean = [...filtered].filter(([path]) => isCovered(path) && !listed.has(path));
  const converted = copyConverted(repo, [...clean, ...hashed], filtered, options.folder);
  const dirty = [...files, ...links].map(([path]) => path);
  return { ...commit, head, branch, skipped, dirty, omitted, converted, outside };
}

async function readStatus({ top }: Repository) {
  const flags =
    "--porcelain=v2 -z --branch --no-ahead-behind --no-renames -uall --ignored=matching --ignore-submodules";
  const listed = new Map<string, { tracked?: boolean; mode?: string }>();
  const ignored = new Set<string>();
  const headers = new Map<string | undefined, string | undefined>();
  for (const line of (await runGit(top, ["status", ...flags.split(" ")])).split("\0")) {
    const fields = line.split(" ");
    const from = (index: number): string => fields.slice(index).join(" ");
    if (line[0] === "#") headers.set(fields[1], fields[2]);
    else if (line[0] === "1") listed.set(from(8), { tracked: fields[3] !== "000000", mode: fields[5] });
    else if (line[0] === "u") listed.set(from(10), { tracked: true, mode: fields[6] });
    // An untracked path that ends in a slash is a repository of its own.
    else if (line[0] === "!" || line.endsWith("/")) ignored.add(from(1).replace(/\/$/, ""));
    else if (line && !listed.has(from(1))) listed.set(from(1), {});
  }
  const head = headers.get("branch.oid")?.replace("(initial)", "") || undefined;
  return { head, branch: toText(headers.get("branch.head") ?? ""), listed, ignored };
}

/** The tracked files under a clean filter, which can hide edits from `git status`. Git LFS loses nothing. */
async function listFiltered({ top }: Repository): Promise<Map<string, TreeEntry>> {
  const settings = await runGit(top, ["config", "--list", "--name-only"]);
  const filters = [...settings.matchAll(/^filter\.(?!lfs\.)([\w-]+)\./gm)].map(([, name]) => `:(attr:filter=${name})`);
  const listing = filters.length > 0 ? await runGit(top, ["ls-files", "-sz", "--", ...filters]) : "";
  return new Map([...listing.matchAll(/(\d+ \w+) 0\t([^\0]+)/g)].map(([, entry = "", path = ""]) => [path, entry]));
}

function skippedFolders({ top, prefix }: Repository): string[] {
  const config = orProblem(() => readText(join(top, toText(prefix), "backlog.config.yml"))).value ?? "";
  const named = /^\s*backlog_?[dD]irectory\s*:(.*?)(\s#.*)?$/m.exec(config)?.[1] ?? "";
  const board = join(named.replace(/["']/g, "").trim()).replace(/\/$/, "");
  const isBelowRoot = !/^(\/|\.{0,2}(\/|$))/.test(board);
  return [".decree", "backlog", ".backlog", ...(isBelowRoot ? [toBytes(board)] : [])].map((name) => prefix + name);
}

function whyLeftOut(repo: Repository, path: string, stat: Stats, tracked?: boolean): string | undefined {
  if (orProblem(() => accessSync(onDisk(repo, path), constants.R_OK)).problem) return "unreadable";
  if (tracked) return undefined;
  if (stat.size > MAX_SIZE) return "untracked and over 10 MiB";
  // Under a umask such as 077 every file is private, git's objects too, so the mode marks no secret.
  return (stat.mode & 0o044) === 0 && (~process.umask() & 0o044) !== 0 ? "private to the owner" : undefined;
}

/** Whether the file at `path` may be what an omitted file or folder, which has vanished, was moved or copied to. */
function mayBeMoved(repo: Repository, name: string, was: Omitted, path: string, isNew: boolean): boolean {
  if ([path, ...foldersOf(path)].some((each) => identityOf(lstatOf(repo, each)) === was.identity)) return true;
  const stat = isNew && was.size > 0 && lstatOf(repo, path);
  if (!stat) return false;
  const hasGrown = stat.size > was.size && was.identity.startsWith(`${inodeOf(stat)} `);
  return hasGrown || stat.size === was.size || basename(path).includes(basename(name));
}

/** Copies the files that a filter or a line-end rule changes on their way into git. */
function copyConverted(repo: Repository, files: [string, TreeEntry][], filtered: Map<string, TreeEntry>, to: string) {
  const converted: Snapshot["converted"] = new Map();
  for (const [path, entry] of files) {
    const stat = lstatOf(repo, path);
    if (!stat?.isFile() || stat.size > 10 * MAX_SIZE) continue;
    const bytes = readFileSync(onDisk(repo, path));
    const hasher = new Bun.CryptoHasher(blobOf(entry).length === 40 ? "sha1" : "sha256");
    const copy = hasher.update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
    if (copy === blobOf(entry) && !filtered.has(path)) continue;
    if (!existsSync(`${to}/${copy}`)) writeAtomic(`${to}/${copy}`, bytes, { mode: 0o600 });
    converted.set(path, { entry, copy });
  }
  return converted;
}

/** What a tree does not record of a file, and a restore needs. */
export type FileFacts = [mode: number, size: number, inode: number];

export async function readFileFacts(repo: Repository, paths?: string[]): Promise<[string, FileFacts][]> {
  const all =
    paths ?? (await runGit(repo.top, ["ls-files", "-z", "--", `:(literal)${toText(repo.prefix) || "."}`])).split("\0");
  const facts: [string, FileFacts][] = [];
  for (const path of all) {
    const stat = lstatOf(repo, path);
    if (stat?.isFile()) facts.push([path, [stat.mode & 0o7777, stat.size, stat.ino]]);
  }
  return facts;
}
