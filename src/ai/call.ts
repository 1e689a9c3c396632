import { fingerprint } from "../os/files.ts";
import { isAlive } from "../os/process-tree.ts";
import { maskSecrets } from "../os/secrets.ts";
import { shortSum } from "../os/text.ts";
import { type Clock, clockTime, HOUR, isoTime, SECOND } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { AiCall, FaultKind, StopKind } from "../runs/calls.ts";
import type { Wait } from "../runs/entries.ts";
import { costLimitReached } from "../runs/spending.ts";
import { type Downtime, type Downtimes, openDowntimes } from "./downtime.ts";
import { type Availability, choose, handOverNote, type Share, sharesBeforeRestart, unseenShares } from "./fallback.ts";
import { askVersion, type Fault, faultIfMissing, faultOf, isFault, STATES } from "./faults.ts";
import { describeAction } from "./output.ts";
import { openCallFiles } from "./record.ts";
import { type CallRequest, remedyFor, withFallbacks } from "./request.ts";
import { namesOtherTools, toolName } from "./tools.ts";
import { Transcript, type Turn } from "./transcript.ts";
import { type Judgement, judgeTurn, runTurn, type TurnContext } from "./turn.ts";
import { verdictFault, withVerdictRequest } from "./verdict.ts";
import { type CallingRun, otherBranch, retryTimes, waitOut } from "./wait.ts";

type CallOptions = Pick<TurnContext, "signal" | "emit"> & { clock: Clock; run?: CallingRun; project?: Project };

/** The outcome is still `running` after an abort, and for a call that is left to the runner. */
export interface CallResult {
  /** The record of the tool that had the call last. */
  call: AiCall;
  /** Empty unless the AI came to the end of its work. */
  answer: string;
}

type Ending = Pick<AiCall, "outcome" | "reason" | "stop">;

/** How one call stands. Each tool that takes it over has a record of its own. */
interface CallState extends CallOptions {
  prompt: string;
  promptSum: string;
  callStart: number;
  /** The first tool, and then its fallbacks. */
  requests: CallRequest[];
  downtimes: Downtimes;
  /** The faults that this call has met, by the key of the request. */
  faults: Map<string, Fault & { down: Downtime }>;
  /** The work so far, oldest first, that of before a restart included. */
  shares: Share[];
  current?: TurnContext;
  /** When the waits since the AI last got anything done began, and since when all of them were for an outage. */
  waitingSince?: number;
  outageSince?: number;
  /** How often the AI has made progress between two breaks, which clears those two times. */
  comebacks: number;
}

/**
 * The faults of the first tool that another may stand in for. The rest are mistakes, which a person should see at once.
 */
const FAULTS_OF_ACCOUNT: FaultKind[] = ["logged-out", "no-credit", "account"];
/** A tool that keeps breaking off after a little work must not be started for ever. */
const MOST_COMEBACKS = 20;

const GO_ON = `You were cut off by a usage limit or an outage, which is now over. The files are as you left them.
Go on with the task above from where you stopped, and finish it.`;

/** One call, from the prompt to its record, with as many waits and tools as it takes. */
export async function callAi(request: CallRequest, task: string, options: CallOptions): Promise<CallResult> {
  // A saved prompt that is sent again to resume its session has its verdict request already.
  const prompt = shortSum(task) === request.previous?.promptSum ? task : withVerdictRequest(task, request);
  const promptSum = shortSum(prompt);
  const context: CallState = {
    ...options,
    prompt,
    promptSum,
    callStart: Date.now(),
    requests: withFallbacks(request),
    downtimes: openDowntimes(options.project, options.clock.now),
    faults: new Map(),
    comebacks: 0,
    shares: sharesBeforeRestart(promptSum, request, options.run?.journal.state.calls),
  };
  const ending = stopIfOverBudget(options) ?? (await runTurns(context));
  const { transcript, files } = context.current ?? takeOver(context, request);
  const call = Object.assign(transcript.call, ending);
  const answer = transcript.turn.outcome === "succeeded" ? transcript.turn.answer.trim() : "";
  if (!answer) transcript.flushText();
  files.finish(answer);
  return { call, answer };
}

function stopIfOverBudget({ project, run, clock }: CallOptions): Ending | undefined {
  const limit = project && run && costLimitReached(project, clock.now(), run.journal.state.holder);
  return limit === undefined
    ? undefined
    : stopped("budget", { cause: `the budget of $${limit} is used up`, next: "No further AI call is made." });
}

type Candidate = Availability & { request: CallRequest };

/** Starts the first tool that can work, again and again, until the call has an ending. Undefined after an abort. */
async function runTurns(context: CallState): Promise<Ending | undefined> {
  const { clock, signal, run, faults } = context;
  while (!signal.aborted) {
    const tools = candidates(context);
    const choice = choose(tools, clock.now());
    if (!choice) return stopForAll(tools.flatMap(({ request }) => faults.get(request.key) ?? []));
    // Outside a run, a tool that is remembered as out gets one try, since the person may know that it is back.
    const insists = !run && !context.current;
    const ending =
      choice.wait && !insists
        ? await waitForTool(context, choice.tool.request, choice.wait)
        : await giveToTool(context, choice.tool, tools);
    if (ending) return ending;
  }
  return undefined;
}

function candidates({ requests, downtimes, faults }: CallState): Candidate[] {
  return requests.map((request) => {
    const met = faults.get(request.key);
    const down = met && !FAULTS_OF_ACCOUNT.includes(met.kind) ? met.down : downtimes.get(request.key);
    return { request, down, tried: met !== undefined };
  });
}

/** Gives the call to one tool until it ends or the tool is out. */
async function giveToTool(
  context: CallState,
  { request, down }: Candidate,
  tools: Candidate[],
): Promise<Ending | undefined> {
  const { clock, signal, run, downtimes, faults } = context;
  const [{ request: first, down: firstDown }] = tools as [Candidate];
  const missing = faultIfMissing(request);
  if (missing)
    return meetFault(context, request, missing, downtimeAfter(context, request, { ...missing, text: "" }, down));
  const name = request.tool === first.tool ? `${request.tool} with ${request.model}` : request.tool;
  const standsIn = request !== first && firstDown && `${toolName(first.tool)}, which ${STATES[firstDown.kind]}`;
  if (standsIn && context.current?.request !== request) {
    const until = firstDown.kind === "limit" ? ` until ${clockTime(firstDown.until, clock.now())}` : "";
    context.emit({ type: "note", text: `${name} takes over from ${standsIn}${until} (${firstDown.reason})` });
  }
  const current = context.current?.request === request ? context.current : takeOver(context, request);
  const startedAt = clock.now();
  const judged = await takeTurn(context, current);
  if (!judged) return undefined;
  const { call, turn } = current.transcript;
  const { kind } = judged;
  const isOver = kind === "done" || kind === "failed" || kind === "context";
  if (standsIn && (isOver || turn.progressed)) {
    run?.journal.append({ type: "flag", flag: { kind: "fallback", text: `${name} stood in for ${standsIn}.` } });
  }
  faults.delete(request.key);
  if (isOver) {
    // Another runner may have met a limit while this turn was under way.
    if (down && (downtimes.get(request.key)?.seenAt ?? 0) <= startedAt) downtimes.clear(request.key);
    return conclude(judged, current);
  }
  const downtime = downtimeAfter(context, request, { ...judged, kind }, down, turn);
  current.transcript.flushText();
  call.interrupted = true;
  call.reason = `${toolName(request.tool)} ${STATES[kind]} (${judged.text})`;
  if (!isFault(kind) || FAULTS_OF_ACCOUNT.includes(kind)) downtimes.set(downtime);
  if (!isFault(kind)) return undefined;
  const tooOld = kind === "setup" && !turn.outcome ? await askVersion(request, signal) : undefined;
  return meetFault(context, request, tooOld ?? faultOf(kind, judged.text, request), downtime);
}

/** Ends the call for a mistake in its first tool's set-up. After any other fault, the next tool may go on. */
function meetFault(
  { requests, faults, emit }: CallState,
  request: CallRequest,
  fault: Fault,
  down: Downtime,
): Ending | undefined {
  if (request !== requests[0] && !faults.has(request.key))
    emit({ type: "note", text: `${fault.cause}, so it is passed over` });
  faults.set(request.key, { ...fault, down });
  return request === requests[0] && !FAULTS_OF_ACCOUNT.includes(fault.kind) ? stopped(fault.kind, fault) : undefined;
}

/** How long a tool is out. The intervals grow with each try in a row, and start again once the AI has got further. */
function downtimeAfter(
  context: CallState,
  { key, tool, model, env }: CallRequest,
  notice: Pick<Downtime, "kind"> & { text: string },
  before?: Downtime,
  turn?: Turn,
): Downtime {
  const { kind, text: reason } = notice;
  const gotFurther = tool !== "command" && (kind === "limit" ? turn?.progressed : turn?.acted);
  const isFresh = gotFurther && context.comebacks++ < MOST_COMEBACKS;
  if (isFresh) context.waitingSince = context.outageSince = undefined;
  const probes = before?.kind === kind && !isFresh ? before.tries : 0;
  const [now, runner] = [context.clock.now(), Number(env.DECREE_RUNNER_PID)];
  // A routine's background job may outlive its runner.
  const pid = runner > 0 && isAlive(runner) ? runner : process.pid;
  return { key, tool, model, kind, reason, tries: probes + 1, seenAt: now, pid, ...retryTimes(notice, probes, now) };
}

/** Closes the record of the tool that had the call, and opens one for the next. */
function takeOver(context: CallState, request: CallRequest): TurnContext {
  const { current, shares, prompt, promptSum, run, signal, emit } = context;
  if (current) current.transcript.call.outcome = "handed-over";
  current?.files.finish("");
  const call: AiCall = { tool: request.tool, model: request.model, outcome: "running", sessions: [] };
  if (request.permissions.readOnly) call.read_only = true;
  if (request.review) call.review = true;
  if (run) call.prompt_sum = promptSum;
  const session = sessionOf(context, request.tool);
  if (session) call.sessions.push(session);
  if (!current && shares.length > 0) {
    const files = [...new Set(shares.flatMap((share) => share.call.files_changed ?? []))];
    Object.assign(call, { resumed: true, files_changed: files.length > 0 ? files : undefined });
  }
  const transcript = new Transcript(call, request.cwd, (action) => remedyFor(action, request), emit);
  context.current = { request, transcript, signal, emit, files: openCallFiles(call, prompt, request, run?.journal) };
  return context.current;
}

function sessionOf({ shares }: CallState, tool: string): string | undefined {
  return shares.findLast(({ call }) => call.tool === tool)?.call.sessions.at(-1);
}

/** Starts a tool on its session if it has one, and else on the whole prompt. Undefined after an abort. */
async function takeTurn(context: CallState, current: TurnContext): Promise<Judgement | undefined> {
  const { clock, signal, emit, shares } = context;
  const { request, transcript } = current;
  const { call, trail } = transcript;
  call.reason = undefined;
  for (let session = sessionOf(context, request.tool); ; session = undefined) {
    if (session) emit({ type: "note", text: `resuming session ${session}` });
    const others = unseenShares(shares, call, Boolean(session));
    const note = others.length > 0 ? maskSecrets(handOverNote(others)) : "";
    if (note) current.files.saveHandOver(note);
    const prompt = session ? withVerdictRequest(note || GO_ON, request) : context.prompt + (note && `\n\n${note}`);
    const exit = await runTurn(current, prompt, session);
    if (signal.aborted) return undefined;
    const { turn } = transcript;
    const judged = judgeTurn(turn, exit, request.config.ai.idle_timeout_s * SECOND, clock.now());
    const isRefused = judged.kind === "failed" || judged.kind === "context" || judged.kind === "setup";
    if (isRefused && session && !turn.progressed && !exit.silenced) {
      emit({ type: "note", text: `the session cannot be resumed (${judged.text}); starting afresh` });
      call.resumed = undefined;
      continue;
    }
    if (isRefused && !turn.outcome && request.tool !== "command") emit({ type: "log", text: exit.log });
    if (shares.at(-1)?.call !== call) shares.push({ call, trail });
    return judged;
  }
}

/** Waits until a tool is worth another try, or a person has named other tools. */
async function waitForTool(
  context: CallState,
  request: CallRequest,
  { kind, reason, until, probeAt }: Downtime,
): Promise<Ending | undefined> {
  const { clock, signal, emit, run, project, requests, promptSum, callStart } = context;
  const { config, cwd, deadline, taskFile } = request;
  (context.current ?? takeOver(context, request)).files.saveNow();
  const hasLimit = candidates(context).some(({ down }) => down?.kind === "limit");
  context.outageSince = hasLimit ? undefined : (context.outageSince ?? clock.now());
  if (clock.now() - (context.outageSince ?? clock.now()) >= HOUR) {
    const cause = `${toolName(request.tool)} has been unavailable for an hour (${reason})`;
    return stopped("wait-refused", { cause, next: "Check the network and the service, then run decree again." });
  }
  const wait: Wait = {
    kind: kind === "limit" ? kind : "outage",
    until: isoTime(until),
    probeAt,
    promptSum,
    callStart,
    reason: requests.length > 1 ? `${toolName(request.tool)}: ${reason}` : reason,
    session: sessionOf(context, request.tool) ?? context.shares.flatMap(({ call }) => call.sessions).at(-1),
  };
  context.waitingSince ??= clock.now();
  const taskBefore = taskFile && fingerprint(taskFile);
  const refusal = await waitOut(wait, {
    clock,
    signal,
    cwd,
    run,
    project,
    since: context.waitingSince,
    maxWaitS: config.max_wait_s,
    deadline,
    onStart: () => emit({ type: "wait_started", wait }),
    isOver: () => !choose(candidates(context), clock.now())?.wait,
  });
  emit({ type: "wait_ended" });
  const isEdited = taskFile && !refusal && !signal.aborted && fingerprint(taskFile) !== taskBefore;
  // Another branch rightly has another board.
  if (isEdited && run && project && !otherBranch(project.root, run.journal.state.branch)) {
    // The task may have been taken away. The runner takes up a call that ends in a wait, and looks at the board first.
    await run.workspace.stopWork();
    run.journal.append({ type: "wait_started", wait: { ...wait, until: isoTime(clock.now()) } });
    return { outcome: "running" };
  }
  const [first = request] = requests;
  const latest = run?.journal.state.config;
  if (latest && namesOtherTools(latest, config)) {
    context.requests = withFallbacks({ ...first.under(latest), verdict: first.verdict });
    context.faults.clear();
  }
  return refusal && stopped("wait-refused", refusal);
}

function conclude(judged: Judgement, { request, transcript }: TurnContext): Ending {
  const { call, turn, deniedEdit } = transcript;
  if (deniedEdit && !call.files_changed && !request.permissions.readOnly) {
    const fix = remedyFor(deniedEdit, request).replace(/^to /, "To ");
    return stopped("denied", { cause: `every edit was denied (${describeAction(deniedEdit)})`, next: `${fix}.` });
  }
  if (judged.kind !== "done") return { outcome: "failed", reason: `${toolName(request.tool)} failed: ${judged.text}` };
  const fault = request.verdict ? verdictFault(turn.answer) : undefined;
  return fault ? { outcome: "failed", reason: fault } : { outcome: "done" };
}

function stopped(kind: StopKind, { cause, next = "" }: Problem): Ending {
  return { outcome: "stopped", reason: cause, stop: { kind, next } };
}

/** Mending any one of the tools is enough, so the fix is that of the first. */
function stopForAll(faults: Fault[]): Ending {
  const [{ kind, next }] = faults as [Fault];
  return stopped(kind, { cause: faults.map(({ cause }) => cause).join("; "), next });
}
