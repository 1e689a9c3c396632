import { existsSync, fstatSync, ftruncateSync, writeSync } from "node:fs";
import { ifExists, MIB, readBytes, withFile } from "../os/files.ts";
import { withFolderLock } from "../os/lock.ts";
import type { Problem } from "../os/user-error.ts";
import { readUserText } from "../os/user-text.ts";
import { rewriteUserFile, writeIfChanged } from "../os/writes.ts";
import { type Project, shown, stateFile } from "./layout.ts";

/** `processed.md` and `processed.sum`. */
export interface Ledger {
  names: Set<string>;
  /** After a merge, one name may have a hash from each side. */
  sums: Map<string, string[]>;
  warnings: Problem[];
}

export interface LedgerEntry {
  name: string;
  sum?: string;
}

/** A migration's hash, whatever its line ends. Reading has already dropped a BOM. */
export function contentSum(text: string): string {
  return Bun.SHA256.hash(text.includes("\r") ? text.replace(/\r\n?/g, "\n") : text, "hex");
}

export function readLedger(project: Project): Ledger {
  const [nameText, sumText] = [readWhole(project, project.ledger), readWhole(project, project.sums)];
  let sums: Ledger["sums"] | undefined;
  return {
    names: new Set(linesOf(nameText)),
    warnings: [...conflictIn(project, project.ledger, nameText), ...conflictIn(project, project.sums, sumText)],
    // On demand: `status` seldom needs a hash.
    get sums() {
      sums ??= parseSums(sumText);
      return sums;
    },
  };
}

function parseSums(text: string): Ledger["sums"] {
  const sums = new Map<string, string[]>();
  for (const line of linesOf(text)) {
    const name = nameInSumLine(line);
    const sum = line.slice(0, 64);
    if (!sums.get(name)?.push(sum)) sums.set(name, [sum]);
  }
  return sums;
}

/** Every change to the ledger happens inside this, since `skip` and `retry` may run beside a runner. */
export function withLedgerLock<T>(project: Project, change: () => T): T {
  return withFolderLock(stateFile(project, ""), change);
}

/** Appends what `ledger` lacks, to it and to the files. Hashes go first: a name must never stand without its own. */
export function addToLedger(project: Project, ledger: Ledger, entries: LedgerEntry[]): void {
  let [sumLines, nameLines] = ["", ""];
  for (const { name, sum } of entries) {
    const known = ledger.sums.get(name) ?? [];
    if (sum !== undefined && !known.includes(sum)) {
      ledger.sums.set(name, [...known, sum]);
      sumLines += `${sum}  ${name}\n`;
    }
    if (!ledger.names.has(name)) nameLines += `${name}\n`;
    ledger.names.add(name);
  }
  appendLines(project.sums, sumLines);
  appendLines(project.ledger, nameLines);
  if (existsSync(ledgerCopy(project))) appendLines(ledgerCopy(project), nameLines);
}

/** Marks migrations as pending again. */
export function removeFromLedger(project: Project, names: string[]): void {
  const unwanted = new Set(names);
  for (const path of [ledgerCopy(project), project.ledger]) removeLines(project, path, (line) => unwanted.has(line));
  removeSums(project, names);
}

/** Resolves a merge conflict in the way that it is read: both sides stay. */
export function removeConflictMarkers(project: Project): void {
  for (const path of [project.ledger, project.sums]) removeLines(project, path, isMarker);
}

export function removeSums(project: Project, names: string[]): void {
  const unwanted = new Set(names);
  removeLines(project, project.sums, (line) => unwanted.has(nameInSumLine(line)));
}

/** The names as they stood before the latest run, with every change that decree has made since. */
export function ledgerCopy(project: Project): string {
  return `${project.state}/ledger-copy`;
}

export function saveLedgerCopy(project: Project, { names }: Ledger): void {
  writeIfChanged(ledgerCopy(project), [...names, ""].join("\n"));
}

export function readLedgerCopy(project: Project): string[] | undefined {
  return existsSync(ledgerCopy(project)) ? linesOf(readWhole(project, ledgerCopy(project))) : undefined;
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
  const lines = trimmedLines(text).filter(Boolean);
  return hasMarkers(text) ? lines.filter((line) => !isMarker(line)) : lines;
}

function conflictIn(project: Project, path: string, text: string): Problem[] {
  if (!hasMarkers(text)) return [];
  const line = trimmedLines(text).findIndex(isMarker) + 1;
  const cause = "this file has a merge conflict; the lines of both sides count as processed";
  return [
    {
      file: shown(project, path),
      line,
      cause,
      next: "The marker lines are gone once `decree process` or `decree skip` has run. Then `git add` the file.",
    },
  ];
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
  const kept = lines.filter((line) => !unwanted(line.trim()));
  if (kept.length < lines.length) rewriteUserFile(path, kept.join(""));
}
