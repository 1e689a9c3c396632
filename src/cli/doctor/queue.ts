import { count, someOf } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { checkExportable, fieldVariables } from "../../project/messages/field-variables.ts";
import type { Message } from "../../project/messages/message.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations } from "../../project/migrations/migrations.ts";
import { readDaemonState } from "../../project/queue/daemon-state.ts";
import { listInbox } from "../../project/queue/inbox.ts";
import { listDeadLetters, readQueued } from "../../runs/queue.ts";
import { listCronFiles } from "../../sources/cron/files.ts";
import { renamedFrom } from "../../sources/migrations/drift.ts";
import { listHolds } from "../../sources/migrations/holds.ts";
import { readEach, reviewMigrations, stopBefore } from "../../sources/migrations/review.ts";
import { type Finding, fail, orOk, warn } from "./finding.ts";

// Each source adds the messages that it will run to `waiting`, which tells the later checks what the work needs.

export function examineLedger(project: Project): Finding[] {
  const ledger = readLedger(project);
  const queue = listMigrations(project, ledger);
  const drift = [
    ...ledger.warnings,
    ...reviewMigrations(project, ledger, queue, readEach(project, queue.pending).read),
  ];
  return orOk(drift.map(warn), `${ledger.names.size} processed, none edited or missing`);
}

export function examineMigrations(project: Project, waiting: Message[]): Finding[] {
  const ledger = readLedger(project);
  const { pending, missing } = listMigrations(project, ledger);
  const oldNameOf = renamedFrom(project, ledger, missing);
  const { read, broken } = readEach(project, pending);
  const findings = read.flatMap((migration) => {
    const oldName = oldNameOf(migration.name);
    const stop = stopBefore(migration, oldName);
    // A draft stops the queue because its author asked for that.
    return [...admit(migration.message, waiting), ...(stop ? [(oldName ? fail : warn)(stop.problem)] : [])];
  });
  return orOk([...broken.map(fail), ...findings], `${pending.length} pending`);
}

export function examineInbox(project: Project, waiting: Message[]): Finding[] {
  const names = listInbox(project, []);
  const findings = names.flatMap((name) => {
    const file = readQueued(project, project.inbox, name);
    if (!file || file.origin.kind === "task") return [];
    return file.broken ? fail(file.broken) : admit(file.message, waiting);
  });
  return orOk(findings, `${count(names.length, "message")} waiting`);
}

export function examineDeadLetters(project: Project): Finding[] {
  const blocking = listHolds(project).map(({ stop }) => fail(stop.problem));
  const names = listDeadLetters(project).map(({ name }) => stemOf(name));
  if (blocking.length > 0 || names.length === 0) return orOk(blocking, "none");
  const next = "Read why with `decree log ID`, then run `decree retry ID` or `decree skip ID`.";
  return [warn({ cause: `${count(names.length, "dead letter")}, holding nothing up: ${someOf(names)}`, next })];
}

export function examineCron(project: Project, waiting: Message[]): Finding[] {
  const files = listCronFiles(project);
  const findings = files.flatMap((file) => (file.problem ? fail(file.problem) : admit(file.message, waiting)));
  const schedules = files.filter(({ problem }) => !problem).length;
  if (schedules === 0 || readDaemonState(project)) return orOk(findings, count(schedules, "schedule"));
  const cause = `no daemon is running, so ${count(schedules, "schedule")} will not fire`;
  return [...findings, warn({ cause, next: "Run `decree daemon`." })];
}

function admit(message: Message, waiting: Message[]): Finding[] {
  const { problem } = orProblem(() => checkExportable(message));
  if (problem) return [fail(problem)];
  waiting.push(message);
  return [...message.warnings, ...fieldVariables(message).warnings].map(warn);
}
