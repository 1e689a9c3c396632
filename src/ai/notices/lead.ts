import { atStart } from "./patterns.ts";
import { AI_NAME } from "./wording.ts";

const LABEL = `(?:${AI_NAME}|ai|api|cli|code|error|fatal|warn|warning|info|stderr|stream|model|call|execution|request|rejected|failed|last)`;

/** What tools and wrapper scripts put before a notice. Quotes, bullets and diff marks are not among them. */
const TOOL_LEAD = atStart(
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
const OTHER_LEAD = atStart(
  /\[(?!fail|pass|test|ok\b)[\w .:/-]{1,30}\](?!\()/, // [develop]
  /[\w./-]+\.(?:sh|bash|py):(?= )/, // develop.sh:
  /[\w ]{1,30}(?:\.{3,}|…)/, // Thinking...
  /(?!assert)[\w.]*(?:Error|Exception):/,
  `${AI_NAME} (?:\\w+ ){0,2}(?:returned|failed|exited|said)(?: \\w+){0,4}:`,
);

/** A flattened line, split where the labels end and the sentence begins. */
export interface LedLine {
  line: string;
  lead: string;
  body: string;
  /** Whether part of the lead could be any program's. */
  foreignLead: boolean;
}

export function splitLead(line: string): LedLine {
  let [body, foreignLead] = [line, false];
  for (let round = 0; round < 10; round++) {
    const pattern = [TOOL_LEAD, OTHER_LEAD].find((each) => each.test(body));
    if (!pattern) break;
    foreignLead ||= pattern === OTHER_LEAD;
    body = body.replace(pattern, "").trimStart();
  }
  return { line, lead: line.slice(0, line.length - body.length), body, foreignLead };
}
