import { cut, singleSpaced } from "../os/text.ts";

/** A tool's or a model's text, made fit for a line of a report. */
export function oneLine(text: string, length = 300): string {
  const flat = singleSpaced(Bun.stripANSI(cut(text.trim(), 4 * length)));
  return flat.length > length ? `${cut(flat, length - 1)}…` : flat;
}
