import { oneLine } from "./output.ts";

const VERDICT = /^[^\p{L}\n]*verdict[*_`\s]*:[*_`\s]*(\p{L}+)[*_`]*/gimu;

/** Why the AI cannot go on, if its last verdict is BLOCKED. The reason may follow the verdict, or stand before it. */
export function blockedFault(answer: string): string | undefined {
  const end = answer.slice(-20_000);
  const verdict = [...end.matchAll(VERDICT)].at(-1);
  if (verdict?.[1]?.toUpperCase() !== "BLOCKED") return undefined;
  const paragraphs = end.slice(0, verdict.index).split(/\n\s*\n/);
  const after = end.slice(verdict.index + verdict[0].length).replace(/^[\s:.,–—-]+/, "");
  const reason = [...paragraphs, after].findLast((text) => /[\p{L}\p{N}]/u.test(text));
  return reason && `the AI is blocked: ${oneLine(reason.trim(), 500)}`;
}
