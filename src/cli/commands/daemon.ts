import { SECOND } from "../../os/clock.ts";
import { orProblem, usageError } from "../../os/user-error.ts";
import { claimDaemon, type DaemonClaim } from "../../project/daemon-state.ts";
import { loadSyncedConfig } from "../../project/registry.ts";
import type { RunEvent } from "../../runner/events.ts";
import { runSessionHook } from "../../runner/hooks.ts";
import { work } from "../../runner/work.ts";
import { daemonSource } from "../../sources/daemon.ts";
import { projectToWorkIn } from "../find-project.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";

export function run(invocation: Invocation): Promise<number> {
  const seconds = readInterval(invocation.value("interval") ?? "2");
  const project = projectToWorkIn();
  let claim: DaemonClaim | undefined;
  return runSession({
    project,
    loaded: loadSyncedConfig(project),
    invocation,
    command: "daemon",
    looping: true,
    async body(runner) {
      claim = claimDaemon(project, runner.clock.now());
      runner.onStateLost = claim.renew;
      runner.emit({ type: "note", text: `polling every ${seconds}s` });
      try {
        await runSessionHook(runner, "beforeAll");
        using source = daemonSource(runner, claim, seconds * SECOND);
        await work(runner, source);
      } finally {
        runner.emit({ type: "note", text: "shutting down" });
      }
    },
    // Only `status` reads this, so failing to write it stops nothing.
    listen: (event) => void orProblem(() => claim && noteResting(claim, event)),
  });
}

function readInterval(text: string): number {
  if (/^\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
  throw usageError(`--interval must be a whole number of seconds, 1 or more, not "${text}"`);
}

/** The waits between runs, which no run folder tells of. */
function noteResting(claim: DaemonClaim, event: RunEvent): void {
  if (!("kind" in event) || !["budget", "backoff", "hold"].includes(event.kind)) return;
  claim.setResting(event.type === "wait_started" ? { reason: event.reason, until: event.until } : undefined);
}
