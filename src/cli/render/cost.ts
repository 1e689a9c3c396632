import type { AiUsage } from "../../project/ai-calls.ts";

export type Cost = Pick<AiUsage, "cost_usd" | "cost_is_estimate">;

/** Empty if no cost is known. */
export function totalCost(parts: Cost[]): Cost {
  const priced = parts.filter((part) => part.cost_usd !== undefined);
  const cost_usd = priced.reduce((sum, part) => sum + (part.cost_usd ?? 0), 0);
  return priced.length > 0 ? { cost_usd, cost_is_estimate: priced.some((part) => part.cost_is_estimate) } : {};
}

/** A subscription is not billed by the call, so its cost is what the same tokens would have cost. */
export function costText({ cost_usd, cost_is_estimate }: Cost): string {
  if (cost_usd === undefined) return "";
  return `$${cost_usd.toFixed(cost_usd > 0 && cost_usd < 0.01 ? 4 : 2)}${cost_is_estimate ? " (estimate)" : ""}`;
}
