import { existsSync } from "node:fs";
import { maskSecrets } from "../os/secrets.ts";
import { cut } from "../os/text.ts";
import { isoTime } from "../os/time.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import { fieldText, type Message, messageIfReadable, parseMessage, titleOf } from "../project/messages/message.ts";
import { sumAiUsage } from "./calls.ts";
import type { Wait } from "./entries.ts";
import { attemptLogNumber, listLogs, messageFile, recordIfReadable, runFolder } from "./folders.ts";
import { readUnfinished, type UnfinishedRun } from "./journal.ts";
import { type Origin, originInHeader } from "./origin.ts";
import type { RunRecord } from "./record.ts";
import { endedUnderRustDecree, folderHoldsRun } from "./rust-decree.ts";

export type RunStatus = "done" | "dead" | "cancelled" | "queued" | "running" | "waiting" | "interrupted";

export const ENDINGS: RunStatus[] = ["done", "dead", "cancelled"];

/** A run's `run.json`, or as much of it as is known so far, and how it stands now. */
export interface RunOverview extends Partial<RunRecord> {
  message_id: string;
  state: RunStatus;
  /** Set while a runner has it, or will take it up again. */
  pending?: boolean;
  pause?: Wait;
  /** Why its AI could not go on, such as being logged out. */
  stopped?: Problem;
}

/** Gives the function that tells how a run stands. No content of a file makes either throw. */
export function overviewReader(project: Project): (id: string) => RunOverview {
  const [isQueued, isDeadLetter] = [folderHoldsRun(project, project.inbox), folderHoldsRun(project, project.dead)];
  return (id) => {
    const dir = runFolder(project, id);
    const stored = recordIfReadable(project, id);
    const unfinished = stored ? undefined : orProblem(() => readUnfinished(project, id)).value;
    // The run may have ended meanwhile: by the time that its journal has gone, the record is there.
    const record = stored ?? recordIfReadable(project, id);
    if (record) return { ...record, message_id: id, state: ENDINGS.includes(record.outcome) ? record.outcome : "dead" };
    if (unfinished && (unfinished.taken || isQueued(id))) return overviewOfUnfinished(unfinished);
    const copies = [messageFile(dir), `${project.inbox}/${id}.md`, `${project.dead}/${id}.md`];
    const message = messageIfReadable(project, copies.find(existsSync) ?? "");
    const known = { message_id: id, ...(message && headerOf(message, originInHeader(message))) };
    const logs = listLogs(dir).filter((name) => attemptLogNumber(name) !== undefined);
    // A cron job's message has its folder from the moment that it is queued.
    if (isQueued(id)) return { ...known, state: logs.length > 0 ? "interrupted" : "queued", pending: true };
    const ended = endedUnderRustDecree(message, `${dir}/${logs.at(-1)}`);
    const outcome = isDeadLetter(id) ? "dead" : ended ? "done" : undefined;
    return { ...known, state: outcome ?? "interrupted", outcome, attempts: logs.length };
  };
}

function overviewOfUnfinished(run: UnfinishedRun): RunOverview {
  const { id, live, wait, plan, flags } = run;
  const message = orProblem(() => parseMessage(run.holder.message, id)).value;
  const pause = wait?.kind === "retry" && !live ? undefined : wait;
  const state = pause ? "waiting" : live ? "running" : "interrupted";
  return {
    message_id: id,
    ...(message && headerOf(message, run.origin)),
    ...(plan && { routine: plan.routine }),
    start: isoTime(run.startedAt),
    ai: sumAiUsage(run.calls),
    flags: flags.length > 0 ? flags : undefined,
    state,
    pending: true,
    pause,
    stopped: state === "interrupted" ? run.stopped : undefined,
  };
}

/** The fields of a record that say what the run was for. */
export function headerOf(message: Message, origin: Origin): Partial<RunRecord> {
  return {
    routine: fieldText(message, "routine"),
    title: cut(maskSecrets(titleOf(message.body)), 200),
    trigger: fieldText(message, "trigger"),
    migration: origin.kind === "migration" ? origin.name : undefined,
    migration_sum: origin.kind === "migration" ? origin.sum : undefined,
    task: origin.kind === "task" ? origin.task : undefined,
    origin,
  };
}
