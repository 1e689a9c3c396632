import { existsSync } from "node:fs";
import { aiFolder, numberAtMark, readAiCalls, sumAiUsage } from "../project/ai-calls.ts";
import { fieldText } from "../project/message.ts";
import { type Pause, readPause } from "../project/pause.ts";
import { recordFile } from "../project/run-record.ts";
import type { CallingRun } from "./job.ts";
import type { Runner } from "./runner.ts";

interface AiWatcher {
  isPaused(): boolean;
  /** Call before passing output on: the end of a wait must be told before what the resumed call prints. */
  beforeOutput(): void;
  finish(): void;
}

/** Follows the files that `decree ai` keeps in the run folder, and turns its waits and its cost into events. */
export function watchAiCalls({ emit }: Runner, run: CallingRun): AiWatcher {
  const { id, dir } = run;
  let pause: Pause | undefined;
  let told = "";
  let ticks = 0;
  const report = (): void => {
    // onDeadLetter runs after the run has been reported whole.
    if (existsSync(recordFile(dir))) return;
    const usage = sumAiUsage([...run.calls, ...readAiCalls(dir, numberAtMark(dir, run.lastCall))]);
    const { cost_usd, unpriced_tokens, cost_is_estimate = false } = usage ?? {};
    const cost = `${cost_usd} ${unpriced_tokens}`;
    if (cost_usd === undefined || cost === told) return;
    told = cost;
    emit({ type: "cost_changed", id, cost_usd, cost_is_estimate, unpriced_tokens });
  };
  const isPaused = (): boolean => {
    if (!existsSync(aiFolder(dir))) return false;
    const now = readPause(dir);
    if (now?.refused) return false;
    if (now && now.until !== pause?.until) {
      emit({ type: "wait_started", id, kind: now.kind, reason: now.reason, until: now.until });
    } else if (pause && !now) {
      emit({ type: "wait_ended", id, kind: pause.kind, migration: fieldText(run.message, "migration") });
    }
    pause = now;
    if (++ticks % 20 === 0) report();
    // A file that outlives its wait must not switch the timeout off for good.
    return now !== undefined && Date.parse(now.until) + 10_000 > Date.now();
  };
  const finish = (): void => {
    // A wait may have ended within the last tick. One that is still on file was refused or cut short.
    if (!readPause(dir)) isPaused();
    report();
  };
  const beforeOutput = (): void => {
    if (pause) isPaused();
  };
  return { isPaused, beforeOutput, finish };
}
