import { describeAction } from "../../ai/action.ts";
import type { Billing } from "../../ai/adapter.ts";
import type { OnCallEvent } from "../../ai/events.ts";
import { oneLine } from "../../ai/one-line.ts";
import { SECOND } from "../../os/clock.ts";
import { printable } from "../../os/text.ts";
import { clockTime, formatDuration } from "../../os/time-text.ts";
import type { Wait } from "../../runs/state.ts";
import { isTerminal } from "../terminal.ts";

const BILLING: Record<Billing, string> = {
  subscription: "your subscription, so its cost is an estimate",
  "api-key": "an API key",
  overage: "overage: your subscription's allowance is used up, and this is paid usage",
};

interface ProgressOptions {
  tool: string;
  /** In a run, the runner shows the countdown. */
  inRun: boolean;
  /** The ways of billing that this run has shown already. */
  billingShown: (Billing | undefined)[];
}

/** Prints a call's progress on stderr. */
export function showProgress({ tool, inRun, billingShown }: ProgressOptions): OnCallEvent {
  let endCountdown: (() => void) | undefined;
  const showBilling = (billing: Billing): void => {
    if (!billingShown.includes(billing)) say(`[ai] ${tool} is billed to ${BILLING[billing]}`);
  };
  return (event) => {
    if (event.type === "text") say(event.text);
    else if (event.type === "action") say(`> ${describeAction(event.action)}`);
    else if (event.type === "denied") say(`[ai] denied: ${event.text}`);
    else if (event.type === "note") say(`[ai] ${oneLine(event.text)}`);
    else if (event.type === "log") say(Bun.stripANSI(event.text).trimEnd().split("\n").slice(-20).join("\n"));
    else if (event.type === "billing") showBilling(event.billing);
    else if (event.type === "wait_started") endCountdown = showWait(event.wait, inRun);
    else if (event.type === "wait_ended") endCountdown?.();
  };
}

export function say(text: string): void {
  if (text) console.error("%s", printable(text.replaceAll("\r\n", "\n")));
}

function showWait({ kind, reason, until }: Wait, inRun: boolean): (() => void) | undefined {
  say(`[ai] ${kind === "limit" ? "usage limit" : "outage"}: ${reason}`);
  if (inRun) return undefined;
  const left = (): string => formatDuration(Date.parse(until) - Date.now(), true);
  say(`[ai] waiting until ${clockTime(Date.parse(until), Date.now())} (${left()})`);
  if (!isTerminal(2)) return undefined;
  const draw = (text: string): unknown => process.stderr.write(`\r\x1b[K${text}`);
  const timer = setInterval(() => draw(`[ai] ${left()} left`), SECOND);
  return () => {
    clearInterval(timer);
    draw("");
  };
}
