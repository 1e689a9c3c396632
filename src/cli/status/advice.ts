import { count, shellWord, someOf } from "../../os/text.ts";
import { clockTime } from "../../os/time-text.ts";
import type { Problem } from "../../os/user-error.ts";
import { stemOf } from "../../project/layout.ts";
import type { DeadLetterReport, Status } from "./facts.ts";

/** What a person should do next, the most pressing first. */
export function adviceFor(status: Status, now: number): Problem[] {
  const { migrations, dead_letters: deadLetters } = status;
  const failed = deadLetters.find(
    ({ migration, holds_queue }) => !holds_queue && migration === migrations.pending[0] && migration,
  );
  const idle = deadLetters.filter((deadLetter) => deadLetter !== failed && !deadLetter.holds_queue);
  const pending = new Set(migrations.pending);
  const isRecorded = ({ migration, refused }: DeadLetterReport): boolean =>
    !!migration && !refused && !pending.has(migration);
  const tasks = idle.filter(({ task }) => task);
  const rest = idle.filter((deadLetter) => !isRecorded(deadLetter) && !deadLetter.task);
  const repeats = [...Map.groupBy(rest, ({ cron }) => cron)].filter(([cron, { length }]) => cron && length > 1);
  const others = rest.filter(({ cron }) => !repeats.some(([repeated]) => repeated === cron));
  const busy = status.running !== null;
  return [
    ...status.problems,
    ...status.holds,
    failed && !busy && aboutFailedMigration(failed),
    migrations.stop?.problem,
    ...idle.filter(isRecorded).map(aboutRecordedFailure),
    ...tasks.map(aboutTaskGivenUp),
    ...repeats.map(([, ofOneJob]) => aboutFailingCronJob(ofOneJob)),
    others.length > 0 && aboutOtherDeadLetters(others),
    ...migrations.warnings,
    ...status.flags.map(({ id, text }) => ({ cause: `${id ? `${id}: ` : ""}${text}` })),
    aboutWork(status, status.holds.length > 0 || failed !== undefined, now),
    ...status.agents.map((agent) => aboutStoppedAgent(agent, status)),
    status.next_cron && !status.daemon && { cause: "no cron job fires without a daemon", next: "Run `decree daemon`." },
  ].filter((advice) => typeof advice === "object" && advice !== null);
}

function aboutFailedMigration({ migration = "", run = "" }: DeadLetterReport): Problem {
  return {
    cause: `${migration} failed and is still pending, so no later migration has started`,
    next: `Read \`decree log ${shellWord(run)}\`, fix the cause and run \`decree process\`; or pass over it with \`decree skip ${shellWord(migration)}\`.`,
  };
}

/** The Rust decree 0.3 put a failed migration in the ledger and went on. */
function aboutRecordedFailure({ migration = "", name, run = "" }: DeadLetterReport): Problem {
  const deadLetter = shellWord(stemOf(name));
  return {
    cause: `${migration} failed, and is no longer pending`,
    next: `Read \`decree log ${shellWord(run)}\`. Run it again with \`decree retry ${deadLetter}\`, or drop it with \`decree skip ${deadLetter}\`.`,
  };
}

function aboutTaskGivenUp({ task = "" }: DeadLetterReport): Problem {
  const word = shellWord(task);
  return {
    cause: `${task} was given up, and its agent passes over it unless it has been edited since`,
    next: `Read \`decree log ${word}\`, then edit the task or run \`decree retry ${word}\`; or set it aside with \`decree skip ${word}\`.`,
  };
}

/** Advises on the dead letters of one cron job, given newest first. */
function aboutFailingCronJob(deadLetters: DeadLetterReport[]): Problem {
  const { cron = "", run = "" } = deadLetters[0] ?? {};
  return {
    cause: `the cron job ${cron} has left ${deadLetters.length} dead letters, which hold nothing up`,
    next: `Read \`decree log ${shellWord(run)}\`, the latest. Drop them all with \`decree skip ${shellWord(`cron:${cron}`)}\`.`,
  };
}

function aboutOtherDeadLetters(deadLetters: DeadLetterReport[]): Problem {
  const word = deadLetters.length === 1 ? shellWord(stemOf(deadLetters[0]?.name ?? "")) : "ID";
  return {
    cause: `${count(deadLetters.length, "dead letter")} ${deadLetters.length === 1 ? "holds" : "hold"} nothing up`,
    next: `Run \`decree retry ${word}\` to queue it again, or \`decree skip ${word}\` to drop it.`,
  };
}

/** Advises starting an agent that has queued runs, unless `aboutWork` covers them as cut off or waiting. */
function aboutStoppedAgent({ name, running, queued }: Status["agents"][number], status: Status): Problem | undefined {
  const begun = new Set([...status.interrupted, ...status.all_waiting.map(({ id }) => id)]);
  if (running || queued.some((id) => begun.has(id))) return undefined;
  return {
    cause: `the agent ${name} has ${count(queued.length, "run")} queued, and is not running`,
    next: `Run \`decree agent ${shellWord(name)}\`.`,
  };
}

function aboutWork(status: Status, held: boolean, now: number): Problem | undefined {
  const { running, waiting, interrupted, migrations, inbox, daemon, all_waiting, agents } = status;
  if (running) return { cause: "a run is under way", next: "Watch it with `decree log --follow`." };
  const unfinished = waiting?.id ?? interrupted[0];
  const cutOff = status.recent.find(({ message_id: id }) => id === unfinished);
  // Only its own agent takes up an agent's run.
  const owner = agents.find(({ queued }) => queued.includes(unfinished ?? ""));
  const agent = owner?.name ?? /^agent:(.+)/s.exec(String(cutOff?.trigger))?.[1];
  const start = `Run \`decree ${agent ? `agent ${shellWord(agent)}` : "process"}\``;
  if (waiting) {
    const until = Date.parse(waiting.until);
    const sooner = `To try sooner, first run \`decree retry ${shellWord(waiting.id)}\``;
    const how = until > now ? `it waits until ${clockTime(until, now)}, then goes on. ${sooner}` : "the wait is over";
    const ids = all_waiting.map(({ id }) => id);
    return { cause: `no runner is left to take up ${someOf(ids, 2)}`, next: `${start}: ${how}.` };
  }
  if (cutOff?.stopped) return { ...cutOff.stopped, cause: `${cutOff.message_id} stopped: ${cutOff.stopped.cause}` };
  if (interrupted.length > 0) {
    const next = owner?.running ? `The agent ${agent} is running, and will take it up.` : `${start} to go on.`;
    return { cause: `${someOf(interrupted, 2)} was cut off`, next };
  }
  if (held) return undefined;
  const ready = migrations.stop?.after ?? migrations.pending.length;
  const queued = daemon ? 0 : inbox.length - agents.flatMap((each) => each.queued).length;
  const work = [ready > 0 && count(ready, "migration"), queued > 0 && count(queued, "message")].filter(Boolean);
  return work.length > 0 ? { cause: `${work.join(" and ")} can run`, next: `${start}.` } : undefined;
}
