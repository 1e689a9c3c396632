// The commit that lands is the run's checked work with decree's own files added, as the checkout has them.

import { readFileSync } from "node:fs";
import { ifExists } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { problemOf, UserError } from "../os/user-error.ts";
import { type Project, STARTER_FILES } from "../project/layout.ts";
import { type LedgerEntry, readLedger } from "../project/migrations/ledger.ts";
import { formatReceipt, readReceipt, receiptName } from "../project/migrations/receipts.ts";
import type { Landing } from "../runs/entries.ts";
import { isBoardFile, isOnBoard } from "./board-copy.ts";
import {
  findIgnored,
  makeCommit,
  parseDifferences,
  pathsOf,
  RAW_DIFF,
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

/** `message` is for a run that has no commit of its own. The result has `from` and `to` equal if there is nothing to land. */
export async function makeFinalCommit(
  project: Project,
  worktree: Worktree,
  message: string,
  entry?: LedgerEntry,
): Promise<Landing> {
  const { repo, git } = worktree;
  const { base, saved = base, board } = worktree.state;
  const tip = board?.tip ?? base;
  const isKnown = entry && readLedger(project).has(entry.name);
  const replaces = isKnown ? { name: entry.name, receipt: readReceipt(project, entry.name) } : undefined;
  const landing = { from: tip, to: tip, own: [], entry, replaces };
  if (saved === base && !entry) return landing;
  const show = ["diff-tree", "--always", "--format=%B", "--encoding=UTF-8", ...RAW_DIFF, "--stdin"];
  const [{ copied, written, isOwn }, shown, { sign, identity }] = await Promise.all([
    findOwnFiles(project, repo, entry),
    saved === base ? `${toBytes(message)}\0` : git(show, `${saved} ${base}\n`),
    worktree.settings(),
  ]);
  if (saved === base && copied.size + written.size === 0) return landing;
  const text = shown.slice(0, shown.indexOf("\0"));
  // What the run did to the ledger, a receipt or its own migration does not land.
  const changes = parseDifferences(shown.slice(text.length)).filter(({ path }) => !isOwn(path));
  const onBoard = board && changes.filter(({ path }) => isBoardFile(board, path));
  const boardPaths = pathsOf(onBoard ?? []);
  const ignored = await findIgnored(repo, boardPaths);
  const work = changes.filter(
    ({ path }) => !isOnBoard(board, path) || (boardPaths.includes(path) && !ignored.includes(path)),
  );
  if (board && work.length === 0) return { ...landing, board: onBoard };
  const entries = [...new Map([...work.map(({ path, after }): [string, TreeEntry] => [path, after]), ...copied])];
  const who = (role: string): string =>
    ["NAME", "EMAIL"].map((field) => identity[`GIT_${role}_${field}`]?.replace(/[<>\n]/g, "")).join(" <");
  const people = { author: `${who("AUTHOR")}>`, committer: `${who("COMMITTER")}>` };
  const draft = { message: toText(text), people, parents: [tip], entries, files: [...written] };
  const { commit, tree } = await makeCommit(repo, draft);
  const signed =
    sign &&
    (await runGit(repo.top, ["commit-tree", "-S", "-p", tip, tree], text, identity).catch((error: unknown) => {
      const next = "Unlock your signing key, or turn commit.gpgSign off. Then run decree again; the work is kept.";
      throw new UserError({ cause: `git could not sign the commit: ${problemOf(error)?.cause}`, next });
    }));
  return { ...landing, to: (signed || commit).trim(), own: [...copied.keys(), ...written.keys()], board: onBoard };
}

async function findOwnFiles(project: Project, repo: Repository, entry?: LedgerEntry) {
  const folder = `${repo.prefix}.decree`;
  const [ledger, receipts, config] = [`${folder}/processed.md`, `${folder}/receipts/`, `${folder}/config.yml`];
  const migrationFile = (name: string): string => `${folder}/migrations/${toBytes(name)}`;
  const [migration, receipt] = entry ? [migrationFile(entry.name), receipts + toBytes(receiptName(entry.name))] : [];
  const isOwn = (path: string): boolean => path === ledger || path === migration || path.startsWith(receipts);
  const uncommitted = await listUncommitted(repo, [`:(literal)${project.dir}`]);
  const starters = uncommitted.get(config) ? STARTER_FILES.map((name) => `${folder}/${name}`) : [];
  // A skipped migration's file goes with its receipt, or a clone would find it missing.
  const isProcessed = (path: string): boolean =>
    path.startsWith(migrationFile("")) && uncommitted.has(`${receipts}${path.slice(migrationFile("").length)}.json`);
  const wanted = (path: string): boolean => starters.includes(path) || (!!entry && (isOwn(path) || isProcessed(path)));
  const written = new Map<string, string>();
  if (entry?.receipt && receipt) written.set(receipt, toBytes(formatReceipt(entry.receipt)));
  if (entry) written.set(ledger, ledgerWith(project, entry.name));
  const paths = [...uncommitted.keys()].filter((path) => wanted(path) && !written.has(path));
  const [copied, ignored] = await Promise.all([storeFiles(repo, paths), findIgnored(repo, [...written.keys()])]);
  for (const path of ignored) written.delete(path);
  // Only git knows whether such line ends belong in the repository.
  if (written.get(ledger)?.includes("\r")) {
    const store = ["hash-object", "-w", "--stdin", `--path=${toText(ledger)}`];
    copied.set(ledger, `100644 ${(await runGit(repo.top, store, written.get(ledger))).trim()}`);
    written.delete(ledger);
  }
  return { copied, written, isOwn };
}

function ledgerWith(project: Project, name: string): string {
  const text = ifExists(() => readFileSync(project.ledger, "latin1")) ?? "";
  return readLedger(project).has(name) ? text : `${text}${/[^\n]$/.test(text) ? "\n" : ""}${toBytes(name)}\n`;
}
