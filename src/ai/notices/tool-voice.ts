import type { Notice } from "./classify.ts";
import * as says from "./wording.ts";
import { AI_NAME, anyOf, anyWord, atStart } from "./wording.ts";

const TEST_NAME = /^[✕✗✘✖×●] [a-z]+ |[([][\d.]+ ?m?s[)\]]$| \.\.\. (?:ok|FAILED)|\b(?:PASSED|FAILED)$| [›>] /;
/** A shell's complaint, as a diff, a comment or a test shows it. */
const QUOTED = /^[+>#"`-](?!bash)|["`]|expected/i;

/** Whether a flattened line opens as a tool's own notice of this kind does, and is no other program's. */
export function isToolSpeaking(line: string, notice: Notice): boolean {
  if (notice.kind === "missing") return !QUOTED.test(line);
  if (TEST_NAME.test(line)) return false;
  if (notice.kind === "limit")
    return isLimitBody(line) ?? reportsLimit(splitPrefix(line), notice.resetAt !== undefined);
  const split = splitPrefix(line);
  const isFault = ["logged-out", "no-credit", "account", "model", "version"].includes(notice.kind);
  return isFault && !says.COMMENTARY.test(split.body) && (OWN_SENTENCE.test(split.body) || reportsAccount(split));
}

/** Whether a line has an AI's name, or words that only an AI tool uses. */
export function namesAi(line: string): boolean {
  return SIGNATURE.test(line) || AI_ACCOUNT.test(line);
}

/** How the tools' own sentences begin, where the fault comes later in them or names no tool. */
const OWN_SENTENCE = atStart(
  /failed to (?:authenticate[:.] (?:oauth|api error)|refresh oauth token)|oauth (?:refresh failed for|token (?:has )?(?:expired|revoked))/,
  /claude code can't use|there's an issue with the selected model|usage credits required|manual authorization is required/,
  /to use codex with|you hit your spend cap|you are not licensed to use copilot|you've run out of your included ai/,
  /your prepayment credits|model not found: \S+\/|you exceeded your current quota, please check your plan/,
);

/** A name inside a path, such as /home/pi or .claude/, says nothing. */
const AI_NAMED = `(?<![\\w/.@-])${AI_NAME}\\b(?![/@])`;
const ACCOUNT_OPENING = atStart(
  `(?:your |the |you are |you're )?(?:${says.LOGGED_OUT.source}|${says.NO_CREDIT.source}|${says.ACCOUNT.source})`,
);
const AI_ACCOUNT = anyOf(
  AI_NAMED,
  /(?:run|use) '?\/login|\b(?:COPILOT|GEMINI)_\w+|x-api-key|"authentication_error"|insufficient_quota|\[API Error:/,
  /incorrect api key provided|unexpected status 401 .*\/responses|access token could not be refreshed|no api key found for/,
  /credit balance is too low|check your plan and billing|402 you have no quota|out of (?:usage credits|extra usage)/,
  /^error: no authentication information found|^API Error: 403 Request not allowed/,
);

function reportsAccount({ line, prefix, body }: SplitLine): boolean {
  const opens = ACCOUNT_OPENING.test(body) || (body !== "" && /\b40[1-4]\b/.test(prefix));
  return opens && AI_ACCOUNT.test(line);
}

/** For a line that holds an API's error body with no sentence: whether it is that and no more. */
function isLimitBody(line: string): boolean | undefined {
  const json = line.replace(/^[\w :]{0,40}(?=\{"(?:type|error)")/, "");
  if (!/^(?!\w).*"(?:type|code)": ?"usage_limit_reached"/.test(json)) return undefined;
  return line.endsWith("}") && /^(?:(?:\w+ )?error: |\d+:? )*\{"(?:type|error)"/i.test(line);
}

const LIMIT_CLAUSE = anyOf(
  says.YOU_HIT,
  says.FEW_WORDS + says.LIMIT_HIT.source,
  /out of (?:\w+ )?usage|too many tokens per day|(?:hit|reached|exceeded) your (?:\w+ ){0,3}limit/,
  says.ACCOUNT_LIMIT,
);
/** "Limit reached?" and "limit reached: false" report nothing. */
const AS_A_VALUE = / ?[?=]|: (?:true|false|yes|no|\d{1,2})$/;
const CLAUSE_IS_OVER = anyOf(
  /$| ?[^\w\s'"`]|["'][,}]|"$/,
  / (?:for|on|of|until|till|and|that|which|this|today|with|resets?|retry|try|please)\b/,
);
const LIMIT_OPENING = atStart(`(?:${LIMIT_CLAUSE.source})(?!${AS_A_VALUE.source})(?=${CLAUSE_IS_OVER.source})`);
/** Words that make a sentence one about limits, and not a report of one. */
const ABOUT = anyWord(
  "when|if|once|after|before|whether|should|(?<!have )no|not|never",
  "handles?|handled|detects?|tests?|expected|mock|fake|simulated?|shows?|prints?|returns?|fix|add",
);
const OTHER_SUBJECT = anyWord(
  "disk|storage|memory|cpu|heap|bandwidth|inodes?|files?|uploads?|downloads?|cache|database|retry limit|time limit",
  "pull|docker|npm|registry|lfs|codespaces|actions|artifacts?|secondary|github api|builds?|deploy\\w*",
  "e-?mails?|sms|transfer|withdrawal|(?:for|of) (?:user|tenant|customer|client)|(?:user|tenant|customer) #?\\d+",
);
const AI_LIMIT = anyOf(
  AI_NAMED,
  /\bmodels?\b|\btokens\b|premium request|\/upgrade|\/extra-usage/,
  /rate_limit_error|API Error: \d|\[API Error|API Error: Request rejected/,
);
/** Phrases by which a tool's notice is known even when it names no tool. */
const SIGNATURE =
  /your (?:usage|limit) will reset at |[·∙] resets |\blimits reset at |reached\|\d{10}|\byou've hit your (?:usage )?limit/i;

function reportsLimit(split: SplitLine, timed: boolean): boolean {
  const { line, prefix, body } = split;
  const opening = (LIMIT_OPENING.exec(body) ?? ACCOUNT_OPENING.exec(body))?.[0];
  if (!opening || ABOUT.test(opening) || says.COMMENTARY.test(body)) return false;
  // A log line's fields, such as agent=build, do not say whose limit it is.
  const subject = (prefix + body.slice(0, opening.length + 25)).replace(/\b\w+=\w+/g, "");
  if (OTHER_SUBJECT.test(subject)) return false;
  const signed = AI_LIMIT.test(line) || SIGNATURE.test(body) || says.ACCOUNT_LIMIT.test(opening);
  return signed || soundsLikePlan(split, opening, timed);
}

/** The words of a plan's limit. With any other, as in "Netlify usage limit exceeded", it may be another product's. */
const PLAN_WORD = anyOf(
  says.PERIOD,
  /you\S*|have|has|been|is|are|was|the|an?|all|of|out|run|up|at|over|hit|reached|exceeded|exhausted|used|limited/,
  /subscription|free|pro|max|plus|team|plan\S*|org\S*|account\S*|workspace|current|included|extra|api/,
  /usage|credits|spend|spending|messages?|tokens?|requests?|rate|limits?|quota|cap|allowance/,
);
const ONLY_PLAN_WORDS = atStart(`(?:(?:${PLAN_WORD.source})(?: |$))+$`);

/** With no sign of an AI, the wording must decide. */
function soundsLikePlan({ line, body, foreignPrefix }: SplitLine, opening: string, timed: boolean): boolean {
  const personal = /^you/i.test(opening);
  if (foreignPrefix && !personal) return false;
  if (/usage/i.test(opening)) return personal || ONLY_PLAN_WORDS.test(opening);
  if (!ONLY_PLAN_WORDS.test(opening) || OTHER_SUBJECT.test(line)) return false;
  const namesPlan = says.PLAN_LIMIT.test(opening) || /^limit reached [·∙]/i.test(body);
  const countsHours = /\d[- ]?h/.test(opening);
  return countsHours || [personal, namesPlan, timed].filter(Boolean).length >= 2;
}

const LABEL = `(?:${AI_NAME}|ai|api|cli|code|error|fatal|warn|warning|info|stderr|stream|model|call|execution|request|rejected|failed|last)`;

/** What tools and wrapper scripts put before a notice. Quotes, bullets and diff marks are not among them. */
const TOOL_PREFIX = atStart(
  /[⎿■●│✕✗✘✖×⚠❌⛔🚫⏳·∙]+|\ufe0f|sorry,|oops[,!]/u,
  /\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*Z?\]?/, // [2027-01-02T07:59:58]
  `\\[${LABEL}(?:[ :/-]${LABEL})*\\]`, // [claude]
  `\\[?${LABEL}(?: ${LABEL}){0,3}(?: \\(\\d+\\))?(?::| [·|-](?= ))`, // API Error:
  /(?:error|fatal|warn|warning)(?= (?!code|when))/,
  /(?:\w+QuotaError|_ApiError|AI_\w+Error|ProviderAuthError|RESOURCE_EXHAUSTED):/,
  /(?:unexpected status |HTTP )?4\d\d(?: (?:too many requests|unauthorized|payment required|forbidden))?(?::| -)?(?= )/,
  /error when talking to gemini api.{0,300}?\.json/,
  /failed to get response from the AI model.{0,120}?last error:/, // copilot
  /timestamp=\S+ level=ERROR .*?error\.error="/, // opencode's log
  /\{(?=["'](?:type|error)["']).*?["']message["']: ?["']/, // an API's error body, up to its message
);

/** What any program may print there. */
const OTHER_PREFIX = atStart(
  /\[(?!fail|pass|test|ok\b)[\w .:/-]{1,30}\](?!\()/, // [develop]
  /[\w./-]+\.(?:sh|bash|py):(?= )/, // develop.sh:
  /[\w ]{1,30}(?:\.{3,}|…)/, // Thinking...
  /(?!assert)[\w.]*(?:Error|Exception):/,
  `${AI_NAME} (?:\\w+ ){0,2}(?:returned|failed|exited|said)(?: \\w+){0,4}:`,
);

type SplitLine = ReturnType<typeof splitPrefix>;

/** Splits a flattened line where the labels end and the sentence begins. A foreign prefix could be any program's. */
export function splitPrefix(line: string) {
  let [body, foreignPrefix] = [line, false];
  for (let round = 0; round < 10; round++) {
    const pattern = [TOOL_PREFIX, OTHER_PREFIX].find((each) => each.test(body));
    if (!pattern) break;
    foreignPrefix ||= pattern === OTHER_PREFIX;
    body = body.replace(pattern, "").trimStart();
  }
  return { line, prefix: line.slice(0, line.length - body.length), body, foreignPrefix };
}
