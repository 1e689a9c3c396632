import { UserError } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { requireBoard } from "../../sources/backlog/board.ts";
import { missingBacklogCli } from "../../sources/backlog/edit.ts";
import { ensureRunFolders } from "../../sources/backlog/root.ts";
import { readSettings } from "../../sources/backlog/settings.ts";
import { agentSource, refuseParallelHooks } from "../../sources/backlog/source.ts";
import { readWorker } from "../../sources/backlog/worker.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";
import { openMetrics } from "./metrics.ts";
import { noteInTally, type Tally, tallyEvent, tallyText } from "./tally.ts";

export function runAgent(project: Project, name: string, invocation: Invocation): Promise<number> {
  const settings = readSettings();
  const loaded = loadSyncedConfig(project);
  const worker = readWorker(project, name, requireBoard(project.root), settings.handle);
  const { parallel, tool } = worker.agent;
  if (parallel) refuseParallelHooks(worker, loaded.config);
  const missing = missingBacklogCli(settings.backlog, project.root);
  if (missing) throw new UserError(missing);
  ensureRunFolders(project);

  const looping = !invocation.has("once");
  const tally: Tally = { agent: name, handle: worker.handle, startedAt: Date.now(), left: 0, runs: [] };
  let metrics: ReturnType<typeof openMetrics> | undefined;
  return runSession({
    project,
    loaded,
    invocation,
    looping,
    parallel,
    tool,
    command: `agent ${name}`,
    openSource(runner) {
      const source = agentSource(runner, name, settings);
      metrics = openMetrics(settings.metricsFile, tally, runner.warnOnce);
      return source;
    },
    listen(event) {
      if (settings.debug && event.type !== "output") console.error("%s", `debug: ${JSON.stringify(event)}`);
      const ended = noteInTally(tally, event);
      if (ended) metrics?.runFinished(ended);
    },
    closing() {
      metrics?.sessionStop();
      return metrics ? { err: looping || tally.runs.length > 0 ? tallyText(tally) : "", event: tallyEvent(tally) } : {};
    },
  });
}
