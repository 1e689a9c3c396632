import { chmodSync, existsSync, mkdirSync, renameSync } from "node:fs";
import { inFolderOf, listNames, readText, statOf, writeAtomic, writeInPlace } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { fieldText, formatMessage, type Message, withFields } from "../project/messages/message.ts";
import { BRANCH, type Identity, parseFollowUpName } from "../project/queue/inbox.ts";
import { configSavedAt } from "../project/routines/registry.ts";
import type { Happening, Holder } from "../runs/entries.ts";
import { readFeedback, withNotes } from "../runs/feedback.ts";
import { attemptLogNumber, messageFile, noteRunStarted, runFolder } from "../runs/folders.ts";
import { type Journal, readUnfinished, takeJournal } from "../runs/journal.ts";
import { isFreeId } from "../runs/new-ids.ts";
import { migrationOf, originFields } from "../runs/origin.ts";
import { countOldRecords, oldRecordFile, recordFile } from "../runs/record.ts";
import type { RunState } from "../runs/state.ts";
import { openCheckout, ownOutputs } from "../workspace/checkout.ts";
import { openWorktree } from "../workspace/worktree.ts";
import { budgetOf, checkBudget } from "./budget.ts";
import { entryEmitter } from "./entry-events.ts";
import type { Job, Run } from "./job.ts";
import { acceptLedger } from "./ledger-guard.ts";
import type { Runner } from "./runner.ts";

/**
 * Gives a job its id, its folder and its journal, or takes up the ones it had. From here on, a crash is recovered from.
 */
export function openRun(runner: Runner, job: Job): Run {
  const { project, config, command, parallel } = runner;
  const { file, origin } = job;
  checkBudget(runner, "run");
  acceptLedger(runner);
  const identity = identify(runner, job);
  const { id, chain } = identity;
  // A run whose folder a routine deleted still has its journal.
  const earlier = file?.id === id ? readUnfinished(project, id) : undefined;
  const earlierLogs = file?.id !== id || earlier ? 0 : keepEarlierRun(runFolder(project, id));
  const notes = origin.kind === "migration" ? readFeedback(project, origin.name)?.notes : undefined;
  const message = withNotes(completeHeader(job, identity, earlier?.routine), notes);
  const inboxName = file && existsSync(`${project.inbox}/${id}.md`) ? file.name : `${id}.md`;
  const holder = { pid: process.pid, command, parallel, budget: budgetOf(runner), inboxName };
  const opened: Happening = { type: "opened", ...identity, origin, earlierLogs };
  const taken: Happening & Holder = {
    type: "taken",
    ...holder,
    outputs: ownOutputs(),
    message: formatMessage(message),
    chainFiles: chainFiles(project, job, chain),
  };
  const entries: Happening[] = earlier
    ? [taken]
    : [opened, taken, { type: "bound", branch: currentBranch(project.root) }];
  if (!earlier || wasReconfigured(project, earlier, job.work?.settingsFile)) {
    entries.push({ type: "configured", config: { ...config, routines: {}, shared_routines: {} } });
  }
  // A note or an edit asks for more than the routine has done. A task's text changes by the run's own doing.
  const isReworded = origin.kind !== "task" && !earlier?.holder.message.trimEnd().endsWith(message.body.trimEnd());
  if (earlier && isReworded) entries.push({ type: "reworded" });
  const journal = takeJournal(project, id, runner.clock.now);
  journal.append(...entries);
  const run = attachRun(runner, job, journal, message);
  makeRunFolder(run);
  if (!file?.broken) writeMessage(run, taken.message);
  if (file && file.name !== inboxName) renameSync(file.path, inboxFile(run));
  // A task's file in the inbox is its agent's claim on it.
  if (!file && origin.kind === "task") putInInbox(run);
  noteRunStarted(project, id);
  return run;
}

function completeHeader({ message, origin, work }: Job, { id, chain, seq }: Identity, routed?: string): Message {
  const routine = work?.settings.routine ?? fieldText(message, "routine") ?? routed;
  // A dead letter stays bound to its branch only if a ledger line belongs there.
  const branch = migrationOf(origin) && fieldText(message, BRANCH);
  return withFields(message, {
    id,
    chain,
    seq: String(seq),
    routine,
    ...originFields(origin, message),
    [BRANCH]: branch,
  });
}

/** The run that a journal tells of. Its entries become the runner's events, whichever process writes them. */
export function attachRun(runner: Runner, job: Job, journal: Journal, message: Message): Run {
  const { id, chain, seq } = journal.state;
  const { project } = runner;
  const worktree = journal.state.worktree && openWorktree(project, journal);
  const workspace = worktree ?? openCheckout(project, journal);
  const run = { id, chain, seq, runner, job, message, journal, workspace, worktree, dir: runFolder(project, id) };
  journal.listener = entryEmitter(run);
  return run;
}

export const inboxFile = ({ runner, journal }: Run): string =>
  `${runner.project.inbox}/${journal.state.holder.inboxName}`;

export function writeMessage({ dir, message }: Run, text: string = formatMessage(message)): void {
  inFolderOf(messageFile(dir), () => writeInPlace(messageFile(dir), text));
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
  makeRunFolder(run);
  writeMessage(run);
}

/** Logs and prompts may hold secrets, so only its owner may enter it. */
function makeRunFolder({ dir }: Run): void {
  const isNew = mkdirSync(dir, { recursive: true, mode: 0o700 }) !== undefined;
  if (!isNew) orProblem(() => chmodSync(dir, 0o700));
}

function identify(runner: Runner, job: Job): Identity {
  const { project } = runner;
  const { id, chain, seq, name = "" } = job.file ?? {};
  if (chain === undefined) return runner.newChain(job.name, runner.clock.now());
  if (id !== undefined && seq !== undefined) return { id, chain, seq };
  // Seqs are given out as steps start, so a chain's ids count up in the order that it ran.
  for (let free = Math.max((parseFollowUpName(name)?.parentSeq ?? -1) + 1, job.firstFreeSeq ?? 0); ; free++) {
    if (isFreeId(project, `${chain}-${free}`)) return { id: `${chain}-${free}`, chain, seq: free };
  }
}

/** A dead letter that runs again keeps its folder. Numbers the earlier record, and returns how many logs there are. */
function keepEarlierRun(dir: string): number {
  const names = listNames(dir);
  if (names.includes("run.json")) renameSync(recordFile(dir), oldRecordFile(dir, countOldRecords(names) + 1));
  return Math.max(0, ...names.map((name) => attemptLogNumber(name) ?? 0));
}

/** A run takes up new settings only if they were saved while it stood still, so it cannot have written them itself. */
function wasReconfigured(project: Project, { config, idleSince }: RunState, settingsFile?: string): boolean {
  const savedAt = Math.max(configSavedAt(project), (settingsFile && statOf(settingsFile)?.ctimeMs) || 0);
  return !config || (idleSince !== undefined && Math.floor(savedAt) > idleSince);
}

/** The steps that wait, and the record that ties them to their migration. */
function chainFiles(project: Project, { waiting = [], origin }: Job, chain: string): Record<string, string> {
  const first = `runs/${chain}-0/run.json`;
  const record = origin.kind === "follow-up" && origin.migration && readText(`${project.dir}/${first}`);
  const steps = waiting.flatMap(({ name, message, broken }) =>
    broken ? [] : [[`inbox/${name}`, formatMessage(message)]],
  );
  return { ...Object.fromEntries(steps), ...(record && { [first]: record }) };
}
