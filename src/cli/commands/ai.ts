import type { Billing } from "../../ai/adapter.ts";
import { type CallResult, callAi } from "../../ai/call.ts";
import { faultIfMissing } from "../../ai/faults.ts";
import { describeAction, oneLine } from "../../ai/output.ts";
import { type CallRequest, toRequest } from "../../ai/request.ts";
import type { OnCallEvent } from "../../ai/transcript.ts";
import type { CallingRun } from "../../ai/wait.ts";
import { type CallGuard, guardCall } from "../../gates/call-guard.ts";
import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { printable } from "../../os/text.ts";
import { clockTime, formatDuration, SECOND, systemClock } from "../../os/time.ts";
import { EXIT, UserError, usageError } from "../../os/user-error.ts";
import { readStdin } from "../../os/user-text.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import { loadConfig, parseConfig } from "../../project/config/load.ts";
import { checkoutOfRun, findProject, projectAt } from "../../project/layout.ts";
import type { Wait } from "../../runs/entries.ts";
import { type Journal, joinJournal } from "../../runs/journal.ts";
import { openCheckout } from "../../workspace/checkout.ts";
import { noteIdleTime } from "../../workspace/idle-times.ts";
import type { Invocation } from "../table.ts";
import { isTerminal, outputsAreJoined, printWarnings } from "../terminal.ts";

/** The run that this call is part of, if it is part of one. */
export const journal: Journal | undefined = joinJournal();

const HOW_TO_PROMPT = 'Give it as an argument, as in `decree ai "Explain this project"`, or on stdin.';

export async function run(invocation: Invocation): Promise<number> {
  const request = readRequest(invocation);
  if (invocation.has("ready")) return checkReady(request, invocation);
  return askAi(request, await readPrompt(invocation.args), (result) => printAnswer(result, invocation));
}

/**
 * Makes one call and shows its progress. Unless a signal ends it, `onResult` gets the result; a failure then throws.
 */
export async function askAi(
  request: CallRequest,
  prompt: string,
  onResult: (result: CallResult) => void,
): Promise<number> {
  const { signal } = abortOnSignals();
  const guard =
    journal?.state.current && !request.permissions.readOnly
      ? await guardCall(projectAt(checkoutOfRun() ?? ""), journal, request.cwd)
      : undefined;
  const run = journal && callingRun(journal, guard);
  const [show, project] = [showProgress(), findProject(checkoutOfRun())];
  const emit: OnCallEvent = (event) => {
    if (event.type === "action") guard?.note(event.action);
    if (event.type === "idle" && journal && project) noteIdleTime(project, journal.state, event.since);
    show(event);
  };
  const marked = { ...request, env: { ...request.env, DECREE_AI_CALL: project?.root } };
  const result = await callAi(marked, prompt, { clock: systemClock, signal, emit, run, project }).finally(guard?.end);
  const { outcome, reason = "", stop } = result.call;
  if (outcome === "running") return signal.aborted ? exitCodeOfSignal(signal) : EXIT.stoppedEarly;
  onResult(result);
  if (outcome === "done") return EXIT.ok;
  throw new UserError({ cause: reason, next: stop?.next }, stop ? EXIT.stoppedEarly : EXIT.failed);
}

/** Gives a call access to its run. */
function callingRun(journal: Journal, guard?: CallGuard): CallingRun {
  // A worktree is the run's alone, so nobody else changes it during a wait.
  const checkout = journal.state.worktree ? undefined : openCheckout(projectAt(checkoutOfRun() ?? ""), journal);
  const stopWork = async (): Promise<void> => {
    guard?.end();
    await checkout?.stopWork();
  };
  const startWork = async (): Promise<void> => {
    await checkout?.startWork();
    guard?.start();
  };
  return { journal, workspace: { stopWork, startWork } };
}

export function readRequest({ has, value }: Invocation): CallRequest {
  const project = findProject(checkoutOfRun());
  const frozen = journal?.state.config && { config: journal.state.config, warnings: [] };
  const { config, warnings } = frozen ?? (project ? loadConfig(project) : parseConfig(""));
  // Inside a run, the runner has already shown the warnings.
  if (!process.env.DECREE_PROJECT_ROOT) printWarnings(warnings);
  const tool = (value("tool") || undefined) as AiTool | undefined;
  const flags = { tool, model: value("model")?.trim(), readOnly: has("read-only"), verdict: has("verdict") };
  return toRequest(flags, config, process.env, process.cwd());
}

function checkReady(request: CallRequest, { print }: Invocation): number {
  const missing = faultIfMissing(request);
  print({ tool: request.tool, ready: !missing }, "");
  // On one line, because a pre-check's last line is what reports show.
  if (missing) say(`${missing.cause}. ${missing.next}`);
  return missing ? EXIT.stoppedEarly : EXIT.ok;
}

async function readPrompt(args: string[]): Promise<string> {
  const fromStdin = args.length === 0 || args.join() === "-";
  if (fromStdin && isTerminal(0)) throw usageError("there is no prompt", HOW_TO_PROMPT);
  const prompt = fromStdin ? new TextDecoder().decode(await readStdin("the prompt")) : args.join(" ");
  if (prompt.trim() === "") throw usageError("the prompt is empty", HOW_TO_PROMPT);
  return prompt;
}

function printAnswer({ call, answer }: CallResult, { print }: Invocation): void {
  // The progress is complete without stdout, but where both go to one place the answer is shown once.
  if (!outputsAreJoined()) say(answer);
  print({ ...call, answer }, isTerminal(1) ? printable(answer) : answer);
}

const BILLING: Record<Billing, string> = {
  subscription: "your subscription, so its cost is an estimate",
  "api-key": "an API key",
  overage: "overage: your subscription's allowance is used up, and this is paid usage",
};

/** Prints a call's progress on stderr. */
function showProgress(): OnCallEvent {
  // A run names each way of billing once, however many calls it makes.
  const billingShown = (journal?.state.calls ?? []).filter((call) => !call.read_only).map((call) => call.billing);
  let endCountdown: (() => void) | undefined;
  const showBilling = (tool: string, billing: Billing): void => {
    if (!billingShown.includes(billing)) say(`[ai] ${tool} is billed to ${BILLING[billing]}`);
  };
  return (event) => {
    if (event.type === "text") say(event.text);
    else if (event.type === "action") say(`> ${describeAction(event.action)}`);
    else if (event.type === "denied") say(`[ai] denied: ${event.text}`);
    else if (event.type === "note") say(`[ai] ${oneLine(event.text)}`);
    else if (event.type === "log") say(Bun.stripANSI(event.text).trimEnd().split("\n").slice(-20).join("\n"));
    else if (event.type === "billing") showBilling(event.tool, event.billing);
    else if (event.type === "wait_started") endCountdown = showWait(event.wait);
    else if (event.type === "wait_ended") endCountdown?.();
  };
}

export function say(text: string): void {
  if (text) console.error("%s", printable(text.replaceAll("\r\n", "\n")));
}

function showWait({ kind, reason, until }: Wait): (() => void) | undefined {
  say(`[ai] ${kind === "limit" ? "usage limit" : "outage"}: ${reason}`);
  // In a run, the runner shows the countdown.
  if (journal) return undefined;
  const left = (): string => formatDuration(Date.parse(until) - Date.now());
  say(`[ai] waiting until ${clockTime(Date.parse(until), Date.now())} (${left()})`);
  if (!isTerminal(2)) return undefined;
  const draw = (text: string): unknown => process.stderr.write(`\r\x1b[K${text}`);
  const timer = setInterval(() => draw(`[ai] ${left()} left`), SECOND);
  return () => {
    clearInterval(timer);
    draw("");
  };
}
