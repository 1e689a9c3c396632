import { appendFileSync, existsSync, rmSync } from "node:fs";
import { ifExists, listNames, readText, statOf } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { endProcessTree } from "../os/process-tree.ts";
import { isoTime, localDate } from "../os/time-text.ts";
import { writeAtomic } from "../os/writes.ts";
import { markOfLastCall, numberAtMark, readAiCalls, sumUsage } from "../project/ai-calls.ts";
import { type JournalEntry, readJournal } from "../project/journal.ts";
import { readPause } from "../project/pause.ts";
import { newProgress, readProgress, readRunRecord, saveProgress, saveRunRecord } from "../project/run-record.ts";
import { messageFile, readRunMessage, runFolder } from "../project/runs.ts";
import { spendToday } from "./budget.ts";
import { runDeadLetterHook } from "./hooks.ts";
import { messageEnvironment } from "./open-run.ts";
import { clearOutbox } from "./outbox.ts";
import { noteDoing, type Runner } from "./runner.ts";
import { settle } from "./settle.ts";

type CutOffRun = NonNullable<JournalEntry["run"]>;

/** Finishes what the last holder of the lock was doing when it died. Every step may safely happen twice. */
export async function recover(runner: Runner): Promise<void> {
  const { project, emit } = runner;
  const { command = "", child, branch, run: cutOff } = readJournal(project, runner.slot) ?? {};
  if (child && (await endProcessTree(child))) {
    emit({
      type: "note",
      text: `Ended the processes that a killed decree left running${cutOff ? ` for ${cutOff.id}` : ""}.`,
    });
  }
  if (!cutOff) return noteDoing(runner, { run: undefined, child: undefined });
  // Another branch rightly has another ledger.
  if (branch === currentBranch(project.root)) runner.ledger.repair();
  const dir = runFolder(project, cutOff.id);
  if (cutOff.record) saveRunRecord(dir, cutOff.record, true);
  const record = readRunRecord(dir);
  if (!record) {
    chargeTheDay(runner, command, cutOff, dir);
    keepPending(runner, cutOff, dir);
    if (cutOff.attempt) clearOutbox(runner, { dir });
    return noteDoing(runner, { run: undefined, child: undefined });
  }
  const message = readRunMessage(project, cutOff.id);
  settle(runner, record, cutOff.inboxName, message, true);
  emit({ type: "run_finished", record });
  if (!message) return;
  const env = messageEnvironment(runner, message);
  const progress = newProgress(record.start, record.migration_sum);
  const calls = { calls: readAiCalls(dir), lastCall: markOfLastCall(dir) };
  await runDeadLetterHook(runner, { id: cutOff.id, dir, message, env, progress, ...calls }, record);
}

/** A killed daemon or agent still owes its day's budget for the attempt that it was in. */
function chargeTheDay(runner: Runner, command: string, { attempt, spentThrough }: CutOffRun, dir: string): void {
  if (!spentThrough) return;
  const now = runner.clock.now();
  const lastOutputAt = attempt && statOf(`${dir}/${attempt.log}`)?.mtimeMs;
  if (localDate(lastOutputAt ?? now) !== localDate(now)) return;
  const unfinished = lastOutputAt && attempt.number > (readProgress(dir)?.attempt_log.length ?? 0);
  spendToday(runner, command, {
    ms: unfinished ? Math.max(0, lastOutputAt - Date.parse(attempt.start)) : 0,
    usd: sumUsage(readAiCalls(dir, numberAtMark(dir, spentThrough))).cost_usd,
  });
}

/** A crash counts as a failed attempt, so that a message which keeps killing the runner ends as a dead letter. */
function keepPending({ project, clock, emit }: Runner, cutOff: CutOffRun, dir: string): void {
  const { attempt, start, migrationSum } = cutOff;
  const saved = readProgress(dir);
  const waiting = readPause(dir) !== undefined;
  if (!saved && !attempt && !waiting) {
    // It had not begun. An inbox file keeps its id; a migration simply gets a new one.
    const unused = !existsSync(`${project.inbox}/${cutOff.inboxName}`) && listNames(dir).length <= 1;
    if (unused) rmSync(dir, { recursive: true, force: true });
    return;
  }
  const progress = saved ?? newProgress(start, migrationSum);
  if (attempt && attempt.number > progress.attempt_log.length && !waiting) {
    const reason = "decree was killed during this attempt";
    const end = isoTime(clock.now());
    progress.attempt_log.push({
      attempt: attempt.number,
      log: attempt.log,
      exit_code: 137,
      reason,
      start: attempt.start,
      end,
    });
    ifExists(() => appendFileSync(`${dir}/${attempt.log}`, `\n[decree] ${reason}\n`));
    emit({
      type: "note",
      text: `Attempt ${attempt.number} of ${cutOff.id} was cut off by a crash, and counts as failed.`,
    });
  }
  saveProgress(dir, progress);
  const inboxFile = `${project.inbox}/${cutOff.inboxName}`;
  const message = cutOff.ownsNoFile && !existsSync(inboxFile) ? readText(messageFile(dir)) : undefined;
  if (message !== undefined) writeAtomic(inboxFile, message);
}
