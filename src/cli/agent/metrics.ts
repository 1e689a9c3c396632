import { appendFileSync } from "node:fs";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { type Tally, type TaskRun, totalsOf } from "./tally.ts";

/** letsdo's metrics file, one JSON line for each event. Trouble with it never stops the work. */
export function openMetrics(
  file: string | undefined,
  tally: Tally,
  warn: (problem: Problem) => void,
): { runFinished(run: TaskRun): void; sessionStop(): void } {
  const write = (event: string, fields: object): void => {
    if (file === undefined) return;
    const line = JSON.stringify({ event, ts: new Date().toISOString().replace(/\.\d+/, ""), ...fields });
    const { problem } = orProblem(() => appendFileSync(file, `${line}\n`));
    if (problem) {
      warn({ file, cause: `metrics are not recorded: ${problem.cause}`, next: "Check LETSDO_METRICS_FILE." });
    }
  };
  write("session_start", { agent: tally.agent, handle: tally.handle });
  return {
    runFinished: (run) => write("run_finished", run),
    sessionStop: () => write("session_stop", totalsOf(tally)),
  };
}
