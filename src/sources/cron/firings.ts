import { existsSync, rmSync } from "node:fs";
import { readJson } from "../../os/files.ts";
import { moveFile, removeFile, syncPath, writeAtomic } from "../../os/writes.ts";
import { listMarkdown, type Project, stemOf } from "../../project/layout.ts";
import { runFolder } from "../../runs/folders.ts";

/** How far one cron file has been dealt with. */
export interface Mark {
  /** The `cron:` and `timezone:` that this is about. */
  schedule: string;
  /** Every due time up to and including this one has been fired or dropped. */
  through: number;
  /** What `through` was before the clock was set far back. It holds again if the clock returns. */
  reached?: number;
  /** The id of its last firing. */
  id?: string;
}

export type Marks = Map<string, Mark>;

const MARKS = "cron.json";
const STAGE = "cron-staged";

export function loadMarks(project: Project): Marks {
  const stored = Object.entries(readJson<Record<string, Mark>>(`${project.state}/${MARKS}`) ?? {});
  return new Map(stored.filter(([, mark]) => Number.isFinite(mark?.through)));
}

export function saveMarks(project: Project, marks: Marks): void {
  writeAtomic(`${project.state}/${MARKS}`, JSON.stringify(Object.fromEntries(marks)), { sync: true });
}

/** A firing takes three steps, so that a kill neither loses nor repeats it: stage it, save a mark with its id, queue it. */
export function stageFiring(project: Project, id: string, text: string): void {
  writeAtomic(`${project.state}/${STAGE}/${id}.md`, text, { sync: true });
}

/** A staged message goes to the inbox if a mark names it. Any other is dropped, since its time is still due. */
export function queueStaged(project: Project, marks: Marks): void {
  const stage = `${project.state}/${STAGE}`;
  // Asked at every look, and an error for a missing folder costs more than the rest of it.
  if (!existsSync(stage)) return;
  for (const name of listMarkdown(stage)) {
    const staged = `${stage}/${name}`;
    if (marks.values().some((mark) => mark.id === stemOf(name))) {
      moveFile(staged, `${project.inbox}/${name}`);
      syncPath(project.inbox);
    } else {
      rmSync(runFolder(project, stemOf(name)), { recursive: true, force: true });
      removeFile(staged);
    }
  }
}
