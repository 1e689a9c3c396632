import { loadSyncedConfig } from "../../project/registry.ts";
import { Stopped } from "../../runner/events.ts";
import { runSessionHook } from "../../runner/hooks.ts";
import { takeTurn } from "../../runner/turns.ts";
import { work } from "../../runner/work.ts";
import { checkMigrations, migrationSource } from "../../sources/migrations.ts";
import { projectToWorkIn } from "../find-project.ts";
import { noteInSummary, type Summary, summaryEvent, summaryText } from "../render/summary.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectToWorkIn();
  if (invocation.has("dry-run")) return (await import("../dry-run.ts")).dryRun(project, invocation);
  const summary: Summary = { startedAt: Date.now(), processed: 0, rows: [] };
  return runSession({
    project,
    loaded: loadSyncedConfig(project),
    invocation,
    command: "process",
    async body(runner) {
      // First, so that the check sees the ledger with any crash put right.
      await takeTurn(runner);
      checkMigrations(runner);
      await runSessionHook(runner, "beforeAll");
      try {
        await work(runner, migrationSource());
      } catch (error) {
        // An orderly early end still tidies up after beforeAll. A failure or a signal leaves things as they are.
        const orderly = error instanceof Stopped && ["budget", "pending"].includes(error.stop.kind);
        if (orderly) await runSessionHook(runner, "afterAll");
        throw error;
      }
      await runSessionHook(runner, "afterAll");
    },
    listen: (event) => noteInSummary(summary, event),
    closing: () => ({ out: summaryText(summary), event: summaryEvent(summary) }),
  });
}
