import { SECOND } from "../../os/time.ts";
import { orProblem, UserError, usageError } from "../../os/user-error.ts";
import { becomeDaemon } from "../../project/queue/daemon-state.ts";
import { daemonSource } from "../../sources/daemon.ts";
import { projectToWorkIn } from "../find-project.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";

export function run(invocation: Invocation): Promise<number> {
  const seconds = readInterval(invocation.value("interval") ?? "2");
  const project = projectToWorkIn();
  const { value: setResting, problem } = orProblem(() => becomeDaemon(project, Date.now()));
  return runSession({
    project,
    invocation,
    command: "daemon",
    looping: true,
    // `notify` would say of a second daemon that the daemon has stopped.
    withoutNotices: problem !== undefined,
    openSource(runner) {
      if (problem) throw new UserError(problem);
      runner.emit({ type: "note", text: `polling every ${seconds}s` });
      return daemonSource(runner, seconds * SECOND);
    },
    listen(event) {
      // Record waits between runs, which no journal holds. Only `status` reads them, so a failed write is ignored.
      if (!("kind" in event) || !["budget", "backoff", "hold"].includes(event.kind)) return;
      const wait = event.type === "wait_started" ? { reason: event.reason, until: event.until } : undefined;
      orProblem(() => setResting?.(wait));
    },
  });
}

function readInterval(text: string): number {
  if (/^\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
  throw usageError(`--interval must be a whole number of seconds, 1 or more, not "${text}"`);
}
