import type { Notice } from "./classify.ts";
import { anyOf } from "./lines.ts";
import * as says from "./wording.ts";

const LABEL_WORD = `(?:${says.AI_NAME}|ai|api|cli|code|error|fatal|warn|warning|info|stderr|stream|model|call|execution|request|rejected|failed|last)`;
/** What tools and wrapper scripts put before a notice. Quotes, bullets and diff marks are not among them. */
const LEAD = atStart(
  /[⎿■●│✕✗✘✖×⚠❌⛔🚫⏳·∙]+|\ufe0f|sorry,|oops[,!]/u,
  /\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*Z?\]?/,
  `\\[${LABEL_WORD}(?:[ :/-]${LABEL_WORD})*\\]`,
  `\\[?${LABEL_WORD}(?: ${LABEL_WORD}){0,3}(?: \\(\\d+\\))?(?::| [·|-](?= ))|(?:error|fatal|warn|warning)(?= (?!code|when))`,
  /(?:\w+QuotaError|_ApiError|AI_\w+Error|ProviderAuthError|RESOURCE_EXHAUSTED):/,
  /(?:unexpected status |HTTP )?4\d\d(?: (?:too many requests|unauthorized|payment required|forbidden))?(?::| -)?(?= )/,
  /error when talking to gemini api.{0,300}?\.json|failed to get response from the AI model.{0,120}?last error:/,
  /timestamp=\S+ level=ERROR .*?error\.error="/,
  /\{(?=["'](?:type|error)["']).*?["']message["']: ?["']/,
);
/** A tag, a script's or an exception's name, or progress with no line break. Any program may print these. */
const STRANGE_LEAD = atStart(
  /\[(?!fail|pass|test|ok\b)[\w .:/-]{1,30}\](?!\()|[\w./-]+\.(?:sh|bash|py):(?= )|[\w ]{1,30}(?:\.{3,}|…)/,
  /(?!assert)[\w.]*(?:Error|Exception):/,
  `${says.AI_NAME} (?:\\w+ ){0,2}(?:returned|failed|exited|said)(?: \\w+){0,4}:`,
);
const ENDS_CLAUSE = `(?! ?[?=]|: (?:true|false|yes|no|\\d{1,2})$)(?=$| ?[^\\w\\s'"\`]|["'][,}]|"$| (?:for|on|of|until|till|and|that|which|this|today|with|resets?|retry|try|please)\\b)`;
const LIMIT_OPENING = atStart(
  `(?:${says.YOU_HIT.source}|(?:[\\w'.-]*\\w ){0,5}?${says.LIMIT_HIT.source}|out of (?:\\w+ )?usage|too many tokens per day|(?:hit|reached|exceeded) your (?:\\w+ ){0,3}limit|${says.ACCOUNT_LIMIT.source})${ENDS_CLAUSE}`,
);
const ACCOUNT_OPENING = atStart(
  `(?:your |the |you are |you're )?(?:${says.LOGGED_OUT.source}|${says.NO_CREDIT.source})`,
);

/** Words that make a sentence one about limits, and not a report of one. */
const ABOUT =
  /\b(?:when|if|once|after|before|whether|should|(?<!have )no|not|never|handles?|handled|detects?|tests?|expected|mock|fake|simulated?|shows?|prints?|returns?|fix|add)\b/i;
const OTHER_PROGRAM =
  /\b(?:disk|storage|memory|cpu|heap|bandwidth|inodes?|files?|uploads?|downloads?|pull|docker|npm|registry|lfs|codespaces|actions|artifacts?|cache|secondary|github api|builds?|deploy\w*|database|e-?mails?|sms|transfer|withdrawal|retry limit|time limit|(?:for|of) (?:user|tenant|customer|client)|(?:user|tenant|customer) #?\d+)\b/i;
/** A name inside a path, such as /home/pi or .claude/, says nothing. */
const AI_NAMED = `(?<![\\w/.@-])${says.AI_NAME}\\b(?![/@])`;
const AI_LIMIT = anyOf(
  AI_NAMED,
  /\bmodels?\b|\btokens\b|premium request|rate_limit_error|API Error: \d|\[API Error|API Error: Request rejected|\/upgrade|\/extra-usage/,
);
/** Turns of phrase by which a tool's notice is known even when it names no tool. */
const SIGNATURE =
  /your (?:usage|limit) will reset at |[·∙] resets |\blimits reset at |reached\|\d{10}|\byou've hit your (?:usage )?limit/i;
const AI_ACCOUNT = anyOf(
  AI_NAMED,
  /(?:run|use) '?\/login|\b(?:COPILOT|GEMINI)_\w+|x-api-key|"authentication_error"|insufficient_quota|\[API Error:/,
  /incorrect api key provided|unexpected status 401 .*\/responses|access token could not be refreshed|no api key found for/,
  /credit balance is too low|check your plan and billing|402 you have no quota|out of (?:usage credits|extra usage)/,
  /^error: no authentication information found/,
);
/** A plan's limit, named by nothing that could be another product's. */
const PLAN_NAME = new RegExp(
  `^(?:(?:${says.PERIOD}|you\\S*|have|has|been|is|are|was|the|an?|all|of|out|run|up|at|over|hit|reached|exceeded|exhausted|used|limited|` +
    "usage|extra|credits|api|subscription|free|pro|max|plus|team|plan\\S*|org\\S*|account\\S*|workspace|current|included|spend|spending|messages?|tokens?|requests?|rate|limits?|quota|cap|allowance)(?: |$))+$",
  "i",
);

/** What a notice goes on to say after its first clause. */
const SEQUEL =
  /reset|again|retry|upgrade|visit|please|admin|limit|quota|usage|credit|plan\b|billing|access|available|wait|until|renew|refresh|switch|contact|continue|resume|back\b|remaining|window|learn more|log ?in|sign in|key\b|token|http|^\W*(?:\d{10}|\/\w)/i;
const COMMENTARY =
  /\bI(?:'ve|'ll)? |\b(?:tests?|added|fixed|implemented|handled|parsed|banner|(?:is|was) (?:now|what|the (?:message|text|error))|now (?:shows|appears))\b|\bthe (?:worker|app|code|parser|user)\b|`/;
const TEST_NAME = /^[✕✗✘✖×●] [a-z]+ |[([][\d.]+ ?m?s[)\]]$| \.\.\. (?:ok|FAILED)|\b(?:PASSED|FAILED)$| [›>] /;

/** Whether a flattened line opens as a tool's own notice of this kind does, and is no other program's. */
export function isToolSpeaking(line: string, notice: Notice): boolean {
  if (notice.kind === "missing") {
    return says.MISSING.test(line.slice(-300)) && !/^[+>#"`-](?!bash)|["`]|expected/i.test(line);
  }
  if (TEST_NAME.test(line)) return false;
  const body = withoutLead(line);
  if (notice.kind === "logged-out" || notice.kind === "no-credit") {
    const opens = ACCOUNT_OPENING.test(body) || (/\b40[12]\b/.test(line.slice(0, -body.length)) && body !== line);
    return opens && AI_ACCOUNT.test(line) && !COMMENTARY.test(body);
  }
  if (notice.kind !== "limit") return false;
  if (
    /^(?!\w).*"(?:type|code)": ?"usage_limit_reached"/.test(line.replace(/^[\w :]{0,40}(?=\{"(?:type|error)")/, ""))
  ) {
    return line.endsWith("}") && /^(?:(?:\w+ )?error: |\d+:? )*\{"(?:type|error)"/i.test(line);
  }

  const opening = (LIMIT_OPENING.exec(body) ?? ACCOUNT_OPENING.exec(body))?.[0];
  if (!opening || ABOUT.test(opening) || COMMENTARY.test(body)) return false;
  // A log line's fields, such as agent=build, do not say whose limit it is.
  const subject = line.slice(0, line.length - body.length + opening.length + 25).replace(/\b\w+=\w+/g, "");
  if (OTHER_PROGRAM.test(subject)) return false;
  if (AI_LIMIT.test(line) || SIGNATURE.test(body) || says.ACCOUNT_LIMIT.test(opening)) return true;
  const personal = /^you/i.test(opening);
  if (!personal && body !== withoutLead(line, [LEAD])) return false;
  if (/usage/i.test(opening)) return personal || PLAN_NAME.test(opening);
  if (!PLAN_NAME.test(opening) || OTHER_PROGRAM.test(line)) return false;
  const plan = says.PLAN_LIMIT.test(opening) || /^limit reached [·∙]/i.test(body);
  const timed = notice.resetAt !== undefined;
  return /\d[- ]?h/.test(opening) || [personal, plan, timed].filter(Boolean).length >= 2;
}

/** Whether all that follows the first clause is what a notice would say next. */
export function isOnlyNotice(line: string): boolean {
  const [, ...clauses] = withoutLead(line).split(
    /(?<!\b[ap]\.m|\b[A-Z][a-z]{2}|approx)[.!?] | [·∙•|—–-] |(?<=reached|limit|exceeded)[:,;] /,
  );
  return clauses.every(continuesNotice);
}

export function continuesNotice(line: string): boolean {
  return SEQUEL.test(line) && !COMMENTARY.test(line);
}

function withoutLead(line: string, leads = [LEAD, STRANGE_LEAD]): string {
  let body = line;
  for (let round = 0; round < 10; round++) {
    const lead = leads.find((pattern) => pattern.test(body));
    if (!lead) break;
    body = body.replace(lead, "").trimStart();
  }
  return body;
}

function atStart(...parts: (RegExp | string)[]): RegExp {
  return new RegExp(`^(?:${anyOf(...parts).source})`, "i");
}
