// The commit that lands is the run's checked work with decree's own files added, as the checkout has them.

import { readFileSync } from "node:fs";
import { ifExists } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { shortSum } from "../os/text.ts";
import { problemOf, UserError } from "../os/user-error.ts";
import { isInDecreeFolder, type Project, STARTER_FILES } from "../project/layout.ts";
import { type LedgerEntry, readLedger } from "../project/migrations/ledger.ts";
import { formatReceipt, readReceipt, receiptName } from "../project/migrations/receipts.ts";
import type { Landing } from "../runs/entries.ts";
import { differencesBetween, findClashes, isBoardFile, isOnBoard } from "./board-copy.ts";
import { hasCommitHooks } from "./git-settings.ts";
import {
  type Difference,
  findIgnored,
  isWithin,
  lstatOf,
  makeCommit,
  parentsOf,
  pathsOf,
  type Repository,
  storeFiles,
  type TreeEntry,
  toBytes,
  toText,
} from "./repository.ts";
import { IN_DEPENDENCIES, type Worktree } from "./worktree.ts";

/** The paths under these that differ from HEAD in the checkout, each with whether git has never had it. Installed packages are left out. */
export async function listUncommitted({ top }: Repository, pathspecs: string[]): Promise<Map<string, boolean>> {
  const status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules"];
  const rows = (await runGit(top, [...status, "--", ...pathspecs])).split("\0").filter(Boolean);
  const isInstalled = (row: string): boolean => row.startsWith("??") && IN_DEPENDENCIES.test(row.slice(3));
  return new Map(rows.filter((row) => !isInstalled(row)).map((row) => [row.slice(3), /^[?A]/.test(row)]));
}

/** In the result, `from` and `to` are equal if there is nothing to commit. */
export async function makeFinalCommit(
  project: Project,
  worktree: Worktree,
  message: string,
  given?: LedgerEntry,
): Promise<Landing> {
  const { repo } = worktree;
  const { base, saved = base, board } = worktree.state;
  const tip = board?.tip ?? base;
  const nothing = { from: tip, to: tip, own: [], entry: given, replaces: given && entryInLedger(project, given.name) };
  if (saved === base && !given) return nothing;
  const paths = ownPaths(repo, given?.name);
  const [work, copied, writable, text] = await Promise.all([
    readWork(worktree, paths),
    copyOwnFiles(project, repo, paths),
    findWritable(repo, paths.receipt ? [paths.receipt, paths.ledger] : []),
    messageAfterHooks(worktree, message),
  ]);
  const entry = given && {
    ...given,
    receipt: given.receipt && { ...given.receipt, changes_sum: sumOfChanges(work.changes) },
  };
  const written = new Map<string, string>();
  if (entry?.receipt && writable.has(paths.receipt)) written.set(paths.receipt, toBytes(formatReceipt(entry.receipt)));
  if (entry && writable.has(paths.ledger)) written.set(paths.ledger, ledgerWith(project, entry.name));
  for (const path of work.renamed ?? []) copied.set(path, "");
  const own = [...copied.keys(), ...written.keys()];
  const isEmpty = board ? work.changes.length === 0 : saved === base && own.length === 0;
  if (isEmpty) return { ...nothing, board: work.onBoard };
  const entries = new Map([...work.changes.map(({ path, after }) => [path, after] as const), ...copied]);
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

/** decree's files as git names them. `migration` and `receipt` are empty for a run that is no migration's. */
type OwnPaths = Record<"folder" | "ledger" | "migration" | "receipt", string>;

export function ownPaths({ prefix }: Repository, name?: string): OwnPaths {
  const folder = `${prefix}.decree`;
  return {
    folder,
    ledger: `${folder}/processed.md`,
    migration: name ? `${folder}/migrations/${toBytes(name)}` : "",
    receipt: name ? `${folder}/receipts/${toBytes(receiptName(name))}` : "",
  };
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

/** Stores the checkout's uncommitted migration, its other receipts and, the first time, the files that `init` wrote. */
async function copyOwnFiles(project: Project, repo: Repository, paths: OwnPaths): Promise<Map<string, TreeEntry>> {
  const { folder, migration, receipt } = paths;
  const [migrations, receipts] = [`${folder}/migrations/`, `${folder}/receipts/`];
  // The migration is seldom committed yet, so it is stored while git finds that out.
  const [uncommitted, stored] = await Promise.all([
    listUncommitted(repo, [`:(literal)${project.dir}`]),
    storeFiles(repo, migration ? [migration] : []),
  ]);
  if (!uncommitted.has(migration)) stored.clear();
  const starters = uncommitted.get(`${folder}/config.yml`) ? STARTER_FILES.map((name) => `${folder}/${name}`) : [];
  // A skipped migration's file goes with its receipt, or a clone would find it missing.
  const isProcessed = (path: string): boolean =>
    path.startsWith(migrations) && uncommitted.has(`${receipts}${path.slice(migrations.length)}.json`);
  const isWanted = (path: string): boolean => {
    if (!migration) return starters.includes(path);
    if ([migration, receipt, paths.ledger].includes(path)) return false;
    return starters.includes(path) || path.startsWith(receipts) || isProcessed(path);
  };
  return new Map([...stored, ...(await storeFiles(repo, [...uncommitted.keys()].filter(isWanted)))]);
}

/** Those of these paths at which git would keep a file: they are not ignored, and no link leads to them. */
async function findWritable(repo: Repository, paths: string[]): Promise<Set<string>> {
  const isLink = (path: string): boolean => lstatOf(repo, path)?.isSymbolicLink() ?? false;
  const plain = paths.filter((path) => ![path, ...parentsOf(path)].some(isLink));
  return new Set(plain).difference(new Set(await findIgnored(repo, plain)));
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
  const { sign, identity } = await settings();
  const { plain = [], withCr = [] } = Object.groupBy(written, ([, text]) => (text.includes("\r") ? "withCr" : "plain"));
  // Only git knows whether such line ends belong in the repository.
  for (const [path, text] of withCr) {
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
