import { basename } from "node:path";
import { shortSum } from "../os/text.ts";
import { type Clock, HOUR, SECOND } from "../os/time.ts";
import type { AiCall, StopKind } from "../runs/calls.ts";
import type { Wait } from "../runs/state.ts";
import { describeAction, oneLine } from "./output.ts";
import { openCallFiles } from "./record.ts";
import { type CallRequest, remedyFor } from "./request.ts";
import { ADAPTERS, missingProgramOf } from "./tools.ts";
import { Transcript } from "./transcript.ts";
import { type Judgement, judgeTurn, runTurn, type TurnContext } from "./turn.ts";
import { type CallingRun, retryTime, waitOut } from "./wait.ts";

type CallOptions = Pick<TurnContext, "signal" | "emit"> & { clock: Clock; run?: CallingRun };

/** After an abort, the outcome is still `running`. */
export interface CallResult {
  call: AiCall;
  /** Empty unless the AI came to the end of its work. */
  answer: string;
}

type Ending = Pick<AiCall, "outcome" | "reason" | "stop">;
type Context = TurnContext & CallOptions & { promptSum: string; callStart: number };

/** The waits since the AI last got anything done. */
interface Streak {
  kind: Wait["kind"];
  since: number;
  probes: number;
}

const GO_ON = `You were cut off by a usage limit or an outage, which is now over. The files are as you left them.
Go on with the task above from where you stopped, and finish it.`;

const VERDICT_REQUEST = `End your final answer with a line of its own that is exactly \`VERDICT: PASS\` or \`VERDICT: FAIL\`.
Write PASS only if everything that was asked for holds. If anything is unfinished, failing or waiting on a question, say what, then write FAIL.`;

/** One call, from the prompt to its record, with as many waits as it takes. */
export async function callAi(request: CallRequest, task: string, options: CallOptions): Promise<CallResult> {
  // A saved prompt that is sent again to resume its session has its verdict request already.
  const prompt = shortSum(task) === request.previous?.promptSum ? task : withVerdictRequest(task, request);
  const call: AiCall = { tool: request.tool, model: request.model, outcome: "running", sessions: [] };
  if (request.permissions.readOnly) call.read_only = true;
  const promptSum = shortSum(prompt);
  const session = resumeSession(call, promptSum, request, options.run?.journal.state.calls);
  const files = openCallFiles(call, prompt, request, options.run?.journal);
  const transcript = new Transcript(call, request.cwd, (action) => remedyFor(action, request), options.emit);
  const context = { ...options, request, transcript, files, promptSum, callStart: Date.now() };
  Object.assign(call, stopIfMissing(request) ?? (await runTurns(context, prompt, session)));
  const answer = transcript.turn.outcome === "succeeded" ? transcript.turn.answer.trim() : "";
  if (!answer) transcript.flushText();
  files.finish(answer);
  return { call, answer };
}

/** Starts the tool again after each limit or outage, until the call has an ending. Undefined after an abort. */
async function runTurns(context: Context, prompt: string, firstSession?: string): Promise<Ending | undefined> {
  const { request, transcript, clock, signal, emit } = context;
  let session = firstSession;
  let streak: Streak | undefined;
  while (!signal.aborted) {
    if (session) emit({ type: "note", text: `resuming session ${session}` });
    const known = transcript.call.sessions.length;
    const exit = await runTurn(context, session ? withVerdictRequest(GO_ON, request) : prompt, session);
    if (signal.aborted) break;
    const { turn, call } = transcript;
    const judged = judgeTurn(turn, exit, request.config.ai.idle_timeout_s * SECOND, clock.now());
    if (session && !turn.progressed && !exit.silenced && (judged.kind === "failed" || judged.kind === "context")) {
      emit({ type: "note", text: `the session cannot be resumed (${judged.text}); starting afresh` });
      session = call.resumed = undefined;
      continue;
    }
    if (judged.kind === "failed" && !turn.outcome && request.tool !== "command") emit({ type: "log", text: exit.log });
    if (judged.kind !== "limit" && judged.kind !== "outage") return conclude(judged, context);
    if (call.sessions.length > known) session = call.sessions.at(-1);
    const gotFurther = turn.progressed && request.tool !== "command";
    if (gotFurther || streak?.kind !== judged.kind) streak = { kind: judged.kind, since: clock.now(), probes: 0 };
    transcript.flushText();
    context.files.saveNow();
    const refusal = await waitToResume(context, judged, streak, session);
    if (refusal) return refusal;
    streak.probes++;
  }
  return undefined;
}

async function waitToResume(
  { request, clock, signal, emit, run, promptSum, callStart }: Context,
  { text, resetAt }: { text: string; resetAt?: number },
  { kind, since, probes }: Streak,
  session: string | undefined,
): Promise<Ending | undefined> {
  if (kind === "outage" && clock.now() - since >= HOUR) {
    const reason = `${toolName(request)} has been unavailable for an hour (${text})`;
    return stopped("wait-refused", reason, "Check the network and the service, then run decree again.");
  }
  const until = retryTime(kind, resetAt, probes, clock.now());
  const wait: Wait = { kind, reason: text, until, session, promptSum, callStart };
  const limits = { since, maxWaitS: request.config.max_wait_s, deadline: request.deadline };
  const onStart = (): void => emit({ type: "wait_started", wait });
  const refusal = await waitOut(wait, { clock, signal, cwd: request.cwd, run, ...limits, onStart });
  emit({ type: "wait_ended" });
  return refusal && stopped("wait-refused", refusal.cause, refusal.next ?? "");
}

function conclude(judged: Judgement, { request, transcript }: Context): Ending {
  const { call, turn, deniedEdit } = transcript;
  if (judged.kind === "missing" || judged.kind === "logged-out" || judged.kind === "no-credit") {
    const state = { missing: "cannot start", "logged-out": "is logged out", "no-credit": "is out of credit" };
    const reason = `${toolName(request)} ${state[judged.kind]} (${judged.text})`;
    return stopped(judged.kind, reason, fixFor(judged.kind, request));
  }
  if (deniedEdit && !call.files_changed && !request.permissions.readOnly) {
    const fix = remedyFor(deniedEdit, request).replace(/^to /, "To ");
    return stopped("denied", `every edit was denied (${describeAction(deniedEdit)})`, `${fix}.`);
  }
  if (judged.kind !== "done") return { outcome: "failed", reason: `${toolName(request)} failed: ${judged.text}` };
  const fault = request.verdict ? verdictFault(turn.answer) : undefined;
  return fault ? { outcome: "failed", reason: fault } : { outcome: "done" };
}

/**
 * Gives `call` the session that a restart cut off, and returns it. The routine runs again from its top, so only the
 * call with the same prompt gets the session, and only once: a routine may well send the same prompt twice.
 */
function resumeSession(call: AiCall, sum: string, { previous }: CallRequest, calls: AiCall[] = []): string | undefined {
  const session = previous?.promptSum === sum && call.tool !== "command" && previous.session;
  if (!session) return undefined;
  const earlier = calls.findLast(({ sessions }) => sessions.includes(session));
  if (earlier?.outcome === "done" || earlier?.outcome === "failed") return undefined;
  Object.assign(call, { sessions: [session], files_changed: earlier?.files_changed, resumed: true });
  return session;
}

function withVerdictRequest(prompt: string, { verdict }: CallRequest): string {
  return verdict ? `${prompt.trimEnd()}\n\n${VERDICT_REQUEST}\n` : prompt;
}

function stopped(kind: StopKind, reason: string, next: string): Ending {
  return { outcome: "stopped", reason, stop: { kind, next } };
}

function toolName({ tool }: CallRequest): string {
  return tool === "command" ? "ai.command" : tool;
}

/** The stop for a tool that is not there to be started. */
export function stopIfMissing(request: CallRequest): Ending | undefined {
  const { tool, executable, env, cwd } = request;
  if (tool !== "command" && Bun.which(executable, { PATH: env.PATH ?? "", cwd })) return undefined;
  const program = tool === "command" ? missingProgramOf(executable, env, cwd) : executable;
  if (!program) return undefined;
  const where = program === basename(program) ? "on PATH" : "an executable file";
  return stopped("missing", `${program} is not installed, or not ${where}`, fixFor("missing", request));
}

function fixFor(kind: "missing" | "logged-out" | "no-credit", { tool, env }: CallRequest): string {
  const adapter = tool === "command" ? undefined : ADAPTERS[tool];
  if (kind === "missing") {
    if (!adapter) return "Install it, or correct ai.command in .decree/config.yml.";
    return `Install it with \`${adapter.install}\`, or name another tool as ai.tool in .decree/config.yml.`;
  }
  const key = adapter?.apiKeyVariables.find((name) => env[name]);
  if (kind === "no-credit") return `Add credit to the account${key ? ` of ${key}` : ""}, then run decree again.`;
  const logIn = adapter ? `Log in with \`${adapter.login}\`` : "Log in";
  return `${logIn}${key ? ` or correct ${key}` : ""}, then run decree again.`;
}

/** Why the answer is not a pass, or undefined if it is. Only the last line counts, with or without markdown around it. */
function verdictFault(answer: string): string | undefined {
  const lines = answer
    .slice(-20_000)
    .split("\n")
    .filter((line) => /[\p{L}\p{N}]/u.test(line));
  const bare = (lines.at(-1) ?? "").replace(/[*_`#\s]/g, "");
  const verdict = /^verdict:(pass|fail)\.?$/i.exec(bare)?.[1]?.toUpperCase();
  if (verdict === "PASS") return undefined;
  const words = oneLine(lines.at(verdict ? -2 : -1) ?? "", 200);
  if (verdict) return `the AI's verdict was FAIL${words && `: ${words}`}`;
  return `the AI gave no verdict${words && `; its answer ends: ${words}`}`;
}
