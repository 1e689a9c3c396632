import { UserError } from "../os/user-error.ts";
import { parseId } from "./ids.ts";
import { listRunners } from "./journal.ts";
import { listMarkdown, type Project, stemOf } from "./layout.ts";
import { fieldText } from "./message.ts";
import { readRunMessage } from "./runs.ts";

/** A run of a migration that a runner has, or will take up: one that was cut off, or a dead letter moved back. */
export interface UnfinishedRun {
  id: string;
  migration: string;
  /** The runner that has it now. */
  pid?: number;
}

export function listUnfinishedRuns(project: Project): UnfinishedRun[] {
  // Runners first, since one that stops puts its run into the inbox.
  const taken = listRunners(project).flatMap(({ live, run, pid }) => (run ? { id: run.id, ...(live && { pid }) } : []));
  const queued = listMarkdown(project.inbox).flatMap((name) => parseId(stemOf(name))?.id ?? []);
  return [...taken, ...queued.map((id) => ({ id }))].flatMap((run) => {
    const message = readRunMessage(project, run.id);
    const migration = message && fieldText(message, "migration");
    return migration ? { ...run, migration } : [];
  });
}

/** `retry` and `skip` never disturb a run. */
export function refuseIfRunning(runs: UnfinishedRun[], migrations: string[]): void {
  const running = runs.find(({ pid, migration }) => pid !== undefined && migrations.includes(migration));
  if (!running) return;
  const next = `Let it finish, or stop decree (pid ${running.pid}) first.`;
  throw new UserError({ cause: `${running.migration} is running now`, next });
}
