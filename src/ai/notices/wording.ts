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
  /per[ _-]?day|\bstatus"?: ?"rejected"/,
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
  /stream (?:disconnected|closed|ended|idle timeout)|premature close/,
  status("5\\d\\d|408"),
);

export const NO_CREDIT = anyOf(
  /credit balance is too low|insufficient[ _](?:quota|credits?|balance|funds)|payment required|billing_(?:error|hard)/,
  /(?:quota exceeded|you exceeded your current quota)\W+(?:please )?check your plan|you have no quota/,
  /(?:you're |you are |your \w+ is )?out of (?:\w+ )?(?:credits|extra usage)|no (?:credits|payment method)/,
  status("402"),
);

export const LOGGED_OUT = anyOf(
  /not (?:logged|signed) in|not authenticated|unauthenticated|unauthori[sz]ed|(?:please )?(?:run|use) \/login/,
  /(?:invalid|incorrect|missing|expired|no) (?:x-)?(?:api[ _-]?key|bearer|auth(?:entication)?\b|credentials)/,
  /(?:api[ _-]?key|(?:oauth|access|refresh|auth\w*) token|login) (?:is |has |was |been )*(?:expired|revoked|invalid|not valid|missing|could not be refreshed)/,
  /authentication[ _](?:failed|error|required)|failed to authenticate|request had invalid authentication/,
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
