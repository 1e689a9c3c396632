import { AI_TOOLS } from "../../project/config/ai-tools.ts";

const TOOL = `(?:${AI_TOOLS.join("|")})`;
export const AI_NAME = `(?:${AI_TOOLS.join("|")}|anthropic|openai|chatgpt|opus|sonnet|haiku|gpt)`;
export const PERIOD = "(?:(?:\\d+|five|seven)[- ]?(?:h|hours?|days?)|hourly|daily|weekly|monthly|session)";

export const FEW_WORDS = "(?:[\\w'.-]*\\w ){0,5}?";
const ALLOWANCE =
  "(?:limits?|quotas?|cap|capacity|allowance|allocation|usage(?: window)?|credits|messages|requests|tokens)\\b";
const USED = "(?:hit|reached|exceeded|exhausted|used up|used all(?: of)?|depleted|(?:run |ran )?out of)";

/** "You've hit your weekly limit" */
export const YOU_HIT = new RegExp(
  `you(?:'ve| have|'re| are|r \\w+ (?:has|is))?(?: now| already)? (?:${USED}|at|over) ${FEW_WORDS}${ALLOWANCE}(?: ${ALLOWANCE})*|` +
    "you(?:'re| are|'ve been| have been) rate[ -]limited|you have no usage left",
  "i",
);
/** "Weekly limit reached" */
export const LIMIT_HIT = new RegExp(`${ALLOWANCE} (?:(?:has|have) been |is |are |was )?${USED}\\b`, "i");
export const ACCOUNT_LIMIT = /(?:this request )?would exceed your account's (?:rate|usage) limit/i;

/** A plan's allowance, which is a limit however soon it resets. */
export const PLAN_LIMIT = anyOf(
  /usage[ _-]?(?:limit|cap|quota|allowance|left)|spend(?:ing)? (?:limit|cap)|(?:hit|reached) your limit/,
  `\\b(?:${PERIOD}|plan|opus|sonnet|premium requests?) (?:\\w+ ){0,2}(?:limit|quota|cap|allowance|usage)`,
  /reached today's|per[ _-]?day|\bstatus"?: ?"rejected"/,
  ACCOUNT_LIMIT,
);

export const THROTTLE = anyOf(
  /rate[ _-]?limit|too many requests|throttl|resource.{0,10}exhausted|limiting requests|quota exceeded for/,
  status("429"),
);
export const SURELY_BRIEF = /not your usage limit|per[ _-]?min|\b[TR]PM\b|concurren/i;

export const OUTAGE = anyOf(
  /overloaded|high (?:demand|load|traffic)|(?:at|no|over) capacity|(?:temporarily|service|currently) unavailable/,
  /server[ _](?:had an )?error|internal error|bad gateway|gateway time-?out|"(?:api_error|UNAVAILABLE)"[,}]/,
  /\bE(?:CONN(?:RESET|REFUSED|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH)\b/,
  /connection ?(?:error|refused|reset|closed|failed|lost|timed out)|(?:unable to|cannot|could not|failed to) connect/,
  /network (?:error|is unreachable)|fetch failed|socket hang up|request timed out|error sending request|dns error/,
  /stream (?:disconnected|closed|ended|idle timeout|was interrupted)|premature close|other side closed|^terminated$/,
  /capacity is unavailable|servers? (?:\w+ ){0,2}busy|no response from|went to sleep|websocket (?:closed|error)/,
  /provider returned (?:an? )?(?:error|empty)|upstream (?:connect|request failed)|(?:try|retry) your request/,
  status("5\\d\\d|408"),
);

/** The tool's own word that an error passes, whatever else it sounds like. */
export const TRANSIENT = /usually transient|another [\w ]{0,20}process is refreshing/i;

/** It is the message or the answer that was refused, so trying again as it is cannot help. */
export const REFUSED_CONTENT = anyOf(
  /content[ _-]?(?:filter|policy|management)|usage polic|safety (?:reasons|system|filter)|invalid[ _]prompt/,
  /(?:was|been) flagged|image poisoning|invalid image|reason: max_output_tokens|turn aborted|budget reached/,
);

/** Allowances that no wait brings back, though they are worded as limits. */
export const SPENT_FOR_GOOD = /increase your spend(?:ing)? (?:cap|limit)|spending limit for this session/i;
export const NO_ALLOWANCE = /\blimit: 0\b/i;

export const ACCOUNT = anyOf(
  /past due|(?:plan|subscription|trial|licen[cs]e) (?:has |is )?(?:ended|expired|inactive|required|been cancel)/,
  /(?:account|organi[sz]ation|workspace|project|access) (?:has been |is |was )(?:disabled|suspended|deactivated|on hold)/,
  /not (?:licensed|eligible|entitled)|(?:not included in|not available on) (?:your|the) [\w ]{0,30}plan|usage_not_included/,
  /to use \w+ with your [\w ]{0,20}plan|not allowed for this organi[sz]ation|(?:verify your|must be verified)/,
  /(?:country|region|location|territory) (?:is )?not supported|permission_(?:error|denied)/,
  status("403"),
);

export const MODEL = anyOf(
  /\bmodels?\b.{0,80}?(?:not found|(?:does|may) not exist|not (?:supported|available|enabled)|deprecated|retired)/,
  /(?:unknown|invalid|unsupported|no such|issue with the selected) model|model_?not_?(?:found|supported)/,
  /"not_found_error".{0,30}model|(?:API Error|404 Not Found): model:/,
);

export const VERSION = anyOf(
  /(?:requires|needs) a newer version|version \S* ?(?:of [\w ]{0,20})?is (?:too old|no longer supported|outdated)/,
  /(?:upgrade|update) to the latest|version_too_old|needs an update/,
);

/** What the tools' argument parsers say. One of them prints only its help. */
export const BAD_ARGUMENTS = anyOf(
  /\b(?:unknown|unexpected|unrecogni[sz]ed|invalid) (?:option|argument|flag|subcommand|values?)s?\b/,
  /\B--help +show help\b/,
);

export const NO_CREDIT = anyOf(
  /credit balance is too low|insufficient[ _](?:quota|credits?|balance|funds)|payment required|billing_(?:error|hard)/,
  /(?:quota exceeded|you exceeded your current quota)\W+(?:please )?check your plan|you have no quota/,
  /(?:you're |you are |your \w+ is )?out of (?:\w+ )?(?:credits|extra usage)|no (?:credits|payment method)/,
  /credits (?:are depleted|required)|run out of your included|out of budget/,
  status("402"),
);

export const LOGGED_OUT = anyOf(
  /not (?:logged|signed) in|not authenticated|unauthenticated|unauthori[sz]ed|(?:please )?(?:run|use) \/login/,
  /(?:invalid|incorrect|missing|expired|no) (?:x-)?(?:api[ _-]?key|bearer|auth(?:entication)?\b|credentials)/,
  /(?:api[ _-]?key|(?:oauth|access|refresh|auth\w*) token|login) (?:is |has |was |been )*(?:expired|revoked|invalid|not valid|missing|could not be refreshed)/,
  /authentication[ _](?:failed|error|required)|failed to authenticate|request had invalid authentication/,
  /oauth (?:session expired|refresh failed)|failed to refresh oauth|missing environment variable|manual authori[sz]ation/,
  /please (?:(?:log|sign) ?in|set an auth method|re-?authenticate)/,
  status("401"),
);

export const CONTEXT = anyOf(
  /(?:prompt|input|conversation) (?:is )?too long|context[ _](?:window|length|limit)|maximum context/,
  /token count .{0,30}exceeds|request[ _]too[ _]large/,
);

/** What bash, dash, zsh and env say, after their own name and line number. */
export const MISSING = new RegExp(
  `^(?:\\S.*: )?(?:['"]?(?:\\S*/)?${TOOL}['"]?: (?:command not found|not found)|command not found: ${TOOL})$|` +
    `^(?:\\S*env|\\S*timeout|.*: line \\d+): (?:failed to run command )?['"]?(?:\\S*/)?${TOOL}['"]?: No such file or directory$`,
);

/** A person's or an AI's remark on a notice, which a tool would not make. */
export const COMMENTARY = anyCased(
  /\bI(?:'ve|'ll)? |`/,
  /\b(?:tests?|added|fixed|implemented|handled|parsed|banner|the (?:worker|app|code|parser|user))\b/,
  /\b(?:(?:is|was) (?:now|what|the (?:message|text|error))|now (?:shows|appears))\b/,
);

/** An HTTP status, as opposed to the same digits in a port, a count or a line number. */
function status(code: string): string {
  return `(?:^|(?:status|code|http|error|rejected|failed)\\W{1,4})(?:${code})\\b(?![.,]\\d)`;
}

type Part = RegExp | string;

/** A pattern that matches any of the parts, in exactly their letter case. */
export function anyCased(...parts: Part[]): RegExp {
  return new RegExp(parts.map((part) => (typeof part === "string" ? part : part.source)).join("|"));
}

/** The same in any letter case, as are the rest. */
export function anyOf(...parts: Part[]): RegExp {
  return new RegExp(anyCased(...parts).source, "i");
}

export function atStart(...parts: Part[]): RegExp {
  return anyOf(`^(?:${anyCased(...parts).source})`);
}

/** Each list is whole words or phrases, joined by `|`. */
export function anyWord(...lists: string[]): RegExp {
  return anyOf(`\\b(?:${lists.join("|")})\\b`);
}
