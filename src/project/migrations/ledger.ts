import { fstatSync, ftruncateSync, writeSync } from "node:fs";
import {
  fingerprint,
  ifExists,
  MIB,
  parseJson,
  readBytes,
  readText,
  removeFile,
  rewriteUserFile,
  withFile,
  writeAtomic,
  writeIfChanged,
} from "../../os/files.ts";
import { askGit, currentBranch } from "../../os/git.ts";
import type { Problem } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import { type Project, shown, withQueueLock } from "../layout.ts";
import { formatReceipt, listReceipts, type Receipt, readReceipt, receiptFile, receiptName } from "./receipts.ts";

/** `processed.md` with its receipts. A name is the same however its accents are encoded. */
export interface Ledger {
  /** In NFC, and in the order of the file. */
  names: Set<string>;
  has(name: string): boolean;
  /** The files in `receipts/`. */
  receipts: Set<string>;
  /** From `processed.sum`, which 1.0 wrote. After a merge, one name may have a hash from each side. */
  sums: Map<string, string[]>;
  warnings: Problem[];
}

/** A line of the ledger, with the git trees before and after each of its runs that changed files. */
export interface LedgerEntry {
  name: string;
  receipt?: Receipt;
  changes?: { from: string; to: string }[];
  /** In the backup: the git branch whose ledger had the line. */
  branch?: string;
}

/** A migration's hash, whatever its line ends. Reading has already dropped a BOM. */
export function contentSum(text: string): string {
  return Bun.SHA256.hash(text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text, "hex");
}

let cached: { print: string; ledger: Ledger } | undefined;

const printOf = (project: Project): string =>
  `${project.root} ${fingerprint(project.ledger)} ${fingerprint(project.receipts)}`;

/** Gives the same object until the files are changed by anything but `addToLedger`. */
export function readLedger(project: Project): Ledger {
  const print = printOf(project);
  if (cached?.print === print) return cached.ledger;
  const [nameText, sumText] = [readWhole(project, project.ledger), readWhole(project, project.sums)];
  const names = new Set(linesOf(nameText));
  let sums: Ledger["sums"] | undefined;
  let receipts: Ledger["receipts"] | undefined;
  const ledger: Ledger = {
    names,
    has: (name) => names.has(name) || names.has(name.normalize()),
    warnings: [...conflictIn(project, project.ledger, nameText), ...conflictIn(project, project.sums, sumText)],
    get sums() {
      sums ??= parseSums(sumText);
      return sums;
    },
    get receipts() {
      receipts ??= listReceipts(project);
      return receipts;
    },
  };
  cached = { print, ledger };
  return ledger;
}

/** The names in the ledger of the commit that is checked out. */
export function committedNames({ root }: Project): Set<string> {
  return new Set(linesOf(askGit(root, "show", "HEAD:./.decree/processed.md") ?? ""));
}

function parseSums(text: string): Ledger["sums"] {
  const lines = Map.groupBy(linesOf(text), nameInSumLine);
  return new Map([...lines].map(([name, own]) => [name, own.map((line) => line.slice(0, 64))]));
}

/** Whether anything vouches that the migration was processed: a receipt, or a hash that 1.0 wrote. */
export function hasReceipt(ledger: Ledger, name: string): boolean {
  return ledger.receipts.has(receiptName(name)) || ledger.sums.has(name.normalize());
}

/** The hashes that a processed migration's text may have. */
export function recordedSums(project: Project, ledger: Ledger, name: string): string[] {
  const hash = readReceipt(project, name)?.hash;
  return hash ? [hash] : (ledger.sums.get(name.normalize()) ?? []);
}

/** Writes the receipts and then the names that are missing, so that a kill never leaves a name without its receipt. */
export function addToLedger(project: Project, entries: LedgerEntry[], known?: Ledger): void {
  if (entries.length === 0) return;
  withQueueLock(project, () => {
    const ledger = known ?? readLedger(project);
    // Should a write fail, the next reader must see the files as they are.
    cached = undefined;
    for (const { name, receipt } of entries) {
      if (!receipt) continue;
      writeAtomic(receiptFile(project, name), formatReceipt(receipt), { locked: true });
      ledger.receipts.add(receiptName(name));
    }
    const added = entries.filter(({ name }) => !ledger.has(name));
    appendLines(project.ledger, added.map(({ name }) => `${name}\n`).join(""));
    for (const { name } of added) ledger.names.add(name.normalize());
    backUp(project, entries);
    cached = { print: printOf(project), ledger };
  });
}

/** Makes migrations pending again. */
export function removeFromLedger(project: Project, names: string[]): void {
  if (names.length === 0) return;
  const unwanted = new Set(names.map((name) => name.normalize()));
  backUp(project, [], names);
  removeLines(project, project.ledger, (line) => unwanted.has(line));
  removeLines(project, project.sums, (line) => unwanted.has(nameInSumLine(line)));
  for (const name of names.filter((each) => !each.includes("/"))) removeFile(receiptFile(project, name));
}

/** Resolves a merge conflict in the way that it is read: both sides stay. */
export function removeConflictMarkers(project: Project): void {
  for (const path of [project.ledger, project.sums]) removeLines(project, path, isMarker);
}

const backupFile = (project: Project): string => `${project.state}/ledger.jsonl`;

/** Notes changes in the private backup, from which the lines that vanish during a run are known, even after a crash. */
export function backUp(project: Project, added: LedgerEntry[], removed: string[] = []): void {
  const lines = backupLines(project, [...added, ...removed.map((name) => ({ name, removed: true }))]);
  // The first line break parts these lines from one that a full disk has torn.
  withFile(backupFile(project), "a", (fd) => writeSync(fd, `\n${lines}`));
}

export function replaceBackup(project: Project, entries: LedgerEntry[]): void {
  writeIfChanged(backupFile(project), backupLines(project, entries));
}

function backupLines(project: Project, entries: LedgerEntry[]): string {
  const branch = currentBranch(project.root);
  return entries.map((entry) => `${JSON.stringify({ ...entry, branch })}\n`).join("");
}

/** The ledger as decree last knew it, by name. Only what decree recorded on this machine has its receipt. */
export function readBackup(project: Project): Map<string, LedgerEntry> {
  const entries = new Map<string, LedgerEntry>();
  for (const line of (readText(backupFile(project)) ?? "").split("\n")) {
    const entry = line === "" ? undefined : parseJson<LedgerEntry & { removed?: true }>(line);
    if (entry?.removed) entries.delete(entry.name.normalize());
    else if (entry) entries.set(entry.name.normalize(), entry);
  }
  return entries;
}

const nameInSumLine = (line: string): string => line.slice(64).trimStart();
const readWhole = (project: Project, path: string): string =>
  ifExists(() => readUserText(path, shown(project, path), 256 * MIB)) ?? "";

const trimmedLines = (text: string): string[] =>
  text.split(text.includes("\r") ? /\r\n?|\n/ : "\n").map((line) => line.trim());
const hasMarkers = (text: string): boolean => ["<", "=", ">"].some((char) => text.includes(char.repeat(7)));
const isMarker = (line: string): boolean => /^([<=>|])\1{6}( |$)/.test(line);

/** Both sides of a merge conflict count: what either branch has run must not run again. */
function linesOf(text: string): string[] {
  const lines = trimmedLines(text.normalize()).filter(Boolean);
  return hasMarkers(text) ? lines.filter((line) => !isMarker(line)) : lines;
}

function conflictIn(project: Project, path: string, text: string): Problem[] {
  if (!hasMarkers(text)) return [];
  const line = trimmedLines(text).findIndex(isMarker) + 1;
  const cause = "this file has a merge conflict; the lines of both sides count as processed";
  const next = "The marker lines are gone once `decree process` or `decree skip` has run. Then `git add` the file.";
  return [{ file: shown(project, path), line, cause, next }];
}

function appendLines(path: string, lines: string): void {
  if (lines === "") return;
  withFile(path, "a+", (fd) => {
    const [last = 10] = readBytes(fd, -1, 1);
    const bytes = Buffer.from(last === 10 ? lines : `\n${lines}`);
    const written = writeSync(fd, bytes);
    if (written === bytes.length) return;
    // Half a name would stay in the ledger for good.
    ftruncateSync(fd, fstatSync(fd).size - written);
    throw Object.assign(new Error("short write"), { code: "ENOSPC", path });
  });
}

function removeLines(project: Project, path: string, unwanted: (line: string) => boolean): void {
  const lines = readWhole(project, path).split(/(?<=\n|\r(?!\n))/);
  const kept = lines.filter((line) => !unwanted(line.trim().normalize()));
  if (kept.length < lines.length) rewriteUserFile(path, kept.join(""));
}
