import { oneLine } from "./one-line.ts";

export const VERDICT_REQUEST = `End your final answer with a line of its own that is exactly \`VERDICT: PASS\` or \`VERDICT: FAIL\`.
Write PASS only if everything that was asked for holds. If anything is unfinished, failing or waiting on a question, say what, then write FAIL.`;

/** Why the answer is not a pass, or undefined if it is. Only the last line counts, with or without markdown around it. */
export function verdictFault(answer: string): string | undefined {
  const lines = answer
    .slice(-20_000)
    .split("\n")
    .filter((line) => /[\p{L}\p{N}]/u.test(line));
  const bare = (lines.at(-1) ?? "").replace(/[*_`#\s]/g, "");
  const verdict = /^verdict:(pass|fail)\.?$/i.exec(bare)?.[1]?.toUpperCase();
  if (verdict === "PASS") return undefined;
  const words = oneLine(lines.at(verdict ? -2 : -1) ?? "", 200);
  if (verdict) return `the AI's verdict was FAIL${words && `: ${words}`}`;
  return `the AI gave no verdict${words && `; its answer ends: ${words}`}`;
}
