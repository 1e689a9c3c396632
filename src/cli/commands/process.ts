import { describeOnOneLine } from "../../os/user-error.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { migrationSource } from "../../sources/migrations/source.ts";
import { stashNotice } from "../../workspace/past-runs.ts";
import { projectToWorkIn } from "../find-project.ts";
import { noteInSummary, type Summary, summaryEvent, summaryText } from "../render/summary.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectToWorkIn();
  if (invocation.has("dry-run")) return (await import("../dry-run.ts")).dryRun(project, invocation);
  const summary: Summary = { startedAt: Date.now(), processed: 0, rows: [], flags: [] };
  return runSession({
    project,
    loaded: loadSyncedConfig(project),
    invocation,
    command: "process",
    openSource: migrationSource,
    listen: (event) => noteInSummary(summary, event),
    closing() {
      const notice = summary.rows.length > 0 ? stashNotice(project) : undefined;
      if (notice) summary.flags.push({ kind: "stash", text: describeOnOneLine(notice) });
      return { out: summaryText(summary), event: summaryEvent(summary) };
    },
  });
}
