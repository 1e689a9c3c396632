import { type AiUsage, sumUsage } from "../../runs/calls.ts";

export type Cost = Pick<AiUsage, "cost_usd" | "cost_is_estimate" | "unpriced_tokens">;

/** What no part reports stays undefined. */
export function totalCost(parts: Cost[]): Cost {
  const { cost_usd, unpriced_tokens } = sumUsage(parts);
  const cost_is_estimate = cost_usd === undefined ? undefined : parts.some((part) => part.cost_is_estimate);
  return { cost_usd, cost_is_estimate, unpriced_tokens };
}

/**
 * A subscription is not billed by the call, so its cost is what the same tokens would have cost. A cost that leaves
 * tokens out is a lower bound. Empty if no cost is known.
 */
export function costText({ cost_usd, cost_is_estimate, unpriced_tokens }: Cost, brief = false): string {
  if (cost_usd === undefined) return "";
  const dollars = `$${cost_usd.toFixed(!brief && cost_usd > 0 && cost_usd < 0.01 ? 4 : 2)}`;
  const estimate = brief ? `~${dollars}` : `${dollars} (estimate)`;
  return `${unpriced_tokens ? "at least " : ""}${cost_is_estimate ? estimate : dollars}`;
}
