// What a run has changed since it began, in one form for a worktree, a git checkout and a folder without git.
import type { Stats } from "node:fs";
import { writeAtomic } from "../os/files.ts";
import { findGitFolder, runGit } from "../os/git.ts";
import { isInDecreeFolder, type Project } from "../project/layout.ts";
import type { Journal } from "../runs/journal.ts";
import { ownOutputs, peekAtWork } from "./checkout.ts";

import {
  addToWork,
  asEdit,
  type FileVersion,
  type ListedChange,
  listedWork,
  NEVER_READ,
  privateFolder,
  putBack,
} from "./listing.ts";
import {
  type Difference,
  findRepository,
  fromRoot,
  listUncommitted,
  lookAt,
  parentsOf,
  parseDifferences,
  pathsOf,
  RAW_DIFF,
  type Repository,
  readEntries,
  toBytes,
  toText,
} from "./repository.ts";
import { inodeOf } from "./snapshot.ts";
import { walk } from "./walk.ts";
import type { Worktree } from "./worktree.ts";

/** `path` is from the project's root. A side is empty for no file, and is `<mode> <blob>` where git has the file. */
export type Edit = Difference;

export interface Edits {
  files: Edit[];
  /** Files that have changed too, but that no snapshot holds, such as very large ones. */
  unread: string[];
  /** In the checkout: those of `files` that had uncommitted work before the run. */
  uncommitted?: string[];
  /** In the checkout: the files whose change began in an earlier run of the same job. */
  inherited?: string[];
  /** The text of each side, which is absent where there is no file, or none was kept. */
  read(files: Edit[]): { path: string; before?: string; after?: string }[];
  /** A unified diff of all of `files`. */
  diff(): Promise<string>;
  /** Puts these files back as they were. The rest of this object is then out of date. */
  undo(paths: string[]): Promise<void>;
  /** In a worktree: how its index now differs from the base, which an earlier step of the chain may add to. */
  staged?: Difference[];
}

const RESTORE = ["--literal-pathspecs", "restore", "--pathspec-from-file=-", "--pathspec-file-nul"];
const pathspecs = (paths: string[]): string => toBytes(paths.join("\0"));
const DIFF_FLAGS = ["-p", "-M", "--no-color", "--no-ext-diff"];

/** What git knows, with what only the listings around its calls show. In a worktree this stages the work. */
export async function editsOf(project: Project, journal: Journal, worktree?: Worktree): Promise<Edits> {
  const { id, calls } = journal.state;
  const inGit = await (worktree ? editsInWorktree(worktree) : editsInCheckout(project, journal));
  const { files = [], unread = [], inherited = [] } = inGit ?? {};
  const listed = new Map((calls.length > 0 ? listedWork(project, id) : []).map((change) => [change.path, change]));
  for (const { path } of files) listed.delete(path);
  const seen = [...listed.values()];
  const text = (version?: FileVersion): string | undefined => version?.bytes && Buffer.from(version.bytes).toString();
  return {
    ...inGit,
    files: [...files, ...seen.map(asEdit)],
    unread,
    inherited: [...inherited, ...pathsOf(seen.filter(({ isInherited }) => isInherited))],
    read: (some) => [
      ...(inGit?.read(some.filter(({ path }) => !listed.has(path))) ?? []),
      ...some
        .flatMap(({ path }) => listed.get(path) ?? [])
        .map(({ path, before, after }) => ({ path, before: text(before), after: text(after) })),
    ],
    async undo(paths) {
      const stored = paths.filter((path) => !listed.has(path));
      if (stored.length > 0) await inGit?.undo(stored);
      const own = listedWork(project, id).filter(({ path }) => paths.includes(path));
      const restored = own.filter(({ path, before }) => putBack(`${project.root}/${path}`, before));
      const reverted = restored.map((change) => ({ ...change, after: change.before }));
      addToWork(project, id, reverted);
    },
    diff: async () =>
      ((await inGit?.diff()) ?? "") +
      seen.map((change) => diffOf(change, `${privateFolder(project, id)}/watch`)).join(""),
  };
}

/** For a run that may have no baseline, as a plain routine has none: whether anyone has changed a file since then. */
export async function hasChangedSince(root: string, time: number): Promise<boolean> {
  const skips = (path: string): boolean => isInDecreeFolder(`${path}/`) || NEVER_READ.test(path);
  const isNew = (stat?: Stats): boolean => !!stat && stat.ctimeMs >= time && !ownOutputs()?.includes(inodeOf(stat));
  if (!findGitFolder(root)) return walk(root, ".", { skips }).some(([, stat]) => isNew(stat));
  const repo = findRepository(root);
  // A deletion shows in the time of the folder.
  const nearest = (path: string): Stats | undefined =>
    [path, ...parentsOf(path), "."].map((each) => lookAt(repo, each)).find(Boolean);
  const paths = await listUncommitted(repo, []).catch(() => undefined);
  return !paths || paths.keys().some((path) => !skips(path) && isNew(nearest(path)));
}

async function editsInWorktree(worktree: Worktree): Promise<Edits> {
  const { repo, git, state } = worktree;
  const staged = await worktree.stage();
  const sinceStart = ["diff-index", "--cached", state.start];
  const own = state.start === state.base ? staged : parseDifferences(await git([...sinceStart, ...RAW_DIFF]));
  return {
    files: fromRepository(repo, own),
    unread: [],
    staged,
    read: (files) => readFromGit(repo, files),
    diff: async () => diffAsText(own, async (flags) => toText(await git([...sinceStart, ...flags]))),
    async undo(paths) {
      const source = [`--source=${state.start}`, "--staged", "--worktree"];
      await git(["-C", worktree.dir, ...RESTORE, ...source], pathspecs(paths));
    },
  };
}

async function editsInCheckout(project: Project, journal: Journal): Promise<Edits | undefined> {
  const { root } = project;
  const work = await peekAtWork(project, journal);
  if (!work) return undefined;
  const { repo, trees } = work;
  const files = fromRepository(repo, work.differences);
  return {
    files,
    unread: work.unread.map((path) => fromRoot(repo, path)),
    uncommitted: work.uncommitted.map((path) => fromRoot(repo, path)),
    inherited: work.inherited.map((path) => fromRoot(repo, path)),
    read: (some) => readFromGit(repo, some),
    async undo(paths) {
      const existed = new Set(files.flatMap(({ path, before }) => (before ? path : [])));
      const { changed = [], added = [] } = Object.groupBy(paths, (path) => (existed.has(path) ? "changed" : "added"));
      const source = changed.length > 0 && `--source=${(await trees())?.from}`;
      for (const path of added) putBack(`${root}/${path}`);
      if (source) await runGit(root, [...RESTORE, source, "--overlay"], pathspecs(changed));
    },
    async diff() {
      const { from, to = "" } = (await trees()) ?? {};
      if (!from) return "";
      return diffAsText(files, async (flags) =>
        toText(await runGit(root, ["diff-tree", ...flags, "--relative", from, to])),
      );
    },
  };
}

/** A run's own `.gitattributes` can have git call any file binary, which would hide it from the reviewer. */
async function diffAsText(files: Edit[], diff: (flags: string[]) => Promise<string>): Promise<string> {
  if (!files.some(({ path }) => /(^|\/)\.gitattributes$/.test(path))) return diff(DIFF_FLAGS);
  const parts = (await diff([...DIFF_FLAGS, "--text"])).split(/(?<=\n)(?=diff --git )/);
  return parts
    .map((part) => (part.includes("\0") ? `${part.split("\n", 1)[0]}\nBinary files differ\n` : part))
    .join("");
}

function fromRepository(repo: Repository, differences: Difference[]): Edit[] {
  return differences.map((each) => ({ ...each, path: fromRoot(repo, each.path) }));
}

function readFromGit(repo: Repository, files: Edit[]): ReturnType<Edits["read"]> {
  if (files.length === 0) return [];
  const sides = files.flatMap(({ before, after }) => [before, after]);
  const contents = readEntries(repo, sides);
  const text = (entry: string): string | undefined =>
    contents.has(entry) ? toText(contents.get(entry) ?? "") : undefined;
  return files.map(({ path, before, after }) => ({ path, before: text(before), after: text(after) }));
}

/** git may not be installed, so this asks the system's `diff`. */
function diffOf({ path, before, after }: ListedChange, scratch: string): string {
  const header = `diff --git a/${path} b/${path}\n`;
  if ((before && !before.bytes) || (after && !after.bytes) || !Bun.which("diff")) return `${header}The file differs.\n`;
  writeAtomic(`${scratch}/old`, before?.bytes ?? "");
  const labels = ["-L", before ? `a/${path}` : "/dev/null", "-L", after ? `b/${path}` : "/dev/null"];
  const stdin = Buffer.from(after?.bytes ?? []);
  return header + Bun.spawnSync(["diff", "-u", ...labels, `${scratch}/old`, "-"], { stdin }).stdout.toString();
}
