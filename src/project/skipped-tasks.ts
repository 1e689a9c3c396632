import { moveInto } from "../os/writes.ts";
import { type DeadLetter, readLetter } from "./inbox.ts";
import { listMarkdown, type Project } from "./layout.ts";

/** A task's dead letter is all that keeps its agent from picking it again, so `skip` puts it here, out of sight. */
export const skippedFolder = (project: Project): string => `${project.inbox}/skipped`;

export function listSkippedTasks(project: Project): DeadLetter[] {
  const folder = skippedFolder(project);
  return listMarkdown(folder).map((name) => readLetter(project, folder, name));
}

export function skipTask(project: Project, { name, path }: DeadLetter): void {
  const folder = skippedFolder(project);
  if (path !== `${folder}/${name}`) moveInto(path, folder, name);
}
