// The Rust decree 0.3 wrote no run.json, no trigger and no hashes. This file reads what it left in their place.
import { existsSync } from "node:fs";
import { readTail, statOf } from "../os/files.ts";
import { isoTime } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import { listMarkdown, type Project } from "../project/layout.ts";
import { fieldText, type Message, messageIfReadable } from "../project/messages/message.ts";
import { isOwnFile } from "../project/queue/inbox.ts";
import { attemptLogNumber, isRun, listLogs, messageFile, runFolder } from "./folders.ts";
import { type RunRecord, recordFile, saveRunRecord } from "./record.ts";

/** Whether a folder has a run's message. The Rust decree left a dropped file's name alone, and wrote the id inside. */
export function folderHoldsRun(project: Project, folder: string): (id: string) => boolean {
  let statedIds: Set<string | undefined> | undefined;
  const idIn = (name: string): string | undefined => {
    const message = isOwnFile(name) ? undefined : messageIfReadable(project, `${folder}/${name}`);
    return message && fieldText(message, "id");
  };
  return (id) => {
    if (existsSync(`${folder}/${id}.md`)) return true;
    statedIds ??= new Set(orProblem(() => listMarkdown(folder)).value?.map(idIn));
    return statedIds.has(id);
  };
}

/** Whether a run with no record ran to its end. An afterEach hook's output may follow the attempt's last line. */
export function endedUnderRustDecree(message: Message | undefined, lastLog: string): boolean {
  const tail = message?.fields.has("trigger") ? "" : (orProblem(() => readTail(lastLog, 4096)).value ?? "");
  return /\[decree\] (duration \w+|hook afterEach) end /.test(tail);
}

/** When a run with no record started. A copy of a project has new file times, so the log comes first. */
export function startInLog(runDir: string): number | undefined {
  const logged = /\[decree\] (?:start|duration \S+ end) (\S+)/.exec(readTail(`${runDir}/routine.log`, 4096))?.[1];
  return Date.parse(logged ?? "") || statOf(messageFile(runDir))?.mtimeMs;
}

/** A dead letter is the only sign that such a run failed, so the run gets a record before its letter goes. */
export function recordDeath(project: Project, id: string, letter: { path: string; message: Message }): void {
  const dir = runFolder(project, id);
  if (!isRun(project, id) || existsSync(recordFile(dir))) return;
  const [routine = "", trigger = "inbox", migration] = ["routine", "trigger", "migration"].map((key) =>
    fieldText(letter.message, key),
  );
  const end = isoTime(Bun.file(letter.path).lastModified);
  const attempts = listLogs(dir).filter(attemptLogNumber).length;
  const record: RunRecord = {
    message_id: id,
    routine,
    trigger,
    migration,
    outcome: "dead",
    reason: "it failed under the Rust decree",
    attempts,
    exit_code: 1,
    start: end,
    end,
    duration_s: 0,
    attempt_log: [],
  };
  saveRunRecord(dir, record, false);
}

/** Whether a message that was left in the inbox has a migration's text. */
export function isCopyOf(left: Message, migration: Message): boolean {
  const sameFields = [...migration.fields].every(([key, { value }]) => left.fields.get(key)?.value === value);
  return sameFields && left.body.trim() === migration.body.trim();
}
