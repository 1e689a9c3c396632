// Reads a reviewer's answer. Models dress their lines in markdown, so that is looked through.

export interface Review {
  verdict?: "PASS" | "FAIL";
  /** The answer without its verdict and its ALLOWED and NOTE lines. */
  findings: string;
  allowed: { glob: string; quotation: string }[];
  notes: string[];
}

const LABELLED = /^[\s>*_`#+•-]*(?:\d+[.)] *)?[*_`]*(VERDICT|ALLOWED|NOTE)[*_`]*:(?:\*\*(?= )|__(?= ))?\s*(.*?)\s*$/i;
const ALLOWANCE = /^[`"'<]?(.+?)[`"'>]?\s*[:—–]\s*[*_]*["“„«'‘](.*)["”“»'’]/;

export function readReview(answer: string): Review {
  const review: Review = { findings: "", allowed: [], notes: [] };
  let inFence = false;
  for (const line of answer.split(/\r?\n/)) {
    if (/^\s*(```|~~~)[^`]*$/.test(line)) inFence = !inFence;
    const [, label = "", rest = ""] = LABELLED.exec(line) ?? [];
    const kind = label.toUpperCase();
    const [, glob, quotation = ""] = (kind === "ALLOWED" && ALLOWANCE.exec(rest)) || [];
    // The findings that follow a FAIL may quote another verdict.
    const isQuoted = review.verdict === "FAIL" && (inFence || /^\s*>/.test(line));
    // A pass counts only at the end, so that one which is taken back decides nothing.
    if (kind === "VERDICT" && !isQuoted)
      review.verdict = /^[\W_]*(PASS|FAIL)[\W_]*$/i.exec(rest)?.[1]?.toUpperCase() as Review["verdict"];
    else if (glob) review.allowed.push({ glob: glob.replace(/^\.\//, ""), quotation });
    else if (kind === "NOTE") review.notes.push(...(/^\W*(none)?\W*$/i.test(rest) ? [] : [rest]));
    else {
      review.findings += `${line}\n`;
      if (/[\p{L}\p{N}]/u.test(line) && review.verdict === "PASS") review.verdict = undefined;
    }
  }
  return { ...review, findings: review.findings.trim() };
}

const FILLER = /^(a|an|and|as|be|by|for|in|is|it|of|on|or|that|the|this|to|with)$/;

/** Whether these words stand in the message, in a row, however either is wrapped, marked up or capitalised. */
export function isQuotedFrom(message: string, quotation: string): boolean {
  const wordsOf = (text: string): string[] =>
    text
      .normalize("NFKC")
      .toLowerCase()
      .match(
        /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}]|(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}])[\p{L}\p{M}\p{N}])+/gu,
      ) ?? [];
  const words = wordsOf(quotation);
  return words.some((word) => !FILLER.test(word)) && ` ${wordsOf(message).join(" ")} `.includes(` ${words.join(" ")} `);
}
