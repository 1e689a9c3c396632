import { cut } from "../../os/text.ts";
import type { FaultKind } from "../../runs/calls.ts";
import { readResetTime } from "./reset-time.ts";
import * as says from "./wording.ts";

export type Notice =
  | { kind: "limit"; text: string; resetAt?: number; exact?: boolean }
  /** `failed`: the service has refused the content. */
  | { kind: FaultKind | "outage" | "context" | "failed"; text: string };

/** A rate limit that ends sooner than this is a throttle. */
const SHORTEST_LIMIT_MS = 120_000;
const LONGEST_TEXT = 300;
/** What a tool prints on its way to the error. */
const CHATTER = /^warning\b|^attempt \d+ failed|^reconnecting\b/i;
const MERE_MENTION = /\b(?:when|if|whether) (?:a|an|the) usage limit/i;
const STILL_ALLOWED =
  /\bstatus": ?"allowed|isUsingOverage": ?true|(?:approaching|nearing|close to|\d% of) (?:\S+ ){0,3}limit/i;

/** Reads text that is known to be an AI tool's error. `resetAt` is as stated, with no margin, and may be past. */
export function readNotice(errorText: string, now: number, timeZone?: string): Notice | undefined {
  const all = lastLines(errorText)
    .slice(-200)
    .filter((line) => !STACK_FRAME.test(line.slice(0, 500)))
    .map(flatten);
  const withoutChatter = all.filter((line) => !CHATTER.test(line));
  const lines = withoutChatter.length > 0 ? withoutChatter : all;
  const whole = flatten(lines.join(" "));
  const resetAt = readResetTime(whole, now, timeZone);
  const wait = resetAt === undefined ? undefined : resetAt - now;
  const missing = lines.find((line) => says.MISSING.test(line.slice(-300)));
  if (missing) return { kind: "missing", text: cut(missing, LONGEST_TEXT) };

  const kind = kindOf(whole, wait);
  if (!kind) return undefined;
  const first = lines.findIndex((line) => kindOf(line, wait) === kind);
  const text = summarise(lines.slice(Math.max(first, 0)).join(" "));
  return kind === "limit" && resetAt !== undefined ? { kind, text, resetAt } : { kind, text };
}

function kindOf(text: string, wait: number | undefined): Notice["kind"] | undefined {
  const spent = says.YOU_HIT.test(text) || says.LIMIT_HIT.test(text);
  const long = wait !== undefined && wait >= SHORTEST_LIMIT_MS;
  if (STILL_ALLOWED.test(text) && !spent) return undefined;
  if (says.CONTEXT.test(text) && !says.PLAN_LIMIT.test(text) && !says.THROTTLE.test(text)) return "context";
  if (says.REFUSED_CONTENT.test(text)) return "failed";
  if (says.TRANSIENT.test(text)) return "outage";
  if (says.NO_ALLOWANCE.test(text)) return "account";
  if (says.SPENT_FOR_GOOD.test(text) && wait === undefined) return "no-credit";
  if (says.SURELY_BRIEF.test(text) && (spent || says.THROTTLE.test(text)) && !long) return "outage";
  if (says.PLAN_LIMIT.test(text) && !MERE_MENTION.test(text)) return "limit";
  // Credit that comes back by itself is a limit or a throttle.
  if (says.NO_CREDIT.test(text)) return wait === undefined ? "no-credit" : long ? "limit" : "outage";
  if (says.YOU_HIT.test(text) && wait === undefined) return "limit";
  if (says.THROTTLE.test(text) || (spent && wait !== undefined)) return long ? "limit" : "outage";
  if (says.LOGGED_OUT.test(text)) return "logged-out";
  if (says.OUTAGE.test(text)) return "outage";
  if (spent && /quota|allowance/i.test(text)) return "limit";
  if (says.VERSION.test(text)) return "version";
  if (says.ACCOUNT.test(text)) return "account";
  if (says.MODEL.test(text)) return "model";
  return says.BAD_ARGUMENTS.test(text) ? "setup" : undefined;
}

/** The sentence inside a JSON body says more to a person than the body does. */
function summarise(text: string): string {
  if (/\bstatus": ?"rejected"/.test(text)) return "The usage limit has been reached";
  const sentence = /(?:"(?:message|result)": ?|error\.error=)"([^"{]{8,})"/.exec(text)?.[1];
  return cut(sentence ?? text, LONGEST_TEXT).trim();
}

/** A notice is short, so patterns only ever see this much of a line, and hostile input stays cheap. */
const LONGEST_LINE = 4000;
const LONGEST_TAIL = 65_536;

export const STACK_FRAME = /^\s+at \S.*(?::\d+\)?|\((?:<anonymous>|native|index \d+)\))(?: \{)?$/;

/** The last lines that have something on them, without colour. Indentation stays. */
export function lastLines(text: string): string[] {
  return text
    .slice(-LONGEST_TAIL)
    .split(/[\r\n]/)
    .map((line) => Bun.stripANSI(line).trimEnd())
    .filter((line) => line !== "");
}

/** One line with single spaces and straight apostrophes, and with the escapes of nested JSON undone. */
export function flatten(text: string): string {
  const half = LONGEST_LINE / 2;
  return (text.length > LONGEST_LINE ? `${text.slice(0, half)} ${text.slice(-half)}` : text)
    .replace(/\\{1,8}u([\da-f]{4})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\\{1,8}(["'/n])/g, (_, char: string) => (char === "n" ? " " : char))
    .replace(/[‘’]/g, "'")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
}
