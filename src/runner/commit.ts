import { copyFileSync, existsSync } from "node:fs";
import { SECOND } from "../os/clock.ts";
import { listNames, statOf } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { isoTime } from "../os/time-text.ts";
import { orProblem } from "../os/user-error.ts";
import { TEXT_LIMIT } from "../os/user-text.ts";
import { syncPath } from "../os/writes.ts";
import { sumAiUsage } from "../project/ai-calls.ts";
import { taskOf } from "../project/inbox.ts";
import { fieldText } from "../project/message.ts";
import { readPause } from "../project/pause.ts";
import { type RunRecord, saveProgress, saveRunRecord } from "../project/run-record.ts";
import { messageFile } from "../project/runs.ts";
import type { Run } from "./job.ts";
import { putInInbox, writeMessage } from "./open-run.ts";
import { clearOutbox, planFollowUps } from "./outbox.ts";
import { noteDoing, type Runner } from "./runner.ts";

export type Outcome = Pick<RunRecord, "outcome" | "reason" | "max_attempts">;

/** The commit point: once `run.json` is in place, this run is over, whatever happens next. */
export function commit(runner: Runner, run: Run, outcome: Outcome): { record: RunRecord; synced: boolean } {
  const { dir, message, progress } = run;
  const now = runner.clock.now();
  const done = outcome.outcome === "done";
  const record: RunRecord = {
    message_id: run.id,
    routine: fieldText(message, "routine") ?? "",
    trigger: run.trigger,
    migration: fieldText(message, "migration"),
    migration_sum: progress.migration_sum,
    task: taskOf(message),
    ...outcome,
    attempts: progress.attempt_log.length,
    exit_code: progress.attempt_log.at(-1)?.exit_code ?? 1,
    start: progress.start,
    end: isoTime(now),
    duration_s: Math.max(0, Math.floor((now - Date.parse(progress.start)) / SECOND)),
    attempt_log: progress.attempt_log,
    ...(done && planFollowUps(runner, run)),
    ai: sumAiUsage(run.calls),
  };
  // The inbox file is about to become the dead letter. A broken one stays byte for byte as it came.
  if (run.job.broken) orProblem(() => keepCopy(`${runner.project.inbox}/${run.inboxName}`, dir));
  else if (!done) putInInbox(runner, run);
  // Syncing costs as much as a short run does, so only a run that would hurt to repeat is made to survive a power cut.
  const synced = now - run.openedAt > SECOND;
  try {
    if (synced) syncBeforeCommit(runner, run, record);
    saveRunRecord(dir, record, synced);
  } catch (error) {
    // The journal is written in place, which needs no room. The next start commits from there.
    noteDoing(runner, { run: runner.doing.run && { ...runner.doing.run, record } });
    throw error;
  }
  return { record, synced };
}

/** Leaves a run that was cut off in the inbox, to go on from its last counted attempt. */
export function suspend(runner: Runner, run: Run): void {
  // If the disk refuses this too, the journal still has the run, and the next start treats it as a crash.
  orProblem(() => {
    noteDoing(runner, { run: runner.doing.run && { ...runner.doing.run, attempt: undefined }, child: undefined });
    if (!existsSync(messageFile(run.dir))) writeMessage(run);
    saveProgress(run.dir, run.progress);
    if (!existsSync(`${runner.project.inbox}/${run.inboxName}`)) putInInbox(runner, run);
    clearOutbox(runner, run);
    // A branch that a person switched to during a wait rightly has another ledger.
    const waitedOn = readPause(run.dir)?.branch;
    if (waitedOn === undefined || waitedOn === currentBranch(runner.project.root)) runner.ledger.update([]);
    noteDoing(runner, { run: undefined });
  });
}

/** Reading a pipe would never end, and a huge file would fill the disk. */
function keepCopy(path: string, runDir: string): void {
  const stat = statOf(path);
  if (stat?.isFile() && stat.size <= TEXT_LIMIT) copyFileSync(path, messageFile(runDir));
}

function syncBeforeCommit(runner: Runner, run: Run, record: RunRecord): void {
  const { project } = runner;
  noteDoing(runner, {});
  runner.journal.sync();
  const logs = listNames(run.dir).filter((name) => name.endsWith(".log"));
  const files = [...logs, "message.md"].map((name) => `${run.dir}/${name}`);
  const followUps = (record.follow_ups ?? []).map((name) => `${project.outbox}/${name}`);
  const folders = [project.outbox, project.inbox, project.runs, project.state, project.dir];
  for (const path of [...files, ...followUps, `${project.inbox}/${run.inboxName}`, ...folders]) syncPath(path);
}
