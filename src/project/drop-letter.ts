import { existsSync } from "node:fs";
import { isoTime } from "../os/time-text.ts";
import { removeFile } from "../os/writes.ts";
import { type DeadLetter, letterField } from "./inbox.ts";
import type { Project } from "./layout.ts";
import { isRun } from "./run-lookup.ts";
import { type RunRecord, recordFile, saveRunRecord } from "./run-record.ts";
import { type RunReport, runReporter } from "./run-state.ts";
import { runFolder } from "./runs.ts";

/** Many letters should share one `report`, which may read them all. */
export function dropDeadLetter(
  project: Project,
  letter: DeadLetter,
  report: (id: string) => RunReport = runReporter(project),
): void {
  const id = letterField(letter, "id");
  if (id && !id.includes("/") && isRun(project, id) && !existsSync(recordFile(runFolder(project, id)))) {
    recordDeath(project, report(id), letter);
  }
  removeFile(letter.path);
}

/** For a run of the Rust decree 0.3, the letter is the only sign that it failed. Without one it would pass for done. */
function recordDeath(project: Project, run: RunReport, letter: DeadLetter): void {
  const { message_id: id, state, routine = "", trigger = "inbox", migration, attempts = 0 } = run;
  if (state !== "dead") return;
  const at = isoTime(Bun.file(letter.path).lastModified);
  const record: RunRecord = {
    message_id: id,
    routine,
    trigger,
    migration,
    outcome: "dead",
    reason: "it failed under the Rust decree",
    attempts,
    exit_code: 1,
    start: at,
    end: at,
    duration_s: 0,
    attempt_log: [],
  };
  saveRunRecord(runFolder(project, id), record, false);
}
