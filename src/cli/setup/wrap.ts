import { isTerminal } from "../terminal.ts";

/** Breaks prose to fit a terminal, leaving `margin` columns for what stands to its left. Piped text stays whole. */
export function wrap(text: string, margin = 4): string {
  if (!isTerminal(1)) return text;
  return Bun.wrapAnsi(text, Math.max(20, Math.min(process.stdout.columns || 80, 100) - margin));
}
