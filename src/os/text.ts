import { closest, distance } from "fastest-levenshtein";

/** The candidate that `word` is probably a slip for. */
export function nearestWord(word: string, candidates: readonly string[], maxEdits = 3): string | undefined {
  if (candidates.length === 0 || word.length > 200) return undefined;
  const lowered = candidates.map((candidate) => candidate.toLowerCase());
  const best = closest(word.toLowerCase(), lowered);
  return distance(word.toLowerCase(), best) <= maxEdits ? candidates[lowered.indexOf(best)] : undefined;
}

/** The next step after a slip, or undefined if no candidate is near. */
export function didYouMean(word: string, candidates: readonly string[], maxEdits?: number): string | undefined {
  const meant = nearestWord(word, candidates, maxEdits);
  return meant ? `Did you mean '${meant}'?` : undefined;
}

export function count(n: number, noun: string): string {
  return `${n} ${noun}${n === 1 ? "" : "s"}`;
}

/** The first few names, and how many more there are. */
export function someOf(names: readonly string[], most = 5): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** Cuts to `length` characters, never inside one. */
export function cut(text: string, length: number): string {
  return text.length <= length ? text : [...text.slice(0, 2 * length)].slice(0, length).join("");
}

/** Makes each run of white space, line breaks included, one space. */
export function singleSpaced(text: string): string {
  return text.replace(/\s+/g, " ");
}

/** The last line that is not blank. */
export function lastLineOf(text: string): string {
  return text.trimEnd().split("\n").at(-1) ?? "";
}

/** Lower-case words joined by dashes, for a file name. */
export function slugOf(text: string, length: number): string {
  const words =
    cut(text, 500)
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return cut(words.join("-"), length).replace(/-$/, "");
}

/** Makes control characters visible, so that a name or a title cannot steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function printableLine(text: string): string {
  return printable(singleSpaced(text));
}

/** Replaces each `{name}` in one pass, so that braces inside a value stay text. */
export function fillTemplate(template: string, values: Record<string, () => string>): string {
  return template.replace(/\{(\w+)\}/g, (whole, name: string) =>
    Object.hasOwn(values, name) ? (values[name]?.() ?? "") : whole,
  );
}

/** One shell word that stands for exactly this text. */
export function shellWord(text: string): string {
  return /^[\w./@:=+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Reads the ways people write a switch. */
export function parseSwitch(text: string): boolean | undefined {
  if (/^(true|yes|on)$/i.test(text.trim())) return true;
  return /^(false|no|off)$/i.test(text.trim()) ? false : undefined;
}

/** A short checksum that is the same in every release. */
export function shortSum(text: string): string {
  return Bun.SHA256.hash(text, "hex").slice(0, 16);
}
