import { existsSync, renameSync, writeFileSync } from "node:fs";
import type { Env } from "../os/child.ts";
import { listNames } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { isoTime } from "../os/time-text.ts";
import { inFolderOf, removeFile, writeAtomic } from "../os/writes.ts";
import { lastAiCallNumber, markOfLastCall, readAiCalls } from "../project/ai-calls.ts";
import { fieldVariables } from "../project/field-variables.ts";
import { type Identity, reserveId } from "../project/ids.ts";
import { ORIGIN, PARENT } from "../project/inbox.ts";
import { fieldText, formatMessage, type Message, withFields } from "../project/message.ts";
import {
  attemptLogNumber,
  countOldRecords,
  newProgress,
  oldRecordFile,
  type Progress,
  progressFile,
  readProgress,
  recordFile,
  saveProgress,
} from "../project/run-record.ts";
import { messageFile, noteRunStarted, runFolder } from "../project/runs.ts";
import { deadlineOf, hasDailyBudget } from "./budget.ts";
import { statedIdentity } from "./identity.ts";
import type { FollowUp, Job, Run } from "./job.ts";
import { noteDoing, type Runner } from "./runner.ts";

let openedRuns = 0;

/** Gives a job its id and its folder, or takes up the ones it had. From here on, a crash is recovered from. */
export function openRun(runner: Runner, job: Job): Run {
  const { project } = runner;
  if (runner.ledger.guard()) runner.doing.branch = currentBranch(project.root);
  const { identity, isNew } = identify(runner, job);
  const { id, chain, seq } = identity;
  const dir = runFolder(project, id);
  const openedAt = runner.clock.now();
  const fresh = newProgress(isoTime(openedAt), job.migration?.sum);
  const progress = isNew ? fresh : takeUp(dir, fresh);
  const inboxName = job.inboxName && existsSync(`${project.inbox}/${id}.md`) ? job.inboxName : `${id}.md`;
  const ownsNoFile = job.inboxName === undefined;
  const lastCall = isNew ? { number: 0 } : markOfLastCall(dir);
  const spentThrough = hasDailyBudget(runner) ? lastCall : undefined;
  noteDoing(runner, {
    run: { id, inboxName, ownsNoFile, start: progress.start, migrationSum: progress.migration_sum, spentThrough },
  });
  if (job.inboxName && job.inboxName !== inboxName) {
    renameSync(`${project.inbox}/${job.inboxName}`, `${project.inbox}/${inboxName}`);
  }
  noteRunStarted(project, id);
  const trigger = fieldText(job.message, "trigger") ?? "inbox";
  const routine = job.work?.name ?? fieldText(job.message, "routine") ?? progress.routine;
  const message = withFields(job.message, { id, chain, seq: String(seq), routine, trigger });
  return {
    ...identity,
    job,
    dir,
    inboxName,
    message,
    trigger,
    progress,
    openedAt,
    resumed: !isNew,
    calls: isNew ? [] : readAiCalls(dir, progress.earlier_calls),
    lastCall,
    env: messageEnvironment(runner, message),
  };
}

export function writeMessage({ dir, message }: Run): void {
  inFolderOf(messageFile(dir), () => writeFileSync(messageFile(dir), formatMessage(message)));
}

/** Makes the inbox file of a run, or of a waiting step, its completed message. */
export function putInInbox({ project }: Runner, { inboxName, message }: FollowUp): void {
  writeAtomic(`${project.inbox}/${inboxName}`, formatMessage(message));
}

/** The variables of a message whose header is complete. */
export function messageEnvironment(runner: Runner, message: Message): Env {
  const { variables, warnings } = fieldVariables(message);
  for (const problem of [...message.warnings, ...warnings]) runner.warnOnce(problem);
  const dir = runFolder(runner.project, fieldText(message, "id") ?? "");
  const parent = fieldText(message, PARENT);
  return {
    ...variables,
    message_file: messageFile(dir),
    message_dir: dir,
    message_id: fieldText(message, "id"),
    chain: fieldText(message, "chain"),
    seq: fieldText(message, "seq"),
    DECREE_RUN_DIR: dir,
    DECREE_TRIGGER: fieldText(message, "trigger"),
    DECREE_ROUTINE: fieldText(message, "routine"),
    DECREE_MIGRATION: fieldText(message, "migration") ?? fieldText(message, ORIGIN),
    DECREE_PARENT_DIR: parent && runFolder(runner.project, parent),
    DECREE_DEADLINE: deadlineOf(runner)?.toString(),
    DECREE_TURN: `${process.pid}-${runner.budget.startedAt}-${++openedRuns}`,
    DECREE_PARALLEL: runner.parallel ? "true" : undefined,
  };
}

function identify({ project, newChain, clock }: Runner, job: Job): { identity: Identity; isNew: boolean } {
  const { id, chain, seq, firstFreeSeq } = statedIdentity(job.message, job.inboxName);
  if (chain === undefined) return { identity: newChain(job.name, clock.now()), isNew: true };
  if (seq !== undefined) {
    const identity = { id: id ?? `${chain}-${seq}`, chain, seq };
    return { identity, isNew: reserveId(project, identity.id) };
  }
  // Seqs are given out as steps start, so a chain's ids count up in the order that it ran.
  for (let free = Math.max(firstFreeSeq, job.step?.seq ?? 0); ; free++) {
    const identity = { id: `${chain}-${free}`, chain, seq: free };
    if (!existsSync(`${project.inbox}/${identity.id}.md`) && reserveId(project, identity.id)) {
      return { identity, isNew: true };
    }
  }
}

/** Goes on with a run that was cut off, or starts anew beside the logs and the record of an earlier one. */
function takeUp(dir: string, fresh: Progress): Progress {
  const names = listNames(dir);
  if (names.includes("run.json")) {
    removeFile(progressFile(dir));
    renameSync(recordFile(dir), oldRecordFile(dir, countOldRecords(names) + 1));
  }
  const saved = readProgress(dir);
  if (saved) return saved;
  const earlier_logs = Math.max(0, ...names.map((name) => attemptLogNumber(name) ?? 0));
  const progress = { ...fresh, earlier_logs, earlier_calls: lastAiCallNumber(dir) };
  if (names.length > 0) saveProgress(dir, progress);
  return progress;
}
