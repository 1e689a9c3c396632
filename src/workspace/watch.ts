// What git's snapshots do not cover in the checkout is read before and after each editing AI call: decree's own files,
// the board, and in a folder without git everything. The lists are files, so that they outlast a kill.
import { deserialize, serialize } from "bun:jsc";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { ifExists, listNames, MIB, namesIfReadable, removeFile, writeAtomic } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { inodeOf } from "./snapshot.ts";

/** `id` differs whenever the content does. A link's bytes are its target, and a very large file has none. */
export type FileVersion = { id: string; mode: number; bytes?: Uint8Array };
/** An absent side means no file. */
export type WatchedChange = { path: string; before?: FileVersion; after?: FileVersion };
type Listing = Map<string, FileVersion>;
/** `outputs` has the inodes of the runner's own output, such as nohup.out. */
type Watch = { roots: string[]; outputs: string[]; files: Listing };

/** decree's runs and queues, which change all the time. */
export const RUNS_AND_QUEUES: RegExp = /^\.decree\/(runs|inbox|outbox|state)(\/|$)/;
const NEVER_READ = /(^|\/)(\.git|node_modules|target|\.venv|__pycache__|\.pytest_cache|\.DS_Store)$/;
const [LARGEST_KEPT, MOST_KEPT] = [4 * MIB, 256 * MIB];

export const privateFolder = (project: Project, id: string): string => `${project.state}/snapshots/${id}`;

/** `roots` are paths from the project's root, or `.` for all of it. */
export function startWatch(project: Project, id: string, roots: string[], outputs: string[]): void {
  const folder = privateFolder(project, id);
  fs.mkdirSync(`${folder}/watch`, { recursive: true, mode: 0o700 });
  save(`${folder}/watch/${process.pid}`, { roots, outputs, files: listFiles(project, roots, outputs) });
}

/**
 * Ends this process's watch, or with `all` those that killed calls have left. `settle` gets what has changed, and returns
 * the changes that count as the run's work.
 */
export function endWatch(
  project: Project,
  id: string,
  all: boolean,
  settle: (changes: WatchedChange[]) => WatchedChange[],
): void {
  const folder = `${privateFolder(project, id)}/watch`;
  for (const name of listNames(folder).filter((each) => (all ? /^\d+$/.test(each) : each === `${process.pid}`))) {
    const { roots = [], outputs = [], files = new Map() } = load<Watch>(`${folder}/${name}`) ?? {};
    const now = listFiles(project, roots, outputs);
    const changes = [...new Set([...files.keys(), ...now.keys()])]
      .map((path) => ({ path, before: files.get(path), after: now.get(path) }))
      .filter(differs);
    const kept = changes.length > 0 ? settle(changes) : [];
    const work = new Map(watchedWork(project, id).map((change) => [change.path, change]));
    for (const change of kept) work.set(change.path, { ...change, before: (work.get(change.path) ?? change).before });
    if (kept.length > 0) save(`${folder}/work`, [...work.values()].filter(differs));
    removeFile(`${folder}/${name}`);
  }
}

/** What the run's calls have changed so far among the watched files. */
export function watchedWork(project: Project, id: string): WatchedChange[] {
  return load<WatchedChange[]>(`${privateFolder(project, id)}/watch/work`) ?? [];
}

/** Makes the file as it was in this version, or removes it for none. Returns false if its bytes were not kept. */
export function putBack(path: string, version?: FileVersion): boolean {
  if (version && !version.bytes) return false;
  const isLink = ((version?.mode ?? 0) & fs.constants.S_IFMT) === fs.constants.S_IFLNK;
  if (!version || isLink || !ifExists(() => fs.lstatSync(path))?.isFile())
    fs.rmSync(path, { recursive: true, force: true });
  if (!version?.bytes) return true;
  fs.mkdirSync(dirname(path), { recursive: true });
  if (isLink) fs.symlinkSync(Buffer.from(version.bytes), path);
  else writeAtomic(path, version.bytes, { mode: version.mode & 0o7777 });
  return true;
}

export function readVersion(
  path: string,
  stat?: fs.Stats,
  largest = Number.POSITIVE_INFINITY,
): FileVersion | undefined {
  stat ??= orProblem(() => fs.lstatSync(path)).value;
  if (!stat?.isFile() && !stat?.isSymbolicLink()) return undefined;
  const read = (): Buffer => (stat.isFile() ? fs.readFileSync(path) : fs.readlinkSync(path, "buffer"));
  const bytes = stat.size <= largest ? orProblem(read).value : undefined;
  const content = bytes ? Bun.hash(bytes).toString(36) : `${stat.size} ${stat.mtimeMs}`;
  return { id: `${stat.mode & 0o170100} ${content}`, mode: stat.mode, bytes: bytes && new Uint8Array(bytes) };
}

const differs = ({ before, after }: WatchedChange): boolean => before?.id !== after?.id;

function listFiles({ root }: Project, roots: string[], outputs: string[]): Listing {
  const files: Listing = new Map();
  let size = 0;
  const visit = (path: string): void => {
    if (NEVER_READ.test(path) || RUNS_AND_QUEUES.test(path) || files.has(path)) return;
    // A root may be a link to a folder.
    const stat = orProblem(() => (roots.includes(path) ? fs.statSync : fs.lstatSync)(`${root}/${path}`)).value;
    if (!stat || outputs.includes(inodeOf(stat))) return;
    for (const name of stat.isDirectory() ? namesIfReadable(`${root}/${path}`) : [])
      visit(path === "." ? name : `${path}/${name}`);
    const version = readVersion(`${root}/${path}`, stat, LARGEST_KEPT);
    size += version?.bytes?.length ?? 0;
    if (version) files.set(path, size > MOST_KEPT ? { ...version, bytes: undefined } : version);
  };
  for (const path of roots) visit(path);
  return files;
}

function save(path: string, value: Watch | WatchedChange[]): void {
  writeAtomic(path, new Uint8Array(serialize(value)), { mode: 0o600 });
}

function load<T>(path: string): T | undefined {
  const bytes = ifExists(() => fs.readFileSync(path));
  // A power cut may leave the file empty.
  return bytes?.length ? deserialize(bytes) : undefined;
}
