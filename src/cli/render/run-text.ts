import { printable } from "../../os/text.ts";
import { type Flag, flagsIn } from "../../project/migrations/receipts.ts";
import type { Readiness } from "../../runner/environment.ts";
import { type AiUsage, sumUsage } from "../../runs/calls.ts";
import type { RunOverview } from "../../runs/overview.ts";
import { cell, color } from "../terminal.ts";

export function paintState(state: string): string {
  return (state === "done" ? color.green : state === "dead" ? color.red : color.yellow)(state);
}

/** What a run was for: its migration or task, `(follow-up)`, or its trigger. */
export function subjectOf({ message_id, migration, task, trigger }: RunOverview): string {
  // The Rust decree's messages have no trigger.
  const followUp = trigger === undefined ? !message_id.endsWith("-0") : trigger === "chain";
  return cell(migration ?? task ?? (followUp ? "(follow-up)" : `(${cell(trigger ?? "inbox")})`));
}

/** `subject` is the run's migration or task. */
export type RunFlag = Flag & { id?: string; subject?: string };

export function flagsOfRun(run: Omit<RunOverview, "state">): RunFlag[] {
  return flagsIn(run).map((flag) => ({ id: run.message_id, subject: run.migration ?? run.task, ...flag }));
}

export function flagText({ id, subject = id, text }: RunFlag): string {
  return subject ? `${subject}: ${text}` : text;
}

export const flagLine = (flag: RunFlag): string => `Flag: ${flagText(flag)}`;

export function verdictText({ failure, has_pre_check }: Readiness): string {
  if (has_pre_check === false)
    return `${color.green("PASS")}  ${color.dim("(it has no pre-check, so it was not run)")}`;
  return failure === undefined ? color.green("PASS") : color.red(`FAIL: ${printable(failure)}`);
}

export type Cost = Pick<AiUsage, "cost_usd" | "cost_is_estimate" | "unpriced_tokens" | "uncounted_agents">;

/** What no part reports stays undefined. */
export function totalCost(parts: Cost[]): Cost {
  const { cost_usd, unpriced_tokens, uncounted_agents } = sumUsage(parts);
  const cost_is_estimate = cost_usd === undefined ? undefined : parts.some((part) => part.cost_is_estimate);
  return { cost_usd, cost_is_estimate, unpriced_tokens, uncounted_agents };
}

/**
 * A subscription is not billed by the call, so its cost is what the same tokens would have cost. A cost that leaves
 * tokens out is a lower bound. Empty if no cost is known.
 */
export function costText(
  { cost_usd, cost_is_estimate, unpriced_tokens, uncounted_agents }: Cost,
  brief = false,
): string {
  if (cost_usd === undefined) return "";
  const dollars = `$${cost_usd.toFixed(!brief && cost_usd > 0 && cost_usd < 0.01 ? 4 : 2)}`;
  const estimate = brief ? `~${dollars}` : `${dollars} (estimate)`;
  return `${unpriced_tokens || uncounted_agents ? "at least " : ""}${cost_is_estimate ? estimate : dollars}`;
}
