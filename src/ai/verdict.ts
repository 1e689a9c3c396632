import { oneLine } from "./output.ts";
import type { CallRequest } from "./request.ts";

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

const VERDICT_REQUEST = `End your final answer with a line of its own that is exactly \`VERDICT: PASS\` or \`VERDICT: FAIL\`.
Write PASS only if everything that was asked for holds. If anything is unfinished, failing or waiting on a question, say what, then write FAIL.`;

export function withVerdictRequest(prompt: string, { verdict }: CallRequest): string {
  return verdict ? `${prompt.trimEnd()}\n\n${VERDICT_REQUEST}\n` : prompt;
}

/** Why the answer is not a pass, or undefined if it is. Only the last line counts, whatever its markdown. */
export function verdictFault(answer: string): string | undefined {
  const lines = answer
    .slice(-20_000)
    .split("\n")
    .filter((line) => /[\p{L}\p{N}]/u.test(line));
  const bare = (lines.at(-1) ?? "").replace(/[*_`#\s]/g, "");
  const verdict = /^verdict:(pass|fail|blocked)\.?$/i.exec(bare)?.[1]?.toUpperCase();
  if (verdict === "PASS") return undefined;
  const blocked = blockedFault(answer);
  if (blocked) return blocked;
  if (verdict === "BLOCKED") return "the AI's verdict was BLOCKED, but it gave no reason";
  const words = oneLine(lines.at(verdict ? -2 : -1) ?? "", 200);
  if (verdict) return `the AI's verdict was FAIL${words && `: ${words}`}`;
  return `the AI gave no verdict${words && `; its answer ends: ${words}`}`;
}
