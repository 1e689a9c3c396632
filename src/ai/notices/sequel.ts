import { splitLead } from "./lead.ts";
import { anyOf } from "./patterns.ts";
import { COMMENTARY } from "./wording.ts";

/** What a notice goes on to say after its first clause. */
const SEQUEL = anyOf(
  /reset|again|retry|available|wait|until|renew|refresh|continue|resume|back\b|remaining|window/,
  /limit|quota|usage|credit|plan\b|billing|access|token/,
  /upgrade|visit|please|admin|switch|contact|learn more|log ?in|sign in|key\b|http/,
  /^\W*(?:\d{10}|\/\w)/, // an epoch, or a slash command
);
const CLAUSE_END = /(?<!\b[ap]\.m|\b[A-Z][a-z]{2}|approx)[.!?] | [·∙•|—–-] |(?<=reached|limit|exceeded)[:,;] /;
/** The two sides of a line break that a narrow terminal put inside a sentence. */
const CUT_SHORT = /(?:\b(?:your|usage|resets?|again|try|at|in|on|after)|[·∙,])$/;
const REST_OF_TIME = /^(?:\(\w+(?:\/[\w+-]+)*\)|[AP]M\b|\d+ (?:hour|minute|second))/;
/** A response header or a field, after which the reset may still come. */
const HEADER = /^(?!session)[\w-]+(?: \w+)?: \S+$/i;

/** Joins to a notice's first line those of the next that belong to it. `taken` counts the first too. */
export function joinSequel(first: string, next: string[], withHeaders: boolean): { text: string; taken: number } {
  let [text, taken] = [first, 1];
  for (const line of next) {
    const wrapped = CUT_SHORT.test(text) || REST_OF_TIME.test(line);
    if (line === first || !(wrapped || isSequel(line) || (withHeaders && HEADER.test(line)))) break;
    text += wrapped || /\W$/.test(text) ? ` ${line}` : `. ${line}`;
    taken++;
  }
  return { text, taken };
}

/** Whether all that follows the first clause is what a notice would say next. */
export function isOnlyNotice(line: string): boolean {
  return splitLead(line).body.split(CLAUSE_END).slice(1).every(isSequel);
}

function isSequel(clause: string): boolean {
  return SEQUEL.test(clause) && !COMMENTARY.test(clause);
}
