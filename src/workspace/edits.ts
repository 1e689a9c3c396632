// What a run has changed since it began, in one form for a worktree, a git checkout and a folder without git.
import { writeAtomic } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import type { Project } from "../project/layout.ts";
import type { Journal } from "../runs/journal.ts";
import { peekAtWork } from "./checkout.ts";
import {
  type Difference,
  fromRoot,
  parseDifferences,
  RAW_DIFF,
  type Repository,
  readEntries,
  toBytes,
  toText,
} from "./repository.ts";
import { addToWork, privateFolder, putBack, type WatchedChange, watchedWork } from "./watch.ts";
import type { Worktree } from "./worktree.ts";

/** `path` is from the project's root. A side is empty for no file, and is `<mode> <blob>` where git has the file. */
export type Edit = Difference;

export interface Edits {
  files: Edit[];
  /** Files that have changed too, but that no snapshot holds, such as very large ones. */
  unread: string[];
  /** In the checkout: those of `files` that had uncommitted work before the run. */
  uncommitted?: string[];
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

/** Stages the work, and so must come before the commit. */
export async function editsInWorktree(worktree: Worktree): Promise<Edits> {
  const { repo, git, state } = worktree;
  const staged = await worktree.stage();
  const sinceStart = ["diff-index", "--cached", state.start];
  const own = state.start === state.base ? staged : parseDifferences(await git([...sinceStart, ...RAW_DIFF]));
  return {
    ...{ files: fromRepository(repo, own), unread: [], staged },
    read: (files) => readFromGit(repo, files),
    diff: async () => toText(await git([...sinceStart, ...DIFF_FLAGS])),
    async undo(paths) {
      const source = [`--source=${state.start}`, "--staged", "--worktree"];
      await git(["-C", worktree.dir, ...RESTORE, ...source], pathspecs(paths));
    },
  };
}

export async function editsInCheckout(project: Project, journal: Journal): Promise<Edits> {
  const { repo, differences = [], unread = [], uncommitted = [], trees } = (await peekAtWork(project, journal)) ?? {};
  const inGit = repo ? fromRepository(repo, differences) : [];
  const paths = new Set(inGit.map(({ path }) => path));
  const watched = new Map(watchedWork(project, journal.state.id).map((change) => [change.path, change]));
  for (const path of paths) watched.delete(path);
  const others = [...watched.values()].map(({ path, before, after }) => {
    return { path, before: before?.id ?? "", after: after?.id ?? "" };
  });
  const text = (bytes?: Uint8Array): string | undefined => bytes && Buffer.from(bytes).toString();
  return {
    files: [...inGit, ...others],
    unread: repo ? unread.map((path) => fromRoot(repo, path)) : [],
    uncommitted: repo && uncommitted.map((path) => fromRoot(repo, path)),
    read(files) {
      const { kept = [], stored = [] } = Object.groupBy(files, ({ path }) => (watched.has(path) ? "kept" : "stored"));
      const sides = ({ path }: Edit) => {
        return { path, before: text(watched.get(path)?.before?.bytes), after: text(watched.get(path)?.after?.bytes) };
      };
      return [...(repo ? readFromGit(repo, stored) : []), ...kept.map(sides)];
    },
    async undo(wanted) {
      const { root } = project;
      const { added = [], changed = [] } = Object.groupBy(
        inGit.filter(({ path }) => wanted.includes(path)),
        ({ before }) => (before ? "changed" : "added"),
      );
      const source = changed.length > 0 && `--source=${(await trees?.())?.from}`;
      for (const { path } of added) putBack(`${root}/${path}`);
      if (source) await runGit(root, [...RESTORE, source, "--overlay"], pathspecs(changed.map(({ path }) => path)));
      const own = watchedWork(project, journal.state.id).filter(({ path }) => wanted.includes(path));
      const restored = own.filter(({ path, before }) => putBack(`${root}/${path}`, before));
      const asBefore = restored.map((change) => ({ ...change, after: change.before }));
      addToWork(project, journal.state.id, asBefore);
    },
    async diff() {
      const { from, to = "" } = (await trees?.()) ?? {};
      const patch = from ? await runGit(project.root, ["diff-tree", ...DIFF_FLAGS, "--relative", from, to]) : "";
      const scratch = `${privateFolder(project, journal.state.id)}/watch`;
      return toText(patch) + [...watched.values()].map((change) => diffOf(change, scratch)).join("");
    },
  };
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
function diffOf({ path, before, after }: WatchedChange, scratch: string): string {
  const header = `diff --git a/${path} b/${path}\n`;
  if ((before && !before.bytes) || (after && !after.bytes) || !Bun.which("diff")) return `${header}The file differs.\n`;
  writeAtomic(`${scratch}/old`, before?.bytes ?? "");
  const labels = ["-L", before ? `a/${path}` : "/dev/null", "-L", after ? `b/${path}` : "/dev/null"];
  const stdin = Buffer.from(after?.bytes ?? []);
  return header + Bun.spawnSync(["diff", "-u", ...labels, `${scratch}/old`, "-"], { stdin }).stdout.toString();
}
