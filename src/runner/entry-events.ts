import { fieldText } from "../project/messages/message.ts";
import { sumAiUsage } from "../runs/calls.ts";
import type { Entry, Wait } from "../runs/entries.ts";
import { GOES_ON } from "./events.ts";
import type { Run } from "./job.ts";
import { tryOrWarn } from "./runner.ts";

/** Gives the listener that turns a run's journal entries into the runner's events and lines of the log. */
export function entryEmitter(run: Run): (entry: Entry) => void {
  const { id, runner, journal } = run;
  let kind = journal.state.wait?.kind;
  let toldCost = "";
  let toldLanding = false;
  const log = (text: string): void => tryOrWarn(runner, () => run.log?.line(text));
  return (entry) => {
    if (entry.type.startsWith("wait_")) run.onEntry?.();
    if (entry.type === "wait_started" && !entry.wait.refused) {
      kind = entry.wait.kind;
      runner.emit({ type: "wait_started", id, kind, ...describeWait(entry.wait) });
    } else if (entry.type === "wait_ended" && kind) {
      runner.emit({ type: "wait_ended", id, kind, migration: fieldText(run.message, "migration") });
    } else if (entry.type === "worktree" && entry.worktree?.landed?.commit && !toldLanding) {
      toldLanding = true;
      log(`landed ${entry.worktree.landed.commit}`);
      runner.emit({ type: "landed", id, commit: entry.worktree.landed.commit, branch: journal.state.branch });
    } else if (entry.type === "tools_changed") {
      runner.config = { ...runner.config, ai: { ...entry.ai, allow: runner.config.ai.allow } };
    } else if (entry.type === "note") {
      log(entry.text);
      runner.emit({ type: "note", text: entry.text });
    } else if (entry.type === "flag") {
      log(entry.flag.text);
      runner.warnOnce({ cause: entry.flag.text });
    } else if (entry.type === "call" && !journal.state.finished) {
      const { cost_usd, unpriced_tokens, cost_is_estimate = false } = sumAiUsage(journal.state.calls) ?? {};
      if (cost_usd === undefined || toldCost === `${cost_usd} ${unpriced_tokens}`) return;
      toldCost = `${cost_usd} ${unpriced_tokens}`;
      runner.emit({ type: "cost_changed", id, cost_usd, cost_is_estimate, unpriced_tokens });
    }
  };
}

function describeWait({ kind, reason, until }: Wait): { reason: string; until?: string } {
  if (kind === "checkout") return { reason: `${reason} ${GOES_ON}` };
  return { reason: kind === "retry" ? "the delay between attempts" : reason, until };
}
