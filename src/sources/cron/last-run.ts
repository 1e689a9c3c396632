import { type Project, stemOf } from "../../project/layout.ts";
import { fieldText } from "../../project/messages/message.ts";
import { readRunMessage, runFolder, sortRunIds } from "../../runs/folders.ts";
import { readRunRecord } from "../../runs/record.ts";
import { startInLog } from "../../runs/rust-decree.ts";

export function triggerOf(cronFile: string): string {
  return `cron:${stemOf(cronFile)}`;
}

/** When a cron file's latest run among `runIds` started. */
export function lastRunOf(project: Project, cronFile: string, runIds: string[]): number | undefined {
  const candidates = sortRunIds(runIds.filter((id) => couldBeIdOf(cronFile, id)));
  const id = candidates.findLast((each) => isRunOf(project, cronFile, each));
  const dir = id && runFolder(project, id);
  return dir ? Date.parse(readRunRecord(dir)?.start ?? "") || startInLog(dir) : undefined;
}

/** An id has the file's name, which may be cut if it is long, and numbered if it was taken. */
export function couldBeIdOf(cronFile: string, id: string): boolean {
  const stem = stemOf(cronFile);
  const name = nameIn(id);
  const bare = name.replace(/_\d+$/, "");
  return name === stem || bare === stem || (bare.length >= 40 && stem.startsWith(bare));
}

function nameIn(id: string): string {
  return /^D\d+-\d{4}-(.+)-0$/s.exec(id)?.[1] ?? "";
}

function isRunOf(project: Project, cronFile: string, id: string): boolean {
  const recorded = readRunRecord(runFolder(project, id))?.trigger;
  if (recorded) return recorded === triggerOf(cronFile);
  const message = readRunMessage(project, id);
  if (!message || message.fields.has("migration")) return false;
  // The Rust decree 0.3 stored no trigger, so there the name decides.
  return (fieldText(message, "trigger") ?? `cron:${nameIn(id)}`) === triggerOf(cronFile);
}
