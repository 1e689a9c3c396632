import { type Notice, readNotice } from "./classify.ts";
import { flatten, lastLines, STACK_FRAME } from "./lines.ts";
import { anyCased, anyOf } from "./patterns.ts";
import { isOnlyNotice, joinSequel } from "./sequel.ts";
import { readStreamEvent } from "./stream-events.ts";
import { isToolSpeaking } from "./tool-voice.ts";

type Options = { failed: boolean; now: number; timeZone?: string };

/** How many lines of its own a failing script may print after the notice. */
const MOST_TRAILING_LINES = 6;
const MOST_LINES = 80;
/** Lines that come with a notice and don't count. */
const DEBRIS = anyOf(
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
  const lines = joinPrettyJson(lastLines(outputTail)).slice(-MOST_LINES);
  let trailing = 0;
  for (const [index, line] of [...lines.entries()].reverse()) {
    const event = readStreamEvent(line);
    if (event?.answered) return undefined;
    if (event?.error !== undefined) {
      return options.failed || trailing === 0 ? readStreamError(event.error, options) : undefined;
    }
    if (event) continue;

    const notice = isQuoted(lines, index) ? undefined : readFrom(lines.slice(index), options);
    if (notice) return notice;
    const start = line.slice(0, 500);
    if (OTHER_WORK.test(start) || (trailing > 1 && WENT_ON.test(start))) return undefined;
    if (!options.failed || !DEBRIS.test(start)) trailing++;
    if (trailing > MOST_TRAILING_LINES) return undefined;
  }
  return undefined;
}

function readStreamError(error: string, { now, timeZone }: Options): Notice | undefined {
  const notice = readNotice(error, now, timeZone);
  return notice?.kind === "outage" || notice?.kind === "context" ? undefined : notice;
}

/** The notice that starts on the first of `lines`, and may run on over the next few. */
function readFrom(lines: string[], { failed, now, timeZone }: Options): Notice | undefined {
  const [first = "", ...next] = lines.slice(0, 5).map(flatten);
  const { text, taken } = joinSequel(first, next, failed);
  if (!failed && taken < lines.length) return undefined;

  // Only a limit needs its sequel, which may say when it ends or that it is a mere throttle.
  const alone = readNotice(first, now, timeZone);
  if (alone?.kind === "missing") {
    return (failed || lines.length === 1) && isToolSpeaking(first, alone) ? alone : undefined;
  }
  const notice = readNotice(text, now, timeZone);
  return notice && isToolSpeaking(text, notice) && (failed || isOnlyNotice(text)) ? notice : undefined;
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
