import { runGit } from "../os/git.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import type { Difference, Repository, TreeEntry } from "./repository.ts";
import { compareTrees, DIFF_TREE, parseDifferences, splitLines } from "./repository.ts";
import { covers, type FileFacts, type Snapshot } from "./snapshot.ts";

/** What a run has done to the checkout, file by file, up to its last snapshot. */
export interface Work {
  last: Snapshot;
  /** The facts of each file when the run resumed. Absent while it is paused. */
  resumed?: Map<string, FileFacts>;
  files: Map<string, FileWork>;
  /** The paths that a rollback cannot put right, each with the reason. */
  staying: Map<string, string>;
  /** The run's own commits, newest first. */
  commits: string[];
  /** What else a rollback must flag. */
  flags: Flag[];
}

export interface Version {
  entry: TreeEntry;
  /** The name of a private copy of its exact bytes. */
  copy?: string;
  facts?: FileFacts;
}

interface FileWork {
  /** The two sides of the run's diff. */
  from: Version;
  to: Version;
  /** What a rollback puts back. Absent if the file must stay as it is. */
  back?: Version;
}

/** Who made the changes since the last snapshot. */
export type Author = "run" | "others" | "unknown";

const isSame = (a: Version, b: Version): boolean => a.entry === b.entry && (!a.copy || !b.copy || a.copy === b.copy);

/** Brings `work` up to the snapshot `now`. */
export async function recordChanges(repo: Repository, work: Work, now: Snapshot, author: Author): Promise<void> {
  const { last, files, staying } = work;
  const isOmitted = (path: string): boolean => now.omitted.has(path) && !now.omitted.get(path)?.ignored;
  const changed = (await differences(repo, last, now)).filter(
    ({ path }) => covers(repo, now, path) && !isOmitted(path),
  );
  const moved = new Map((await compareTrees(repo, last.head, now.head)).map((each) => [each.path, each]));
  const committed = author === "others" ? new Set() : await recordCommits(repo, work, now, author);
  const leave = (path: string, reason: string): void => {
    const file = files.get(path);
    if (!file) return;
    file.back = undefined;
    staying.set(path, reason);
  };

  for (const path of moved.keys()) leave(path, "part of a commit");
  for (const { path, before, after } of changed) {
    const old: Version = { entry: before, copy: last.converted.get(path)?.copy, facts: work.resumed?.get(path) };
    const to: Version = { entry: after, copy: now.converted.get(path)?.copy };
    const [earlier, inHead] = [files.get(path), moved.get(path)];
    const wasBrought = inHead !== undefined && !committed.has(path);
    if (author === "others" || (wasBrought && after === inHead.after)) {
      leave(path, "changed by someone else since the run changed it");
    } else {
      const from = earlier?.from ?? (wasBrought && before === inHead.before ? { entry: inHead.after } : old);
      const file: FileWork = { from, to, back: earlier?.back ?? old };
      files.set(path, file);
      if (author === "unknown") leave(path, "changed while decree was not watching, by the run or by someone else");
      else if (inHead) {
        leave(path, "part of a commit");
        // Edits on top of a commit can go, unless uncommitted work from before may be among them.
        if (before === inHead.before) file.back = { entry: inHead.after };
      }
    }
    if (earlier && isSame(earlier.from, to) && !inHead) {
      files.delete(path);
      staying.delete(path);
    }
  }

  for (const [path, { reason, stamp }] of now.omitted) {
    if (!reason) continue;
    leave(path, `in no snapshot: ${reason}`);
    if (author !== "others" && stamp !== last.omitted.get(path)?.stamp) staying.set(path, `in no snapshot: ${reason}`);
  }
  if (author !== "others") {
    for (const path of [...last.outside.keys(), ...now.outside.keys(), ...moved.keys()]) {
      const isChanged = last.outside.get(path) !== now.outside.get(path) || committed.has(path);
      if (isChanged && !path.startsWith(repo.prefix)) staying.set(path, "outside the project's folder");
    }
    if (now.branch !== last.branch) {
      for (const path of files.keys()) leave(path, "changed before a branch switch");
      const text = `The branch changed from ${last.branch} to ${now.branch} in an attempt, so its work was not rolled back.`;
      work.flags.push({ kind: "branch_switched", text });
    }
  }
  work.last = now;
}

/** The files whose entries differ, and those whose bytes differ only in what a filter hides. */
async function differences(repo: Repository, last: Snapshot, now: Snapshot): Promise<Difference[]> {
  const hidden = [...now.converted].filter(([path, { entry, copy }]) => {
    const old = last.converted.get(path);
    return old?.entry === entry && old.copy !== copy;
  });
  const visible = await compareTrees(repo, last.tree, now.tree);
  return [...visible, ...hidden.map(([path, { entry }]) => ({ path, before: entry, after: entry }))];
}

/** Finds the commits that were made here, not pulled or switched to, by the reflog. Returns their files. */
async function recordCommits({ top }: Repository, work: Work, now: Snapshot, author: Author): Promise<Set<string>> {
  const { head: before, branch } = work.last;
  if (!now.head || now.head === before) return new Set();
  const added = splitLines(await runGit(top, ["rev-list", now.head, ...(before ? [`^${before}`] : []), "--"]));
  const reflog = splitLines(await runGit(top, ["log", "-g", "-1000", "--no-show-signature", "--format=%H %gs"]));
  const start = reflog.findIndex((line) => line.startsWith(`${before} `));
  const moves = start < 0 ? reflog : reflog.slice(0, start);
  const made = new Set(moves.map((line) => /^(\w+) (commit|cherry-pick|revert)\b/.exec(line)?.[1]));
  const own = added.filter((commit) => made.has(commit));
  if (author === "run") work.commits.unshift(...own);
  if (branch === now.branch && (author !== "run" || own.length === 0 || own.length < added.length)) {
    const text = `HEAD moved to ${now.head.slice(0, 12)} in an attempt. It stays there, with the files that this brought.`;
    work.flags.push({ kind: "head_moved", text });
  }
  const listing = await runGit(top, [...DIFF_TREE, "--root", "--stdin"], own.map((commit) => `${commit}\n`).join(""));
  return new Set(parseDifferences(listing).map(({ path }) => path));
}

/** The files that a rollback has something to do for. */
export function listUndoable({ files }: Work): [path: string, back: Version][] {
  return [...files].flatMap(([path, { to, back }]) => (back && !isSame(back, to) ? [[path, back]] : []));
}

/** Notes that a rollback has put a file back. */
export function recordRestore({ files, staying }: Work, path: string, back: Version): void {
  const from = files.get(path)?.from ?? back;
  if (isSame(from, back)) {
    files.delete(path);
    staying.delete(path);
  } else files.set(path, { from, to: back });
}
