import { fstatSync } from "node:fs";
import type { Colors } from "picocolors/types";
import { cut, printable, printableLine } from "../os/text.ts";
import { describeProblem, type Problem } from "../os/user-error.ts";

export const CTRL_C = "\x03";

/** Avoids `process.stdout` and `node:tty` unless it must: loading them costs more than a short command. */
export function isTerminal(fd: 0 | 1 | 2): boolean {
  return fstatSync(fd).isCharacterDevice() && (require("node:tty") as typeof import("node:tty")).isatty(fd);
}

/** Whether a person is there to answer. Nothing asks a question otherwise. */
export function canAsk(): boolean {
  return isTerminal(0) && isTerminal(1);
}

/** Whether stdout and stderr go to one place, such as a terminal. */
export function outputsAreJoined(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return out.dev === err.dev && out.ino === err.ino;
}

const wantsColor = !process.argv.includes("--no-color") && !process.env.NO_COLOR && process.env.TERM !== "dumb";

/** picocolors touches `process.stdout` as it loads, so without colour every style is simply `String`. */
export const color: Colors =
  wantsColor && isTerminal(1)
    ? (require("picocolors") as typeof import("picocolors")).createColors(true)
    : new Proxy({} as Colors, { get: () => String });

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

export function problemLine(level: "error" | "warning", problem: Problem): string {
  const paint = level === "error" ? color.red : color.yellow;
  return `${paint(`${level}:`)} ${printable(describeProblem(problem))}`;
}

export function printProblem(level: "error" | "warning", problem: Problem): void {
  // With "%s", Bun neither colours the line red nor reads a percent sign in it.
  console.error("%s", problemLine(level, problem));
}

export function printWarnings(problems: Problem[]): void {
  for (const problem of problems) printProblem("warning", problem);
}

/** A value from a file, which may hold anything, as one short line. */
export function cell(value: unknown, length = 300): string {
  const text = typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
  const kept = cut(text, length);
  return printableLine(kept) + (kept.length < text.length ? "…" : "");
}

/** Cuts text, which may be coloured, to a width on the screen. */
export function shorten(text: string, width: number): string {
  if (width <= 0) return "";
  const kept = Bun.sliceAnsi(text, 0, width, "…");
  // A wide character that straddles the edge is kept whole.
  return Bun.stringWidth(kept) > width ? shorten(text, width - 1) : kept;
}

export const widest = (texts: string[]): number =>
  texts.reduce((most, text) => Math.max(most, Bun.stringWidth(text)), 0);

export const pad = (text: string, width: number): string =>
  text + " ".repeat(Math.max(0, width - Bun.stringWidth(text)));

/** Joins the parts that are there. */
export function joined(parts: Part[], separator = "\n"): string {
  return parts.filter(Boolean).join(separator);
}

/** A piece of text that a condition may have left out. */
export type Part = string | false | null | undefined;

export const GAP = "  ";
/** A last column is wrapped where it stands only if it has this much room. */
const LEAST_ROOM = 30;

/** Lines up rows of cells, which may be coloured. */
export function columns(rows: string[][], indent = "  "): string {
  return tableRows(rows, indent, screenWidth()).join("\n");
}

/** The text of each row. Columns that do not fit `width` go below the others, in every row alike. */
export function tableRows(rows: string[][], indent: string, width: number): string[] {
  const length = rows.reduce((most, row) => Math.max(most, row.length), 0);
  const widths = Array.from({ length }, (_, column) => widest(rows.map((row) => row[column] ?? "")));
  const aligned = (cells: string[]): string =>
    (indent + cells.map((text, column) => pad(text, widths[column] ?? 0)).join(GAP)).trimEnd();
  const startOf = (column: number): number =>
    widths.slice(0, column).reduce((sum, each) => sum + each + GAP.length, indent.length);
  const tooWide = widths.findIndex((each, column) => startOf(column) + each > width);
  if (tooWide < 0) return rows.map(aligned);
  if (tooWide > 0 && tooWide === widths.length - 1 && width - startOf(tooWide) >= LEAST_ROOM) {
    return rows.map((row) => wrapLine(aligned(row), width, " ".repeat(startOf(tooWide))));
  }
  const [kept, below] = [Math.max(1, tooWide), indent + GAP];
  return rows.map((row) => {
    const rest = row.slice(kept).filter((text) => Bun.stringWidth(text) > 0);
    const lines = [aligned(row.slice(0, kept)), ...(rest.length > 0 ? [below + rest.join(GAP)] : [])];
    return lines.map((line) => wrapLine(line, width, below)).join("\n");
  });
}

/** Piped text stays whole, for scripts to read. */
export function screenWidth(): number {
  return isTerminal(1) ? Math.max(20, process.stdout.columns || 80) : Number.POSITIVE_INFINITY;
}

/** Breaks prose to fit a terminal, leaving `margin` columns for what stands to its left. */
export function wrap(text: string, margin = 4): string {
  const width = screenWidth();
  return Number.isFinite(width) ? wrapLine(text, Math.min(width, 100) - margin, "") : text;
}

/** Fits a report to the terminal. A broken line goes on a little further in than it began. */
export function wrapReport(text: string, width: number = screenWidth()): string {
  return text.replace(/^( *).*/gm, (line, indent: string) => wrapLine(line, width, `${indent}  `));
}

/**
 * Breaks at spaces, and starts each further line with `indent`. A `command` or a word that is too long stays whole
 * and is left for the terminal to fold, so that it can still be copied.
 */
export function wrapLine(line: string, width: number, indent: string): string {
  if (Bun.stringWidth(line) <= width) return line;
  const [first = "", ...words] = line.match(/ *(?:`[^`]*`|[^ ])+/g) ?? [];
  const lines = [first];
  for (const word of words) {
    const longer = lines.at(-1) + word;
    if (Bun.stringWidth(longer) <= width) lines[lines.length - 1] = longer;
    else lines.push(indent + word.trimStart());
  }
  return lines.join("\n");
}
