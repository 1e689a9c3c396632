// `status` shows a run's flags until `report` has. An empty file marks each such run, so no history is searched.
import { listNames, removeFile, writeAtomic } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";
import { isStray, type Project } from "../project/layout.ts";
import { sortRunIds } from "./folders.ts";

const folderOf = (project: Project): string => `${project.state}/flagged`;

export function markFlagged(project: Project, id: string): void {
  orProblem(() => writeAtomic(`${folderOf(project)}/${id}`, ""));
}

export function listFlagged(project: Project): string[] {
  return sortRunIds(listNames(folderOf(project)).filter((name) => !isStray(name)));
}

export function markSeen(project: Project, ids: string[]): void {
  for (const id of ids) orProblem(() => removeFile(`${folderOf(project)}/${id}`));
}
