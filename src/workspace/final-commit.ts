// The commit that lands is the run's checked work with decree's own files added, as the checkout has them.

import { readFileSync } from "node:fs";
import { ifExists } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { shortSum } from "../os/text.ts";
import { problemOf, UserError } from "../os/user-error.ts";
import { isInDecreeFolder, type Project } from "../project/layout.ts";
import { type LedgerEntry, readLedger } from "../project/migrations/ledger.ts";
import { formatReceipt, readReceipt } from "../project/migrations/receipts.ts";
import type { Landing } from "../runs/entries.ts";
import { differencesBetween, findClashes, isBoardFile, isOnBoard } from "./board-copy.ts";
import { hasCommitHooks } from "./git-settings.ts";
import type { OwnFiles, OwnPaths } from "./own-files.ts";

import {
  type Difference,
  findIgnored,
  isWithin,
  makeCommit,
  pathsOf,
  type TreeEntry,
  toBytes,
  toText,
} from "./repository.ts";
import type { Worktree } from "./worktree.ts";

/** In the result, `from` and `to` are equal if there is nothing to commit. */
export async function makeFinalCommit(
  project: Project,
  worktree: Worktree,
  message: string,
  { paths, copied, writable }: OwnFiles,
  given?: LedgerEntry,
): Promise<Landing> {
  const { base, saved = base, board } = worktree.state;
  const tip = board?.tip ?? base;
  const nothing = { from: tip, to: tip, own: [], entry: given, replaces: given && entryInLedger(project, given.name) };
  if (saved === base && !given) return nothing;
  const [work, text] = await Promise.all([readWork(worktree, paths), messageAfterHooks(worktree, message)]);
  const entry = given && {
    ...given,
    receipt: given.receipt && { ...given.receipt, changes_sum: sumOfChanges(work.changes) },
  };
  const written = new Map<string, string>();
  if (entry?.receipt && writable.has(paths.receipt)) written.set(paths.receipt, toBytes(formatReceipt(entry.receipt)));
  if (entry && writable.has(paths.ledger)) written.set(paths.ledger, ledgerWith(project, entry.name));
  const stored = new Map([...copied, ...(work.renamed ?? []).map((path) => [path, ""] as const)]);
  const own = [...stored.keys(), ...written.keys()];
  const isEmpty = board ? work.changes.length === 0 : saved === base && own.length === 0;
  if (isEmpty) return { ...nothing, board: work.onBoard };
  const entries = new Map([...work.changes.map(({ path, after }) => [path, after] as const), ...stored]);
  const to = await commitOnto(worktree, tip, text, entries, written);
  return { ...nothing, to, own, entry, board: work.onBoard };
}

/** The same for a commit and its rebased copy, unless the new base has changed one of its files. */
export function sumOfChanges(changes: Difference[]): string {
  const work = changes.filter(({ path }) => !isInDecreeFolder(path));
  return shortSum(work.map(({ path, before, after }) => `${path}\0${before}\0${after}\0`).join(""));
}

function entryInLedger(project: Project, name: string): LedgerEntry | undefined {
  return readLedger(project).has(name) ? { name, receipt: readReceipt(project, name) } : undefined;
}

interface CheckedWork {
  /** What goes into the commit. */
  changes: Difference[];
  /** For a task: its changes to the board, which reach the checkout even where git ignores them. */
  onBoard?: Difference[];
  /** The old files of those tasks that the person has renamed, and not committed so. */
  renamed?: string[];
}

async function readWork(worktree: Worktree, paths: OwnPaths): Promise<CheckedWork> {
  const { repo } = worktree;
  const { base, board } = worktree.state;
  // What the run did to the ledger, a receipt or its own migration does not land.
  const isOwn = (path: string): boolean =>
    path === paths.ledger || path === paths.migration || isWithin(path, `${paths.folder}/receipts`);
  const all = (await worktree.differencesFromBase()).filter(({ path }) => !isOwn(path));
  if (!board) return { changes: all };
  const onBoard = all.filter(({ path }) => isBoardFile(board, path));
  const [ignored, uncommitted] = await Promise.all([
    findIgnored(repo, pathsOf(onBoard)),
    differencesBetween(repo, board.tip, base),
  ]);
  const tasks = onBoard.filter(({ path }) => !ignored.includes(path));
  const renamed = pathsOf(findClashes(uncommitted, tasks).filter(({ after }) => !after));
  return { changes: [...all.filter(({ path }) => !isOnBoard(board, path)), ...tasks], onBoard, renamed };
}

/** The commit hooks may have rewritten the message of the run's own commit. */
async function messageAfterHooks({ state, git, settings }: Worktree, message: string): Promise<string> {
  const { base, saved = base } = state;
  if (saved === base || !hasCommitHooks(await settings())) return toBytes(message);
  return git(["diff-tree", "--always", "--no-patch", "--format=format:%B", "--encoding=UTF-8", saved]);
}

function ledgerWith(project: Project, name: string): string {
  const text = ifExists(() => readFileSync(project.ledger, "latin1")) ?? "";
  return readLedger(project).has(name) ? text : `${text}${/[^\n]$/.test(text) ? "\n" : ""}${toBytes(name)}\n`;
}

/** Commits stored `entries` and the texts of `written` as the person would: in their name, and signed if they sign. */
async function commitOnto(
  { repo, settings }: Worktree,
  tip: string,
  message: string,
  entries: Map<string, TreeEntry>,
  written: Map<string, string>,
): Promise<string> {
  const { sign, identity, hasFilters } = await settings();
  // Only git knows whether it would convert a text, as it does for line ends and for git-crypt.
  const { plain = [], unsure = [] } = Object.groupBy(written, ([, text]) =>
    hasFilters || text.includes("\r") ? "unsure" : "plain",
  );
  for (const [path, text] of unsure) {
    const blob = await runGit(repo.top, ["hash-object", "-w", "--stdin", `--path=${toText(path)}`], text);
    entries.set(path, `100644 ${blob.trim()}`);
  }
  const field = (name: string): string | undefined => identity[`GIT_${name}`]?.replace(/[<>\n]/g, "");
  const who = (role: string): string => `${field(`${role}_NAME`)} <${field(`${role}_EMAIL`)}>`;
  const { commit, tree } = await makeCommit(repo, {
    message: toText(message),
    people: { author: who("AUTHOR"), committer: who("COMMITTER") },
    parents: [tip],
    entries: [...entries],
    files: plain,
  });
  if (!sign) return commit;
  try {
    return (await runGit(repo.top, ["commit-tree", "-S", "-p", tip, tree], message, identity)).trim();
  } catch (error) {
    const next = "Unlock your signing key, or turn commit.gpgSign off. Then run decree again; the work is kept.";
    throw new UserError({ cause: `git could not sign the commit: ${problemOf(error)?.cause}`, next });
  }
}
