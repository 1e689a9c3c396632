// `status` shows a run's flags until `report` has. An empty file marks each such run, so no history is searched.
import { listNames, readText, removeFile, writeAtomic } from "../os/files.ts";
import { DAY } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import { isStray, type Project } from "../project/layout.ts";
import { type Flag, flagsIn, type Receipt } from "../project/migrations/receipts.ts";
import { isRun, sortRunIds } from "./folders.ts";

const folderOf = (project: Project): string => `${project.state}/flagged`;

export function markFlagged(project: Project, id: string): void {
  orProblem(() => writeAtomic(`${folderOf(project)}/${id}`, ""));
}

export function listFlagged(project: Project): string[] {
  return sortRunIds(listNames(folderOf(project)).filter((name) => !isStray(name)));
}

export function markSeen(project: Project, ids: string[]): void {
  for (const id of ids) orProblem(() => removeFile(`${folderOf(project)}/${id}`));
  const seen = readSeen(project);
  if (ids.some((id) => !seen.has(id)))
    orProblem(() => writeAtomic(seenFile(project), [...new Set([...seen, ...ids])].slice(-2000).join("\n")));
}

const seenFile = (project: Project): string => `${project.state}/flags-seen`;
const readSeen = (project: Project): Set<string> => new Set(readText(seenFile(project))?.split("\n"));

/**
 * A run of another machine has no mark here, so these are the flags of the latest day's receipts that no report has
 * shown.
 */
export function unseenInReceipts(
  project: Project,
  receipts: [name: string, Receipt | undefined][],
): (Flag & { id: string; subject: string })[] {
  const timeOf = (receipt?: Receipt): number => Date.parse(String(receipt?.date)) || 0;
  const since = Math.max(...receipts.map(([, receipt]) => timeOf(receipt))) - DAY;
  let seen: Set<string> | undefined;
  return receipts.flatMap(([subject, receipt]) => {
    const [id, flags] = [receipt?.run, receipt?.outcome === "done" ? flagsIn(receipt) : []];
    if (flags.length === 0 || typeof id !== "string" || timeOf(receipt) < since || isRun(project, id)) return [];
    seen ??= readSeen(project);
    return seen.has(id) ? [] : flags.map((flag) => ({ ...flag, id, subject }));
  });
}
