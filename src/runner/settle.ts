import { existsSync } from "node:fs";
import { fingerprint } from "../os/files.ts";
import { moveInto, removeFile, syncPath } from "../os/writes.ts";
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
  if (queued && !done) {
    moveInto(inboxFile, project.dead, `${id}.md`);
    // File times are too coarse to show a change this soon after the last look.
    runner.deadMigrations = undefined;
  }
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

/** The letters are read again only when their folder has changed, or each migration would cost as much as all of them. */
function dropDeadLettersOf(runner: Runner, migration: string): void {
  const { project } = runner;
  const folder = `${runner.turns.count} ${fingerprint(project.dead)}`;
  if (runner.deadMigrations?.folder !== folder) {
    const names = listDeadLetters(project).map((letter) => letterField(letter, "migration"));
    runner.deadMigrations = { folder, names: new Set(names) };
  }
  if (!runner.deadMigrations.names.has(migration)) return;
  for (const letter of listDeadLetters(project)) {
    if (letterField(letter, "migration") === migration) dropDeadLetter(project, letter);
  }
}
