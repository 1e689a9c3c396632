import { existsSync } from "node:fs";
import { listNames, moveInto, removeFile, syncPath } from "../os/files.ts";
import { dropDeadLetter } from "../project/drop-letter.ts";
import { letterField, listDeadLetters } from "../project/inbox.ts";
import type { Message } from "../project/message.ts";
import { progressFile, type RunRecord } from "../project/run-record.ts";
import { runFolder } from "../project/runs.ts";
import type { FollowUp } from "./job.ts";
import { clearOutbox, takeFollowUps } from "./outbox.ts";
import { noteDoing, type Runner } from "./runner.ts";

/** Everything that follows the commit point. After a crash it is done again, so each step may safely happen twice. */
export function settle(
  runner: Runner,
  record: RunRecord,
  inboxName: string,
  message: Message | undefined,
  sync: boolean,
): FollowUp[] {
  const { project } = runner;
  const { message_id: id, migration } = record;
  const dir = runFolder(project, id);
  const inboxFile = `${project.inbox}/${inboxName}`;
  const queued = existsSync(inboxFile);
  const done = record.outcome === "done";
  const followUps = done && message ? takeFollowUps(runner, record, message, sync) : [];
  runner.ledger.update(done && migration ? [{ name: migration, sum: record.migration_sum }] : []);
  // A migration has one dead letter at most, and none once it has succeeded.
  if (migration && (done || queued)) dropDeadLettersOf(runner, migration);
  if (!done) clearOutbox(runner, { dir });
  if (queued && done) removeFile(inboxFile);
  if (queued && !done) moveInto(inboxFile, project.dead, `${id}.md`);
  if (existsSync(progressFile(dir))) removeFile(progressFile(dir));
  if (sync) {
    for (const path of [project.sums, project.ledger, project.dir, project.dead, project.inbox, project.outbox]) {
      syncPath(path);
    }
  }
  noteDoing(runner, { run: undefined, child: undefined });
  if (sync) runner.journal.sync();
  return followUps;
}

function dropDeadLettersOf({ project }: Runner, migration: string): void {
  if (listNames(project.dead).length === 0) return;
  for (const letter of listDeadLetters(project)) {
    if (letterField(letter, "migration") === migration) dropDeadLetter(project, letter);
  }
}
