import { listNames, readJson } from "../os/files.ts";

/**
 * One call of `decree ai`. The runner follows it in the journal. For people it is also kept as `ai/<n>.json` in the run
 * folder, beside `<n>.prompt.md`, `<n>.stream.jsonl` and `<n>.answer.md`.
 */
export interface AiCall extends Usage {
  /** Both are absent outside a run. The number names its files, and starts again if a routine deletes them. */
  id?: string;
  number?: number;
  read_only?: true;
  review?: true;
  /** A hash of its prompt, by which a call that was cut off is known again. */
  prompt_sum?: string;
  /** It went on from a call that a restart had cut off. */
  resumed?: true;
  /** A limit, an outage or a fault broke off one of its turns. */
  interrupted?: true;
  tool: string;
  model?: string;
  /** `running` until the call is over, so a call that was killed stays so. `handed-over`: the next goes on with it. */
  outcome: "running" | "done" | "failed" | "stopped" | "handed-over";
  /** One line on why it failed or stopped. */
  reason?: string;
  /** For `stopped`, which ends decree with exit 4 and dead-letters nothing. */
  stop?: { kind: StopKind; next: string };
  /** Each denied action, with the `allow` line that would permit it. */
  denied?: string[];
  sessions: string[];
  /** How the tool says it is billed. A subscription's cost is an estimate. */
  billing?: "subscription" | "api-key" | "overage";
  files_changed?: string[];
}

/** Each is absent if the tool does not report it. */
export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
  cost_usd?: number;
  /** How many of the tokens `cost_usd` leaves out, because the tool knows no price or was ended before it gave one. */
  unpriced_tokens?: number;
  /** How many sub-agents worked whose tokens and cost the tool leaves out. */
  uncounted_agents?: number;
}

/** `setup` is any other error before the model has said or done anything. */
export type FaultKind = "missing" | "logged-out" | "no-credit" | "account" | "model" | "version" | "setup";
export type StopKind = FaultKind | "denied" | "wait-refused" | "budget";

/** A run's calls added up, as `run.json` has them under `ai`. */
export interface AiUsage extends Usage {
  calls: number;
  tools: string[];
  sessions: string[];
  cost_is_estimate?: boolean;
  /** The part of `cost_usd` that reviews took. */
  review_cost_usd?: number;
}

export function aiFolder(runDir: string): string {
  return `${runDir}/ai`;
}

export function promptFile(runDir: string, call: number): string {
  return `${aiFolder(runDir)}/${call}.prompt.md`;
}

export function answerFile(runDir: string, call: number): string {
  return `${aiFolder(runDir)}/${call}.answer.md`;
}

export function aiCallNumbers(runDir: string): number[] {
  const records = listNames(aiFolder(runDir)).filter((name) => /^\d+\.json$/.test(name));
  return records.map((name) => Number.parseInt(name, 10)).sort((a, b) => a - b);
}

export function readAiCalls(runDir: string): AiCall[] {
  return aiCallNumbers(runDir).flatMap((number) => {
    const call = readJson<AiCall>(`${aiFolder(runDir)}/${number}.json`);
    return call ? { ...call, number } : [];
  });
}

export function sumAiUsage(calls: AiCall[]): AiUsage | undefined {
  if (calls.length === 0) return undefined;
  return {
    calls: calls.length,
    tools: [...new Set(calls.map((call) => call.tool))],
    sessions: [...new Set(calls.flatMap((call) => call.sessions))],
    ...sumUsage(calls.some((call) => call.cost_usd !== undefined) ? calls.map(unpricedIfNoCost) : calls),
    cost_is_estimate: calls.some((call) => call.billing === "subscription") || undefined,
    review_cost_usd: sumUsage(calls.filter((call) => call.review)).cost_usd,
  };
}

/** Beside other costs, tokens that have none make the total a lower bound. */
export function unpricedIfNoCost(usage: Usage): Usage {
  const tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
  return usage.cost_usd || tokens === 0 ? usage : { ...usage, unpriced_tokens: tokens };
}

/** What no part reports stays undefined. */
export function sumUsage(parts: Usage[]): Usage {
  const total = (key: keyof Usage): number | undefined => {
    const amounts = parts.flatMap((part) => part[key] ?? []);
    return amounts.length > 0 ? Math.round(amounts.reduce((a, b) => a + b) * 1e8) / 1e8 : undefined;
  };
  return {
    input_tokens: total("input_tokens"),
    output_tokens: total("output_tokens"),
    cost_usd: total("cost_usd"),
    unpriced_tokens: total("unpriced_tokens"),
    uncounted_agents: total("uncounted_agents"),
  };
}
