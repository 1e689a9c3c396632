import { shellWord } from "../os/text.ts";
import { ORIGIN } from "../project/inbox.ts";
import { fieldText } from "../project/message.ts";
import { blockedByFollowUp } from "./blocked.ts";
import { Stopped } from "./events.ts";
import { readInboxJob } from "./inbox-job.ts";
import type { FollowUp, Job } from "./job.ts";
import { type Finished, runJob } from "./run-job.ts";
import { type Runner, stopIfAsked } from "./runner.ts";

/** Runs a job and then its follow-ups, depth first. Throws `Stopped` if a death in it holds up the migrations. */
export async function runChain(runner: Runner, first: Job): Promise<void> {
  const waiting = restOfChain(runner, first);
  let job: Job | undefined = { ...first, step: { seq: 0, waiting } };
  while (job) {
    const finished: Finished = await runJob(runner, job);
    stopIfBlocking(finished);
    waiting.unshift(...finished.followUps);
    job = undefined;
    while (!job && waiting.length > 0) {
      await waitWhileHeld(runner);
      job = readInboxJob(runner.project, (waiting.shift() as FollowUp).inboxName);
      if (job) job.step = { seq: finished.run.seq + 1, waiting };
    }
  }
}

/** Between runs: waits while a person holds the next one, and throws `Stopped` if asked to stop. */
export async function waitWhileHeld(runner: Runner): Promise<void> {
  if (runner.held) {
    runner.emit({ type: "wait_started", kind: "hold", reason: "the next run is held" });
    while (runner.held && !runner.idleSignal.aborted) await runner.clock.sleep(100, runner.idleSignal);
    runner.emit({ type: "wait_ended", kind: "hold" });
  }
  stopIfAsked(runner);
}

function restOfChain({ project }: Runner, { otherSteps = [] }: Job): FollowUp[] {
  return otherSteps.flatMap((inboxName) => {
    const message = readInboxJob(project, inboxName)?.message;
    return message ? { inboxName, message } : [];
  });
}

function stopIfBlocking({ run, record }: Finished): void {
  if (record.outcome === "done") return;
  const origin = fieldText(run.message, ORIGIN);
  if (origin) throw blockedByFollowUp(run.id, origin);
  if (!run.job.migration) return;
  const cause = `migration ${record.migration} failed and is still pending, so no later one was started`;
  const next = `Read \`decree log ${shellWord(run.id)}\`, fix the cause and run \`decree process\` again; or pass over it with \`decree skip ${shellWord(record.migration ?? "")}\`.`;
  throw new Stopped({ kind: "failed", problem: { cause, next } });
}
