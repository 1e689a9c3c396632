import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { listNames, readText, statOf } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { inFolderOf, writeAtomic } from "../os/writes.ts";
import { fieldText, formatMessage, type Message, withFields } from "../project/messages/message.ts";
import type { Identity } from "../project/queue/ids.ts";
import { BRANCH, parseFollowUpName } from "../project/queue/inbox.ts";
import { sumAiUsage } from "../runs/calls.ts";
import { attemptLogNumber, messageFile, noteRunStarted, runFolder } from "../runs/folders.ts";
import { type Journal, readUnfinished, takeJournal } from "../runs/journal.ts";
import { reserveId } from "../runs/new-ids.ts";
import { migrationOf, originFields } from "../runs/origin.ts";
import { countOldRecords, oldRecordFile, recordFile } from "../runs/record.ts";
import type { Entry, Happening, RunState } from "../runs/state.ts";
import { openCheckout } from "../workspace/checkout.ts";
import { checkBudget, hasDailyBudget } from "./budget.ts";
import type { Job, Run } from "./job.ts";
import { acceptLedger } from "./ledger-guard.ts";
import { type Runner, tryOrWarn } from "./runner.ts";

/** Gives a job its id, its folder and its journal, or takes up the ones it had. From here on, a crash is recovered from. */
export function openRun(runner: Runner, job: Job): Run {
  const { project, config, command, parallel } = runner;
  const { file, origin } = job;
  checkBudget(runner, "run");
  acceptLedger(runner);
  const { isNew, ...identity } = identify(runner, job);
  const { id, chain, seq } = identity;
  const earlier = isNew ? undefined : readUnfinished(project, id);
  const routine = job.work?.settings.routine ?? fieldText(job.message, "routine") ?? earlier?.routine;
  const header = { id, chain, seq: String(seq), routine, ...originFields(origin, job.message) };
  // A dead letter is bound to a branch only if a ledger line belongs there.
  const message = withFields(job.message, { ...header, ...(!migrationOf(origin) && { [BRANCH]: undefined }) });
  const inboxName = file && existsSync(`${project.inbox}/${id}.md`) ? file.name : `${id}.md`;
  const holder = { pid: process.pid, command, parallel, daily: hasDailyBudget(runner), inboxName };
  const first: Happening[] = [
    { type: "taken", ...holder, message: formatMessage(message), chainFiles: chainFiles(runner, job, identity) },
  ];
  if (!earlier) {
    first.unshift({
      type: "opened",
      ...identity,
      origin,
      earlierLogs: isNew ? 0 : keepEarlierRun(runFolder(project, id)),
    });
    first.push({ type: "bound", branch: currentBranch(project.root) });
  }
  if (!earlier || wasReconfigured(earlier, [project.config, job.work?.settingsFile])) {
    first.push({ type: "configured", config: { ...config, routines: {}, shared_routines: {} } });
  }
  const journal = takeJournal(project, id, runner.clock.now);
  journal.append(...first);
  const run = attachRun(runner, job, journal, message);
  if (!file?.broken) writeMessage(run);
  if (file && file.name !== inboxName) renameSync(file.path, inboxFile(run));
  // A task's file in the inbox is its agent's claim on it.
  if (!file && origin.kind === "task") putInInbox(run);
  noteRunStarted(project, id);
  return run;
}

/** The run that a journal tells of. Its entries become the runner's events, whichever process writes them. */
export function attachRun(runner: Runner, job: Job, journal: Journal, message: Message): Run {
  const { id, chain, seq } = journal.state;
  const { project } = runner;
  const workspace = openCheckout(project, journal);
  const run = { id, chain, seq, runner, job, message, journal, workspace, dir: runFolder(project, id) };
  journal.listener = entryReporter(run);
  return run;
}

export const inboxFile = ({ runner, journal }: Run): string =>
  `${runner.project.inbox}/${journal.state.holder.inboxName}`;

export function writeMessage({ dir, message }: Run): void {
  inFolderOf(messageFile(dir), () => writeFileSync(messageFile(dir), formatMessage(message)));
}

export function putInInbox(run: Run): void {
  writeAtomic(inboxFile(run), formatMessage(run.message));
}

/** A routine may delete decree's ignored folders, as `git clean -fdx` does. This puts back what its chain needs. */
export function restoreFiles(run: Run): void {
  const { project } = run.runner;
  if (existsSync(messageFile(run.dir))) return;
  mkdirSync(run.workspace.outbox, { recursive: true });
  for (const [path, text] of Object.entries(run.journal.state.holder.chainFiles ?? {})) {
    if (!existsSync(`${project.dir}/${path}`)) writeAtomic(`${project.dir}/${path}`, text);
  }
  if ((run.job.file || run.job.origin.kind === "task") && !existsSync(inboxFile(run))) putInInbox(run);
  writeMessage(run);
}

function identify(
  { project, newChain, clock }: Runner,
  { file, name, firstFreeSeq = 0 }: Job,
): Identity & { isNew: boolean } {
  const { id, chain, seq } = file ?? {};
  if (chain === undefined) return { ...newChain(name, clock.now()), isNew: true };
  if (id !== undefined && seq !== undefined)
    return { id, chain, seq, isNew: reserveId(project, id) && !readUnfinished(project, id) };
  // Seqs are given out as steps start, so a chain's ids count up in the order that it ran.
  const afterParent = (parseFollowUpName(file?.name ?? "")?.parentSeq ?? -1) + 1;
  for (let free = Math.max(afterParent, firstFreeSeq); ; free++) {
    const next = `${chain}-${free}`;
    if (!existsSync(`${project.inbox}/${next}.md`) && reserveId(project, next))
      return { id: next, chain, seq: free, isNew: true };
  }
}

/** A dead letter that runs again keeps its folder. Numbers the earlier record, and returns how many logs there are. */
function keepEarlierRun(dir: string): number {
  const names = listNames(dir);
  if (names.includes("run.json")) renameSync(recordFile(dir), oldRecordFile(dir, countOldRecords(names) + 1));
  return Math.max(0, ...names.map((name) => attemptLogNumber(name) ?? 0));
}

/** A run takes up new settings only if they were saved while it stood still, so it cannot have written them itself. */
function wasReconfigured(
  { config, idleSince = Number.POSITIVE_INFINITY }: RunState,
  files: (string | undefined)[],
): boolean {
  return !config || files.some((path) => path !== undefined && (statOf(path)?.ctimeMs ?? 0) > idleSince);
}

/** The steps that wait, and the record that ties them to their migration. */
function chainFiles({ project }: Runner, { waiting = [], origin }: Job, { chain }: Identity): Record<string, string> {
  const first = `runs/${chain}-0/run.json`;
  const record = origin.kind === "follow-up" && origin.migration && readText(`${project.dir}/${first}`);
  const steps = waiting.flatMap(({ name, message, broken }) =>
    broken ? [] : [[`inbox/${name}`, formatMessage(message)]],
  );
  return { ...Object.fromEntries(steps), ...(record && { [first]: record }) };
}

function entryReporter(run: Run): (entry: Entry) => void {
  const { id, runner, journal } = run;
  let kind = journal.state.wait?.kind;
  let toldCost = "";
  const log = (text: string): void => tryOrWarn(runner, () => run.log?.line(text));
  return (entry) => {
    if (entry.type === "wait_started" && !entry.wait.refused) {
      kind = entry.wait.kind;
      const reason = kind === "retry" ? "the delay between attempts" : entry.wait.reason;
      runner.emit({ type: "wait_started", id, kind, reason, until: entry.wait.until });
    } else if (entry.type === "wait_ended" && kind) {
      runner.emit({ type: "wait_ended", id, kind, migration: fieldText(run.message, "migration") });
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
