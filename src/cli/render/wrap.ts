import { isTerminal } from "../terminal.ts";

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
