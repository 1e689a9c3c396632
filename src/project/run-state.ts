import { existsSync } from "node:fs";
import { namesIfReadable, readTail, sortByBytes } from "../os/files.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { type AiUsage, readAiCalls, sumAiUsage } from "./ai-calls.ts";
import { isOwnFile, taskOf } from "./inbox.ts";
import { type JournalEntry, listRunners } from "./journal.ts";
import { isStray, listMarkdown, type Project } from "./layout.ts";
import { fieldText, messageIfReadable, readMessage } from "./message.ts";
import { type Pause, readPause } from "./pause.ts";
import { attemptLogNumber, type Progress, type RunRecord, readProgress, readRunRecord } from "./run-record.ts";
import { messageFile, runFolder } from "./runs.ts";

export type RunState = "done" | "dead" | "running" | "waiting" | "interrupted";

/** A run's `run.json`, or as much of it as its other files tell, and how it stands now. */
export interface RunReport extends Partial<RunRecord> {
  message_id: string;
  state: RunState;
  /** Set while a runner has it, or will take it up again. */
  pending?: boolean;
  pause?: Pause;
  /** Why its AI could not go on, such as being logged out. */
  stopped?: Problem;
}

export type Runners = (JournalEntry & { live: boolean })[];

/** Gives the function that tells how a run stands. No content of a file makes either throw. */
export function runReporter(project: Project, runners: Runners = readRunners(project)): (id: string) => RunReport {
  const [isQueued, isDeadLetter] = [holdsRun(project, project.inbox), holdsRun(project, project.dead)];
  return (id) => {
    const dir = runFolder(project, id);
    const record = orProblem(() => readRunRecord(dir)).value;
    if (record) return { ...record, message_id: id, state: record.outcome === "done" ? "done" : "dead" };
    const progress = orProblem(() => readProgress(dir)).value;
    const known = { message_id: id, ...headerOf(project, id), start: progress?.start, ai: usageSoFar(dir, progress) };
    const runner = runners.find(({ run }) => run?.id === id);
    if (runner || isQueued(id)) {
      const saved = orProblem(() => readPause(dir)).value;
      const pause = saved?.kind === "retry" && !runner?.live ? undefined : saved;
      const state = pause ? "waiting" : runner?.live ? "running" : "interrupted";
      const stopped = state === "interrupted" ? aiStop(dir, progress) : undefined;
      return { ...known, state, pending: true, pause, stopped };
    }
    // The Rust decree wrote no record: what ran to its end and left no dead letter has succeeded.
    const logs = listLogs(dir).filter((name) => attemptLogNumber(name) !== undefined);
    const ended = !progress && orProblem(() => hasEnded(`${dir}/${logs.at(-1)}`)).value;
    const outcome = isDeadLetter(id) ? "dead" : ended ? "done" : undefined;
    return { ...known, state: outcome ?? "interrupted", outcome, attempts: logs.length };
  };
}

export function readRunners(project: Project): Runners {
  return orProblem(() => listRunners(project)).value ?? [];
}

/** A run's attempt logs in numeric order, then the logs that its routine left. */
export function listLogs(dir: string): string[] {
  const names = namesIfReadable(dir).filter((name) => name.endsWith(".log") && !isStray(name));
  const rank = (name: string): number => attemptLogNumber(name) ?? Number.MAX_SAFE_INTEGER;
  return sortByBytes(names).sort((a, b) => rank(a) - rank(b));
}

function headerOf(project: Project, id: string): Partial<RunRecord> {
  const copies = [messageFile(runFolder(project, id)), `${project.inbox}/${id}.md`, `${project.dead}/${id}.md`];
  const message = messageIfReadable(project, copies.find(existsSync) ?? "");
  if (!message) return {};
  const [routine, trigger, migration] = ["routine", "trigger", "migration"].map((key) => fieldText(message, key));
  return { routine, trigger, migration, task: taskOf(message) };
}

function usageSoFar(dir: string, progress: Progress | undefined): AiUsage | undefined {
  return orProblem(() => sumAiUsage(readAiCalls(dir, progress?.earlier_calls))).value;
}

function aiStop(dir: string, progress: Progress | undefined): Problem | undefined {
  const last = orProblem(() => readAiCalls(dir, progress?.earlier_calls)).value?.at(-1);
  return last?.stop && { cause: String(last.reason ?? last.stop.kind), next: String(last.stop.next) };
}

/** Whether a folder has a run's message. The Rust decree left a dropped file's name alone, and wrote the id inside. */
function holdsRun(project: Project, folder: string): (id: string) => boolean {
  let statedIds: Set<string | undefined> | undefined;
  const idIn = (name: string): string | undefined =>
    orProblem(() => fieldText(readMessage(project, `${folder}/${name}`), "id")).value;
  return (id) => {
    if (existsSync(`${folder}/${id}.md`)) return true;
    statedIds ??= new Set(
      orProblem(() => listMarkdown(folder)).value?.map((name) => (isOwnFile(name) ? "" : idIn(name))),
    );
    return statedIds.has(id);
  };
}

/** An afterEach hook's output may follow the attempt's last line. */
function hasEnded(log: string): boolean {
  return /\[decree\] (duration \w+|hook afterEach) end /.test(readTail(log, 4096));
}
