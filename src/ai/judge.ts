import { formatDuration } from "../os/time-text.ts";
import type { ToolError } from "./adapter.ts";
import { type Notice, readDirectCall, readNotice } from "./notices.ts";
import { oneLine } from "./one-line.ts";
import type { Turn } from "./transcript.ts";
import type { Exit } from "./turn.ts";

export type Judgement = { kind: "done" } | { kind: "failed"; text: string } | Notice;

/** Success needs the stream's word and a clean exit: these tools exit 0 after errors, and on Ctrl-C. */
export function judgeTurn(turn: Turn, exit: Exit, idleMs: number, now: number): Judgement {
  const { outcome, retrying } = turn;
  if (outcome === "succeeded" && (exit.code === 0 || exit.silenced)) return { kind: "done" };
  const error = typeof outcome === "object" ? outcome : exit.silenced ? retrying?.error : undefined;
  if (error) return judgeError(error, turn.resetAt, now);
  if (exit.silenced) {
    return { kind: "failed", text: `it was silent for ${formatDuration(idleMs)} (ai.idle_timeout_s) and was ended` };
  }
  // Until the model answers, the log is the tool's own account of why it could not start. Later it may hold anything.
  const notice = turn.progressed
    ? readDirectCall(exit.log, { failed: exit.code !== 0, now })
    : readNotice(exit.log, now);
  if (notice && (notice.kind !== "missing" || exit.code === 127)) return notice;
  const ending = exit.code === 0 ? "it ended without a result" : `it exited with ${exit.code}`;
  const lines = exit.log.split("\n").filter((line) => line.trim());
  const cause = lines.findLast((line) => /^\W*error\b/i.test(Bun.stripANSI(line))) ?? lines.at(-1);
  return { kind: "failed", text: cause && exit.code !== 0 ? `${ending}: ${oneLine(cause)}` : ending };
}

function judgeError(error: ToolError, streamResetAt: number | undefined, now: number): Judgement {
  const notice = readNotice(error.text, now);
  const text = oneLine(notice?.text ?? error.text) || "it reported an error";
  const kind = error.kind ?? notice?.kind ?? kindOfStatus(error.status);
  if (kind === "limit" || (kind !== "logged-out" && kind !== "context" && streamResetAt !== undefined)) {
    return { kind: "limit", text, resetAt: streamResetAt ?? (notice?.kind === "limit" ? notice.resetAt : undefined) };
  }
  return { kind: kind === undefined || kind === "missing" ? "failed" : kind, text };
}

function kindOfStatus(status = 0): Notice["kind"] | undefined {
  if (status === 401) return "logged-out";
  if (status === 402) return "no-credit";
  return status === 408 || status === 429 || status >= 500 ? "outage" : undefined;
}
