// What git's snapshots do not cover in the checkout is read before and after each editing AI call: decree's own files,
// the board, and in a folder without git everything. The lists are files, so that they outlast a kill.
import { deserialize, serialize } from "bun:jsc";
import * as fs from "node:fs";
import { dirname } from "node:path";
import type { Action } from "../ai/adapter.ts";
import { ifExists, listNames, MIB, parseJson, readText, removeFile, writeAtomic } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import { type Difference, toBytes, toText } from "./repository.ts";
import { inodeOf, stampOf } from "./snapshot.ts";
import { walk } from "./walk.ts";

/** `id` differs whenever the content does. A link's bytes are its target, and a very large file has none. */
export type FileVersion = { id: string; mode: number; stamp: string; bytes?: Uint8Array };
/** An absent side means no file. `isInherited`: an earlier run began the change. */
export type ListedChange = { path: string; before?: FileVersion; after?: FileVersion; isInherited?: boolean };
type Listing = Map<string, FileVersion>;

export interface Scope {
  /** Where the call began. */
  cwd: string;
  /** Folders from the project's root, or `.` for all of it. */
  roots: string[];
  /** Those of `roots` that may hold the board. */
  boards: string[];
  /** The files that `protect` names are listed too, wherever they lie. */
  protects: boolean;
  /** The inodes of the runner's own output, such as nohup.out. */
  outputs: string[];
  /** Paths that are passed over. */
  except?: Set<string>;
}
type SavedListing = Scope & { since: number; files: Listing };
export type Comparison = Scope & { since: number; changes: ListedChange[]; actions: Action[] };
type PathTest = (path: string) => boolean;

/** decree's runs and queues, which change all the time. */
export const RUNS_AND_QUEUES: RegExp = /^\.decree\/(runs|inbox|outbox|state)(\/|$)/;
/** What tools write by themselves. Without git, nothing else says which files are no part of the project. */
export const NEVER_READ: RegExp =
  /(^|\/)(\.git|node_modules|target|\.venv|__pycache__|\.pytest_cache|\.DS_Store|\.decree-\d+\.tmp|\.locks)$/;
const LARGEST_KEPT: number = 4 * MIB;
const LARGEST_PROTECTED: number = 100 * MIB;
const MOST_KEPT: number = 256 * MIB;

export const privateFolder = (project: Project, id: string): string => `${project.state}/snapshots/${id}`;
const listingFile = (project: Project, id: string, name: string | number): string =>
  `${privateFolder(project, id)}/watch/${name}`;

export function saveListing(project: Project, id: string, scope: Scope, isProtect: PathTest): void {
  fs.mkdirSync(listingFile(project, id, ""), { recursive: true, mode: 0o700 });
  saveValue(listingFile(project, id, process.pid), {
    ...scope,
    since: Date.now(),
    files: listFiles(project, scope, isProtect),
  });
}

export function noteAction(project: Project, id: string, action: Action): void {
  const file = listingFile(project, id, `${process.pid}.actions`);
  if (action.kind === "edit" || action.kind === "command")
    orProblem(() => fs.appendFileSync(file, `${JSON.stringify(action)}\n`));
}

/** Compares the files with this process's listing, or with `all` with those that killed calls have left. */
export function compareListing(
  project: Project,
  id: string,
  all: boolean,
  isProtect: PathTest,
  settle: (result: Comparison) => void,
): void {
  const names = all ? listNames(listingFile(project, id, "")).filter((name) => /^\d+$/.test(name)) : [process.pid];
  for (const file of names.map((name) => listingFile(project, id, name))) {
    const saved = loadValue<SavedListing>(file);
    if (!saved) continue;
    const now = listFiles(project, saved, isProtect, saved.files);
    const changes = [...new Set([...saved.files.keys(), ...now.keys()])]
      .map((path) => ({ path, before: saved.files.get(path), after: now.get(path) }))
      .filter(differs);
    const actions = (readText(`${file}.actions`) ?? "").split("\n").flatMap((line) => parseJson<Action>(line) ?? []);
    settle({ ...saved, changes, actions });
    for (const each of [file, `${file}.actions`]) removeFile(each);
  }
}

/** A file that `isShared` counts from its latest version, if someone else has changed it between two calls. */
export function addToWork(project: Project, id: string, changes: ListedChange[], isShared?: PathTest): void {
  if (changes.length === 0) return;
  // A routine may make several calls at once.
  withQueueLock(project, () => {
    const work = new Map(listedWork(project, id).map((change) => [change.path, change]));
    for (const change of changes) {
      const earlier = work.get(change.path);
      const goesOn = earlier && (!isShared?.(change.path) || earlier.after?.id === change.before?.id);
      work.set(change.path, goesOn ? { ...earlier, after: change.after } : change);
    }
    saveValue(listingFile(project, id, "work"), [...work.values()].filter(differs));
  });
}

/** What the run's calls have changed so far among the listed files. */
export function listedWork(project: Project, id: string): ListedChange[] {
  return loadValue<ListedChange[]>(listingFile(project, id, "work")) ?? [];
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
  return {
    id: `${stat.mode & 0o170100} ${content}`,
    mode: stat.mode,
    stamp: stampOf(stat),
    bytes: bytes && new Uint8Array(bytes),
  };
}

export function asEdit({ path, before, after }: ListedChange): Difference {
  return { path, before: before?.id ?? "", after: after?.id ?? "" };
}

const differs = ({ before, after }: ListedChange): boolean => before?.id !== after?.id;

function listFiles({ root }: Project, scope: Scope, isProtect: PathTest, known?: Listing): Listing {
  const { roots, protects, outputs, except } = scope;
  const files: Listing = new Map();
  let size = 0;
  const isPassedOver = (path: string): boolean =>
    NEVER_READ.test(path) || RUNS_AND_QUEUES.test(path) || files.has(path) || except?.has(path) === true;
  const options = { skips: (name: string) => isPassedOver(toText(name)), mayBeLink: true };
  for (const start of new Set([...roots, ...(protects ? ["."] : [])])) {
    for (const [name, stat] of walk(root, toBytes(start), options)) {
      if (stat.isDirectory() || outputs.includes(inodeOf(stat))) continue;
      const path = toText(name);
      const [protect, earlier] = [protects && isProtect(path), known?.get(path)];
      if (!protect && !roots.includes(start)) continue;
      const largest = protect ? LARGEST_PROTECTED : LARGEST_KEPT;
      const version = earlier?.stamp === stampOf(stat) ? earlier : readVersion(`${root}/${path}`, stat, largest);
      size += version?.bytes?.length ?? 0;
      if (version) files.set(path, size > MOST_KEPT ? { ...version, bytes: undefined } : version);
    }
  }
  return files;
}

/** Unlike JSON, this form keeps maps, sets and bytes. */
export function saveValue(path: string, value: object): void {
  writeAtomic(path, new Uint8Array(serialize(value)), { mode: 0o600 });
}

export function loadValue<T>(path: string): T | undefined {
  const bytes = ifExists(() => fs.readFileSync(path));
  try {
    return bytes?.length ? deserialize(bytes) : undefined;
  } catch {
    // A power cut may leave the file empty or torn.
    return undefined;
  }
}
