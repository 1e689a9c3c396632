import { parseJson } from "../../os/files.ts";
import { pick } from "../output.ts";
import { flatten, lastLines, type Notice, readNotice, STACK_FRAME } from "./classify.ts";
import { isToolSpeaking, namesAi, splitPrefix } from "./tool-voice.ts";
import { anyCased, anyOf, COMMENTARY } from "./wording.ts";

/** `callsAi`: whether the script shows that it calls an AI. */
type Options = { failed: boolean; now: number; timeZone?: string; callsAi?: () => boolean };

/** How many lines of its own a failing script may print after the notice. */
const MOST_TRAILING_LINES = 6;
const MOST_LINES = 80;
/** Lines that come with a notice and don't count. */
const NOISE = anyOf(
  STACK_FRAME,
  /^session id:/,
  /^\s+\w+: |^\s*[\]})]+,?$/, // the rest of an error object
  /^Traceback |^ {2}File "|^ {4}\S/, // Python
  /^\++ /, // bash -x
);
/** A line that says the next one is a quotation. */
const INTRODUCTION = anyOf(
  /\b(?:expected|example|sample|this|following|like|prints|says|reads|shows)\b[\w ]{0,20}:$/,
  /<<-? ?['"]?\w+['"]?$|^\s*```\w+$/,
);
/** A script that says this and then prints more got past the limit. */
const WENT_ON = /^(?:retrying|falling back|switching to)\b/i;
/** Shows that what came before was a test's output or a quotation. */
const OTHER_WORK = anyCased(
  /^\s*(?:\((?:fail|pass)\) |(?:not )?ok \d|--- FAIL|FAIL\s+\S+[./]\w|FAILED \S+::)/, // one test's result
  /^\s*(?:FAILED \(|Tests?(?: Suites| Files)?:? +\d|test result:|Ran \d+ tests?|[#ℹ] fail \d)/, // a summary
  /^\s*(?:\d+ (?:pass|fail)(?:ed|ing)?\b|\d+ (?:examples|runs),|=+ .*(?:failed|passed))/, // a count
  /^\s*(?:Assertion(?:Error| failed)|(?:Expected|Received|Actual)(?: \w+)?:|expect\(|```)/,
);

/**
 * Reads the end of a routine's own output, which may be anything, for the notice of an AI tool that it called itself.
 * After a failure the notice may be a few lines from the end. After exit 0 it must be the end, and nothing else.
 */
export function readDirectCall(outputTail: string, options: Options): Notice | undefined {
  const { failed, now, timeZone } = options;
  const lines = joinPrettyJson(lastLines(outputTail)).slice(-MOST_LINES);
  let trailing = 0;
  for (const [index, line] of [...lines.entries()].reverse()) {
    const event = readStreamLine(line);
    if (event?.answered) return undefined;
    if (event?.error !== undefined) {
      const notice = failed || trailing === 0 ? readNotice(event.error, now, timeZone) : undefined;
      return ["outage", "context", "failed", "setup"].includes(notice?.kind ?? "") ? undefined : notice;
    }
    if (event) continue;

    const notice = isQuoted(lines, index) ? undefined : readFrom(lines.slice(index), options);
    if (notice) return notice;
    const start = line.slice(0, 500);
    if (OTHER_WORK.test(start) || (trailing > 1 && WENT_ON.test(start))) return undefined;
    if (!failed || !NOISE.test(start)) trailing++;
    if (trailing > MOST_TRAILING_LINES) return undefined;
  }
  return undefined;
}

/** The notice that starts on the first of `lines`, and may run on over the next few. */
function readFrom(lines: string[], { failed, now, timeZone, callsAi }: Options): Notice | undefined {
  const [first = "", ...next] = lines.slice(0, 5).map(flatten);
  const { text, taken } = joinContinuation(first, next, failed);
  if (!failed && taken < lines.length) return undefined;

  // Only a limit needs its next lines, which may say when it ends or that it is a mere throttle.
  const alone = readNotice(first, now, timeZone);
  if (alone?.kind === "missing") {
    return (failed || lines.length === 1) && isToolSpeaking(first, alone) ? alone : undefined;
  }
  const notice = readNotice(text, now, timeZone);
  if (!notice || !isToolSpeaking(text, notice)) return undefined;
  return failed || (isOnlyNotice(text) && (namesAi(text) || callsAi?.() !== false)) ? notice : undefined;
}

function isQuoted(lines: string[], index: number): boolean {
  if (INTRODUCTION.test(lines[index - 1]?.slice(-200) ?? "")) return true;
  // Inside a diff's hunk, whose unchanged lines start with a space.
  const heading = lines.slice(0, index + 1).findLast((line) => !/^[ +-]/.test(line));
  return heading?.startsWith("@@ ") ?? false;
}

/** Puts the last indented JSON object, as `jq .` or gemini prints one, back on one line. */
function joinPrettyJson(lines: string[]): string[] {
  const [start, end] = [lines.lastIndexOf("{"), lines.lastIndexOf("}")];
  if (start < 0 || end < start) return lines;
  const members = lines.slice(start, end + 1).map((line) => line.trim());
  return lines.toSpliced(start, members.length, members.join(""));
}

/** What a notice goes on to say after its first clause. */
const CONTINUATION = anyOf(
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
function joinContinuation(first: string, next: string[], withHeaders: boolean): { text: string; taken: number } {
  let [text, taken] = [first, 1];
  for (const line of next) {
    const wrapped = CUT_SHORT.test(text) || REST_OF_TIME.test(line);
    if (line === first || !(wrapped || isContinuation(line) || (withHeaders && HEADER.test(line)))) break;
    text += wrapped || /\W$/.test(text) ? ` ${line}` : `. ${line}`;
    taken++;
  }
  return { text, taken };
}

/** Whether all that follows the first clause is what a notice would say next. */
function isOnlyNotice(line: string): boolean {
  return splitPrefix(line).body.split(CLAUSE_END).slice(1).every(isContinuation);
}

function isContinuation(clause: string): boolean {
  return CONTINUATION.test(clause) && !COMMENTARY.test(clause);
}

/** What a line of a tool's JSON stream says of the call. Most lines say nothing. */
type StreamLine = { error?: string; answered?: boolean };

/** Reads a line of one of the six tools' streams, which a routine may have passed through to its own output. */
function readStreamLine(line: string): StreamLine | undefined {
  const parsed = parseJson(line);
  const event: unknown = Array.isArray(parsed) ? parsed.at(-1) : parsed;
  const at = (path: string): unknown => pick(event, path);
  const failure = (error: unknown): StreamLine => ({
    error: typeof error === "string" ? error : JSON.stringify(error ?? ""),
  });
  const type = at("type");
  switch (type) {
    case "rate_limit_event":
      return at("rate_limit_info.status") === "rejected" ? failure(at("rate_limit_info")) : {};
    case "result":
      if (at("is_error") || at("status") === "error") return failure(at("result") ?? at("error"));
      return { answered: !at("exitCode") };
    case "turn.failed":
      return failure(at("error"));
    case "session.error":
      return failure(at("data"));
    case "auto_retry_end":
      return at("success") ? { answered: true } : failure(at("finalError"));
    case "message_end":
    case "turn_end":
      return at("message.errorMessage") ? failure(at("message.errorMessage")) : { answered: true };
    case "turn.completed":
    case "step_finish":
      return { answered: true };
    case "error":
      // Any program may print this type. Only opencode's, with its session id, is surely a tool's.
      return at("sessionID") ? failure(at("error")) : undefined;
    default:
      return typeof type === "string" && !/limit|error/.test(type) ? {} : undefined;
  }
}
