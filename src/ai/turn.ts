import { existsSync } from "node:fs";
import { type ChildOptions, runChild } from "../os/child.ts";
import { KIB, MIB, parseJson } from "../os/files.ts";
import { keepTail } from "../os/tail.ts";
import { formatDuration, MINUTE, SECOND } from "../os/time.ts";
import type { Adapter, StreamEvent, ToolError } from "./adapter.ts";
import { type Notice, readDirectCall, readNotice } from "./notices.ts";
import { oneLine, readLines } from "./output.ts";
import type { CallFiles } from "./record.ts";
import type { CallRequest } from "./request.ts";
import { usageOfSubAgent } from "./sub-agents.ts";
import { confine } from "./tool-state.ts";
import { ADAPTERS } from "./tools.ts";
import type { OnCallEvent, Transcript, Turn } from "./transcript.ts";

export interface TurnContext {
  request: CallRequest;
  transcript: Transcript;
  files: CallFiles;
  signal: AbortSignal;
  emit: OnCallEvent;
}

/** How the tool's process ended. */
interface Exit {
  code: number;
  /** Whether we ended it because it had gone silent. */
  silenced: boolean;
  /** The end of what it wrote besides its stream. */
  log: string;
  /** What the tool means by that code. */
  meaning?: Omit<ToolError, "text">;
}

/** How to start a tool or `ai.command`, and what to do with its output. */
type Start = Pick<ChildOptions, "argv" | "env" | "onOutput"> & {
  onLogLine(line: string): void;
  end(code: number): void;
};

const LONGEST_LINE = 32 * MIB;

/** Starts the tool once, and follows its stream into the transcript until it is gone. */
export async function runTurn(context: TurnContext, prompt: string, session?: string): Promise<Exit> {
  const { request, transcript, files } = context;
  transcript.startTurn();
  const log = keepTail(64 * KIB);
  const start =
    request.tool === "command" ? startCommand(context) : startTool(ADAPTERS[request.tool], context, log.add, session);
  const logLines = readLines(64 * KIB, start.onLogLine);
  const silence = watchSilence(transcript.turn, request.config.ai.idle_timeout_s * SECOND);
  const heard = (): void => {
    silence.reset();
    files.saveSoon();
  };
  files.saveSoon();
  const { exitCode, endedBy } = await runChild({
    argv: confine(request.tool, start.argv, start.env),
    env: start.env,
    cwd: request.cwd,
    input: prompt,
    signal: AbortSignal.any([context.signal, silence.signal]),
    endsLeftovers: true,
    onOutput(chunk) {
      files.addToStream(chunk);
      start.onOutput(chunk);
      heard();
    },
    onStderr(chunk) {
      log.add(chunk);
      logLines.add(chunk);
      // Chatter on stderr must not keep a tool alive after its last word.
      if (!transcript.turn.finished) heard();
    },
  }).finally(silence.stop);
  logLines.end();
  start.end(exitCode);
  for (const subAgent of transcript.subAgents.splice(0)) {
    transcript.take({ type: "usage", usage: await usageOfSubAgent(request, subAgent, context.signal) });
  }
  files.saveSoon();
  const meaning = request.tool === "command" || endedBy ? undefined : ADAPTERS[request.tool].readExit?.(exitCode);
  return { code: exitCode, silenced: endedBy !== undefined && silence.signal.aborted, log: log.text(), meaning };
}

function startTool(adapter: Adapter, context: TurnContext, addToLog: (text: Buffer) => void, session?: string): Start {
  const { request, transcript, emit } = context;
  const args = [...(request.model ? ["--model", request.model] : []), ...request.args];
  const { cwd, permissions, env } = request;
  // From a worktree, the run's and the chain's folders lie in the checkout.
  const folders = [env.DECREE_RUN_DIR, env.DECREE_CHAIN_DIR, ...(request.folders ?? [])].flatMap((folder) =>
    folder && !folder.startsWith(`${cwd}/`) && existsSync(folder) ? folder : [],
  );
  const launch = adapter.launch({ cwd, permissions, folders, args, session });
  const take = (event: StreamEvent): void => {
    transcript.take(event);
    if (event.type === "retrying") emit({ type: "note", text: `${request.tool} is trying again: ${event.error.text}` });
  };
  // The log has a pipe of its own, so its word of an error may come after the outcome that followed that error.
  const isNews = (event: StreamEvent): boolean => {
    const { outcome } = transcript.turn;
    return event.type !== "retrying" || (outcome !== "succeeded" && outcome?.text !== event.error.text);
  };
  take({ type: "session", id: launch.session ?? "" });
  const lines = readLines(LONGEST_LINE, (line) => {
    const json = /^\s*\{/.test(line) ? parseJson(line) : undefined;
    if (json) adapter.read(json).forEach(take);
    else addToLog(Buffer.from(`${line}\n`));
  });
  return {
    argv: [request.executable, ...launch.args],
    env: { ...request.env, ...launch.env },
    onOutput: lines.add,
    onLogLine: (line) => adapter.readLog?.(line).filter(isNews).forEach(take),
    end: lines.end,
  };
}

/** `ai.command` has no stream: its stdout is the answer, and its exit code the outcome. */
function startCommand({ request, transcript, emit }: TurnContext): Start {
  const decoder = new TextDecoder();
  const { executable, args, model = "", permissions } = request;
  // There is no telling when its model begins to speak.
  transcript.turn.progressed = true;
  return {
    argv: ["bash", "-c", args.length > 0 ? `${executable} "$@"` : executable, "ai.command", ...args],
    env: { ...request.env, DECREE_AI_MODEL: model, DECREE_AI_READ_ONLY: String(permissions.readOnly) },
    onOutput: (chunk) =>
      transcript.take({ type: "text", text: decoder.decode(chunk, { stream: true }), partial: true }),
    onLogLine: (text) => emit({ type: "log", text }),
    end(code) {
      // Its stdout may be the AI's own words, so it is read as warily as a routine's output.
      const notice = code === 0 ? undefined : readDirectCall(transcript.turn.answer, { failed: true, now: Date.now() });
      if (notice?.kind === "limit") transcript.take({ type: "reset", at: notice.resetAt });
      if (notice) transcript.take({ type: "failed", error: { text: notice.text } });
      if (code === 0) transcript.take({ type: "succeeded" });
    },
  };
}

const TICK_MS = 100;
const RATE_LIMIT = /rate.?limit|too many requests|usage exceeded/i;

/**
 * Aborts its signal when the tool has been silent for too long. It counts ticks and not the time of day, so that a
 * laptop's sleep is no silence. An `idleMs` of 0 is no limit.
 */
function watchSilence(turn: Turn, idleMs: number): { signal: AbortSignal; reset(): void; stop(): void } {
  const controller = new AbortController();
  let leftMs: number | undefined;
  const timer = setInterval(() => {
    leftMs = (leftMs ?? Math.min(silenceAllowedMs(turn), idleMs || Infinity)) - TICK_MS;
    if (leftMs < 0) controller.abort();
  }, TICK_MS);
  return { signal: controller.signal, reset: () => (leftMs = undefined), stop: () => clearInterval(timer) };
}

/** How long the tool may be silent at this point of its turn before nothing more is expected. */
function silenceAllowedMs({ finished, outcome, retrying, hasBackgroundWork }: Turn): number {
  if (hasBackgroundWork) return Infinity;
  if (finished) return 10 * SECOND;
  if (retrying?.silently) {
    if (readNotice(retrying.error.text, Date.now())?.kind === "limit") return 10 * SECOND;
    // Its own delays are shorter than this, so a longer one is the service's.
    return RATE_LIMIT.test(retrying.error.text) ? 45 * SECOND : 2 * MINUTE;
  }
  return outcome === "succeeded" ? 2 * MINUTE : Infinity;
}

export type Judgement = { kind: "done" } | Notice;

/** How a turn went. The stream must report success too, since these tools exit 0 after errors and on Ctrl-C. */
export function judgeTurn(turn: Turn, exit: Exit, idleMs: number, now: number): Judgement {
  const { outcome, retrying, cause } = turn;
  // opencode exits 1 after any error, even a full context that it then compacted.
  const endedWell = exit.code === 0 || exit.silenced || (exit.code === 1 && turn.hadError);
  if (outcome === "succeeded" && endedWell && !cause?.fatal) return { kind: "done" };
  const stated = typeof outcome === "object" ? outcome : exit.silenced ? retrying?.error : undefined;
  if (stated || cause) {
    const kind = cause?.error.kind ?? stated?.kind ?? exit.meaning?.kind;
    const [text, status] = [cause?.error.text || stated?.text || "", stated?.status ?? exit.meaning?.status];
    const judged = judgeError({ ...stated, text, kind, status }, turn, now);
    // A tool that sleeps for long on a rate limit has been told to, so that is no throttle.
    const sleeps = judged.kind === "outage" && stated === retrying?.error && RATE_LIMIT.test(text);
    return sleeps ? { ...judged, kind: "limit" } : judged;
  }
  if (exit.silenced) {
    return { kind: "failed", text: `it was silent for ${formatDuration(idleMs)} (ai.idle_timeout_s) and was ended` };
  }
  const lines = exit.log.split("\n").filter((line) => line.trim());
  const said = oneLine(lines.findLast((line) => /^\W*error\b/i.test(Bun.stripANSI(line))) ?? lines.at(-1) ?? "");
  if (exit.meaning?.kind) return { kind: exit.meaning.kind, text: said };
  // Until the model answers, the log is the tool's own account of why it could not start. Later it may hold anything.
  const notice = turn.progressed
    ? readDirectCall(exit.log, { failed: exit.code !== 0, now })
    : readNotice(exit.log, now);
  if (notice && (notice.kind !== "missing" || exit.code === 127)) return notice;
  const ending = exit.code === 0 ? "it ended without a result" : `it exited with ${exit.code}`;
  return { kind: "failed", text: said && exit.code !== 0 ? `${ending}: ${said}` : ending };
}

/** The tool's typed fields come first, then the wording, and then what else is known. */
function judgeError(error: ToolError, turn: Turn, now: number): Notice {
  const notice = readNotice(error.text, now);
  const text = oneLine(notice?.text ?? error.text) || "it reported an error";
  // In a model's error, these words are not about the tool's own start.
  const worded = notice?.kind === "missing" || notice?.kind === "setup" ? undefined : notice?.kind;
  const kind = error.kind ?? worded ?? kindOfStatus(error.status) ?? (turn.transient ? "outage" : undefined);
  const resetAt = turn.resetAt ?? (notice?.kind === "limit" ? notice.resetAt : undefined);
  const mayReset = kind === undefined || kind === "outage" || kind === "no-credit";
  if (kind === "limit" || (mayReset && resetAt !== undefined))
    return { kind: "limit", text, resetAt, exact: turn.resetAt !== undefined };
  // A request that is refused before the model has said or done anything is seldom the message's fault.
  return { kind: kind ?? (!turn.progressed && (error.ofRequest || error.status) ? "setup" : "failed"), text };
}

function kindOfStatus(status = 0): Notice["kind"] | undefined {
  const kinds = { 401: "logged-out", 402: "no-credit", 403: "account", 404: "model", 413: "context" } as const;
  return status === 408 || status === 429 || status >= 500 ? "outage" : kinds[status as keyof typeof kinds];
}
