import { appendFileSync } from "node:fs";
import { listNames, readTail, statOf } from "../os/files.ts";
import { isStray, type Project, stateFile } from "./layout.ts";
import { type Message, messageIfReadable } from "./message.ts";

export function runFolder(project: Project, id: string): string {
  return `${project.runs}/${id}`;
}

/** What the git hooks leave in a run's folder. */
export const DIFF = "changes.diff";

export function messageFile(runDir: string): string {
  return `${runDir}/message.md`;
}

/** Every run's id, in no order. */
export function listRunIds(project: Project): string[] {
  return listNames(project.runs).filter((name) => !isStray(name));
}

/** Oldest first, as far as ids tell: by minute, then by chain, then by seq as a number. */
export function sortRunIds(ids: string[]): string[] {
  const keyed = ids.map((id) => ({ id, key: id.replace(/-(\d+)$/, (_, seq: string) => `\0${seq.padStart(9, "0")}`) }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ id }) => id);
}

/** Ids do not order the runs of one minute, so each start is noted in this file, one id a line. */
export const HISTORY = "history";

export function noteRunStarted(project: Project, id: string): void {
  appendFileSync(stateFile(project, HISTORY), `${id}\n`);
}

/** The ids of the latest runs, oldest first, at a cost that does not grow with history. */
export function recentRunIds(project: Project, most: number): string[] {
  // A power cut can leave NULs in place of the last lines.
  const noted = readTail(`${project.state}/${HISTORY}`, most * 1024).split(/[\0\n]/);
  const recent: string[] = [];
  const take = (oldestFirst: string[]): void => {
    for (const id of oldestFirst.reverse()) {
      if (recent.length === most) return;
      if (id !== "" && !recent.includes(id) && statOf(runFolder(project, id))?.isDirectory()) recent.unshift(id);
    }
  };
  take(noted);
  if (recent.length < most) take(sortRunIds(listRunIds(project)));
  return recent;
}

export function readRunMessage(project: Project, id: string): Message | undefined {
  return messageIfReadable(project, messageFile(runFolder(project, id)));
}
