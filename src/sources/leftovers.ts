import { existsSync } from "node:fs";
import { removeFile } from "../os/writes.ts";
import type { Message } from "../project/message.ts";
import { type Migration, readMigration } from "../project/migrations.ts";
import { readProgress, readRunRecord } from "../project/run-record.ts";
import { runFolder } from "../project/runs.ts";
import { statedIdentity } from "../runner/identity.ts";
import type { Job } from "../runner/job.ts";
import type { Runner } from "../runner/runner.ts";

/**
 * Decides about an inbox message that stands for a migration: one that was cut off, or a dead letter moved back.
 * `resume` runs it when its migration's turn comes, and `run` treats it like any message.
 */
export function fateOfLeftover(runner: Runner, job: Job, name: string): "resume" | "run" | "dropped" {
  const { project } = runner;
  const { id } = statedIdentity(job.message, job.inboxName);
  const dir = id === undefined ? undefined : runFolder(project, id);
  const progress = dir === undefined ? undefined : readProgress(dir);
  const ranAs = (progress ?? (dir === undefined ? undefined : readRunRecord(dir)))?.migration_sum;
  const drop = (why: string): "dropped" => {
    removeFile(`${project.inbox}/${job.inboxName}`);
    runner.emit({ type: "note", text: `${id} is not taken up again: ${name} ${why}.` });
    return "dropped";
  };
  const ledger = runner.ledger.current();
  if (ledger.names.has(name)) {
    // A dead letter that a person moved back is wanted. A run that was merely cut off has been overtaken.
    return progress?.migration_sum || runner.ledger.recordedHere(name) ? drop("is already processed") : "run";
  }
  if (!existsSync(`${project.migrations}/${name}`)) return ranAs ? drop("has been renamed or removed") : "run";
  const migration = readMigration(project, name);
  const edited = ranAs
    ? ranAs !== migration.sum
    : dir !== undefined && existsSync(dir) && !isCopyOf(job.message, migration);
  return edited ? drop("has been edited, and starts afresh") : "resume";
}

/** The Rust decree kept no hash, so its leftovers are compared as text. */
function isCopyOf(leftover: Message, { message }: Migration): boolean {
  const sameFields = [...message.fields].every(([key, { value }]) => leftover.fields.get(key)?.value === value);
  return sameFields && leftover.body.trim() === message.body.trim();
}
