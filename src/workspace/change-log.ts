// The change log says what a run has done to the checkout, file by file. Each new snapshot is compared with the last,
// and the difference is put down to the run or to others. Only what is surely the run's can be rolled back.
import { runGitSync } from "../os/git.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import { compareTrees, type Difference, diffTree, type Repository, splitLines, type TreeEntry } from "./repository.ts";
import { covers, type Facts, type FileFacts, type Snapshot } from "./snapshot.ts";

export interface ChangeLog {
  last: Snapshot;
  /** The facts of each file when the run resumed. Absent while it is not at work. */
  resumed?: Facts;
  resumedAt?: number;
  /** `from` and `to` are the sides of the run's diff. A rollback puts `back` in place; without it the file stays. */
  files: Map<string, { from: Version; to: Version; back?: Version }>;
  /** Those of `files` that an earlier run of the same job left changed. */
  inherited: Set<string>;
  /** The paths that a rollback cannot put right, each with the reason. */
  staying: Map<string, string>;
  /** The blobs that the run has put in git's index, by path. */
  staged: Map<string, string>;
  /** The run's own commits, newest first. */
  commits: string[];
  /** What else a rollback must flag. */
  flags: Flag[];
}

/** A file at one moment. `copy` is the name of a private copy of its exact bytes. */
export type Version = { entry: TreeEntry; copy?: string; facts?: FileFacts };
/** Who made the changes since the last snapshot. */
export type Author = "run" | "others" | "unknown";

const OUTSIDE = "outside the project's folder";

export const isSame = (a: Version, b: Version): boolean =>
  a.entry === b.entry && (!a.copy || !b.copy || a.copy === b.copy);

export function startLog(baseline: Snapshot): ChangeLog {
  return {
    last: baseline,
    files: new Map(),
    inherited: new Set(),
    staying: new Map(),
    staged: new Map(),
    commits: [],
    flags: [],
  };
}

/** Brings the log up to the snapshot `now`. */
export function recordChanges(repo: Repository, log: ChangeLog, now: Snapshot, author: Author): void {
  const inHead = new Map(compareTrees(repo, log.last.head, now.head).map((each) => [each.path, each]));
  const committed = author === "others" ? new Set<string>() : recordCommits(repo, log, now, author);
  const changed = changedFiles(repo, log.last, now);
  for (const path of inHead.keys()) leave(log, path, "part of a commit");
  for (const { path, before, after } of changed) {
    const old: Version = { entry: before, copy: log.last.converted.get(path)?.copy, facts: log.resumed?.get(path) };
    const to: Version = { entry: after, copy: now.converted.get(path)?.copy };
    const [earlier, head] = [log.files.get(path), inHead.get(path)];
    const wasPulled = head !== undefined && !committed.has(path);
    // HEAD's new version can stand for the old one, unless the file had uncommitted work.
    const newBase = before === head?.before ? { entry: head.after } : undefined;
    if (author === "others" || (wasPulled && after === head.after)) {
      leave(log, path, "changed by someone else since the run changed it");
    } else {
      const from = earlier?.from ?? (wasPulled ? newBase : undefined) ?? old;
      log.files.set(path, { from, to, back: head ? newBase : (earlier?.back ?? old) });
      if (head) log.staying.set(path, "part of a commit");
      if (author === "unknown")
        leave(log, path, "changed while decree was not watching, by the run or by someone else");
    }
    if (earlier && isSame(earlier.from, to) && !head) forget(log, path);
  }
  for (const [path, { reason }] of now.omitted) if (reason) leave(log, path, `in no snapshot: ${reason}`);
  for (const path of committed) if (!path.startsWith(repo.prefix)) log.staying.set(path, OUTSIDE);
  if (author !== "others") recordBeyondReach(log, now, changed);
  log.last = now;
}

/** Keeps a rollback away from a file, if the run has changed it. */
export function leave({ files, staying }: ChangeLog, path: string, reason: string): void {
  const file = files.get(path);
  if (!file) return;
  file.back = undefined;
  staying.set(path, reason);
}

/** Drops a file that is as it was before the run. */
export function forget({ files, staying }: ChangeLog, path: string): void {
  files.delete(path);
  staying.delete(path);
}

/** The files whose entries differ, and those whose bytes differ only in what a filter hides. */
function changedFiles(repo: Repository, last: Snapshot, now: Snapshot): Difference[] {
  const hidden = [...now.converted].flatMap(([path, { entry, copy }]) => {
    const old = last.converted.get(path);
    return old?.entry === entry && old.copy !== copy ? { path, before: entry, after: entry } : [];
  });
  const isHeld = (path: string): boolean => !now.omitted.has(path) || Boolean(now.omitted.get(path)?.ignored);
  const all = [...compareTrees(repo, last.tree, now.tree), ...hidden];
  return all.filter(({ path }) => covers(repo, now.skipped, path) && isHeld(path));
}

/** Notes the run's work that no rollback reaches: in omitted files, outside the project, in the index, on a branch. */
function recordBeyondReach(log: ChangeLog, now: Snapshot, changed: Difference[]): void {
  const { last, staying } = log;
  const hasNewRules = changed.some(({ path }) => /(^|\/)\.gitignore$/.test(path));
  for (const [path, { reason, stamp, ignored }] of now.omitted) {
    const old = last.omitted.get(path);
    if (reason && stamp !== old?.stamp) staying.set(path, `in no snapshot: ${reason}`);
    else if (!old && ignored === "repository") staying.set(path, "a repository of its own");
    else if (!old && ignored && hasNewRules) staying.set(path, "ignored by a .gitignore that the run changed");
  }
  for (const path of [...last.outside.keys(), ...now.outside.keys()]) {
    if (last.outside.get(path) !== now.outside.get(path)) staying.set(path, OUTSIDE);
  }
  for (const [path, { stagedBlob }] of now.listed) {
    if (stagedBlob && stagedBlob !== last.listed.get(path)?.stagedBlob) log.staged.set(path, stagedBlob);
  }
  if (now.branch === last.branch) return;
  for (const path of log.files.keys()) leave(log, path, "changed before a branch switch");
  const text = `The branch changed from ${last.branch} to ${now.branch} in an attempt, so its work was not rolled back.`;
  log.flags.push({ kind: "branch_switched", text });
}

/** Finds the commits that were made here, not pulled or switched to, by the reflog. Returns their files. */
function recordCommits(repo: Repository, log: ChangeLog, now: Snapshot, author: Author): Set<string> {
  const { head: before, branch } = log.last;
  if (!now.head || now.head === before) return new Set();
  const added = splitLines(runGitSync(repo.top, ["rev-list", now.head, ...(before ? [`^${before}`] : []), "--"]));
  const reflog = splitLines(runGitSync(repo.top, ["log", "-g", "-1000", "--no-show-signature", "--format=%H %gs"]));
  const start = reflog.findIndex((line) => line.startsWith(`${before} `));
  const moves = start < 0 ? reflog : reflog.slice(0, start);
  const made = new Set(moves.map((line) => /^(\w+) (commit|cherry-pick|revert)\b/.exec(line)?.[1]));
  const own = added.filter((commit) => made.has(commit));
  if (author === "run") log.commits.unshift(...own);
  if (branch === now.branch && (author !== "run" || own.length === 0 || own.length < added.length)) {
    const text = `HEAD moved to ${now.head.slice(0, 12)} in an attempt. It stays there, with the files that this brought.`;
    log.flags.push({ kind: "head_moved", text });
  }
  return new Set(diffTree(repo, ["--root", "--stdin"], `${own.join("\n")}\n`).map(({ path }) => path));
}
