import { statOf } from "../os/files.ts";
import { count } from "../os/text.ts";
import { isoTime } from "../os/time.ts";
import { orProblem, UserError } from "../os/user-error.ts";
import { settlesAt, watchFolders } from "../os/watch.ts";
import { isHeldUp, restingUntil } from "../runner/aside.ts";
import { deadlineOf, reachedItsLimit } from "../runner/budget.ts";
import { jobOfFile } from "../runner/follow-ups.ts";
import type { Source } from "../runner/job.ts";
import { configReloader, type Runner } from "../runner/runner.ts";
import { migrationOf } from "../runs/origin.ts";
import { type CronOutlook, openScheduler } from "./cron/scheduler.ts";
import { inboxReader } from "./inbox.ts";

/** The source of `daemon`: cron jobs are put into the inbox as they fall due, and the inbox is run as it fills. */
export function daemonSource(runner: Runner, intervalMs: number): Source {
  const { project, clock } = runner;
  const watch = watchFolders([project.inbox, project.cron, project.dir, project.routines], clock);
  runner.schedule.wake = watch.wake;
  const scheduler = openScheduler(project, runner.newChain, runner.emit);
  const inbox = inboxReader(runner, {
    take(file) {
      const job = migrationOf(file.origin) ? undefined : jobOfFile(file);
      return job && !isHeldUp(runner, job) ? job : undefined;
    },
    overtake: true,
  });
  // Also while idle, so that a bad edit is reported when it is made and not at the next run.
  const reloadConfig = configReloader(runner);

  const fireDue = (): CronOutlook => {
    if (!statOf(project.dir)) {
      throw new UserError({ file: project.dir, cause: "the project has been moved or deleted" });
    }
    const { value, problem } = orProblem(() => scheduler.fireDue(clock.now()));
    if (problem) runner.warnOnce(problem);
    return value ?? { wakeAt: Number.POSITIVE_INFINITY };
  };

  return {
    overtakes: true,
    async waitForWork() {
      let announced: string | undefined;
      try {
        while (!runner.idleSignal.aborted) {
          const cron = fireDue();
          const configSettlesAt = settlesAt(project.config, clock.now());
          if (configSettlesAt === undefined) reloadConfig();
          const rests = restingUntil(runner);
          // Taking the lock once finishes whatever a killed runner left, even with an empty inbox.
          if (runner.lock.times === 0 || runner.schedule.due.length > 0 || inbox.hasWork()) return true;
          if (reachedItsLimit(runner)) return false;
          const idle = idleWait(cron, runner.schedule.aside.size);
          if (announced !== idle.reason + idle.until) runner.emit({ type: "wait_started", kind: "idle", ...idle });
          announced = idle.reason + idle.until;
          const times = [cron.wakeAt, configSettlesAt, inbox.readyAt(), deadlineOf(runner), ...rests];
          const wakeAt = Math.min(...times.filter((time) => time !== undefined));
          await watch.wait(Math.min(wakeAt - clock.now(), intervalMs, LONGEST_SLEEP_MS), runner.idleSignal);
        }
        return false;
      } finally {
        if (announced) runner.emit({ type: "wait_ended", kind: "idle" });
      }
    },
    next() {
      fireDue();
      restingUntil(runner);
      return inbox.next();
    },
    [Symbol.dispose]() {
      watch.close();
      runner.emit({ type: "note", text: "shutting down" });
    },
  };
}

/** Timers stand still while a laptop sleeps, so even a long `--interval` looks at the clock this often. */
const LONGEST_SLEEP_MS = 30_000;

function idleWait({ next }: CronOutlook, aside: number): { reason: string; until?: string } {
  const held = aside > 0 ? `${count(aside, "run")} on hold; ` : "";
  return { reason: held + (next ? `next: ${next.name}` : "waiting for messages"), until: next && isoTime(next.at) };
}
