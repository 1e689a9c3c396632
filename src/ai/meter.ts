import { sumUsage, type Usage } from "../runs/calls.ts";

/** Adds up what a call uses. Each method returns the total so far. */
interface Meter {
  /** The tool's own account, which takes the place of the unpriced messages before it. */
  add(usage: Usage): Usage;
  /** A message comes once for each of its blocks, and counts once. */
  addUnpriced(message: string, usage: Usage): Usage;
  /** No account will come for the messages so far, so they stay unpriced. */
  startTurn(): void;
}

export function openMeter(): Meter {
  let settled: Usage = {};
  let total: Usage = {};
  const messages = new Set<string>();
  const settle = (usage: Usage): Usage => {
    messages.clear();
    settled = total = usage;
    return total;
  };
  return {
    add: (usage) => settle(sumUsage([settled, usage])),
    addUnpriced(message, usage) {
      const unpriced_tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
      if (unpriced_tokens > 0 && !messages.has(message)) total = sumUsage([total, { ...usage, unpriced_tokens }]);
      messages.add(message);
      return total;
    },
    startTurn: () => settle(total),
  };
}
