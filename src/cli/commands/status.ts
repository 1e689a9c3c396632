import { count, printable, shellWord, someOf } from "../../os/text.ts";
import { clockTime, formatDuration, SECOND } from "../../os/time.ts";
import { describeProblem, type Problem } from "../../os/user-error.ts";
import { stemOf } from "../../project/layout.ts";
import type { RunReport } from "../../runs/report.ts";
import type { Wait } from "../../runs/state.ts";
import { projectToReport } from "../find-project.ts";
import { costText, paintState, subjectOf } from "../render/run-text.ts";
import { type DeadLetterReport, RECENT, type RecentUsage, readStatus, type Status } from "../status-facts.ts";
import type { Invocation } from "../table.ts";
import { cell, color, screenWidth, tableRows, wrapReport } from "../terminal.ts";

export async function run({ print }: Invocation): Promise<void> {
  const now = Date.now();
  const status = await readStatus(projectToReport(), now);
  const advice = adviceFor(status, now);
  print({ ...status, advice }, statusText(status, advice, now));
}

/** No list is longer than this. */
const MOST_LISTED = 10;

const INDENT = "  ";
const WAIT_CAUSES: Record<Wait["kind"], string> = {
  limit: "A usage limit",
  outage: "An outage",
  checkout: "Paused",
  retry: "The delay after a failed attempt",
};

type Line = string | false | null | undefined;

export function statusText(status: Status, advice: Problem[], now: number): string {
  const sections: [string, Line[]][] = [
    ["Migrations:", migrationLines(status)],
    ["Inbox:", inboxLines(status)],
    ["Now:", nowLines(status, now)],
    [`Recent Activity (last ${RECENT}):`, recentLines(status, now)],
    ["What next:", advice.length > 0 ? shortList(advice, adviceLines) : ["Nothing needs you."]],
  ];
  const indented = (lines: Line[]): string => wrapReport(lines.filter(Boolean).join("\n").replace(/^/gm, INDENT));
  return sections.map(([heading, lines]) => `${color.bold(heading)}\n${indented(lines)}`).join("\n\n");
}

function migrationLines({ migrations }: Status): Line[] {
  const { total, processed, pending, drafts, edited, missing, skipped } = migrations;
  const listed = (label: string, names: string[]): Line => names.length > 0 && `${label}: ${cell(someOf(names), 600)}`;
  return [
    `Processed: ${processed} of ${total}`,
    listed("Next", pending.slice(0, 1)),
    listed("Then", pending.slice(1)),
    listed("Drafts", drafts),
    listed("Skipped", skipped),
    listed("Edited", edited),
    listed("Missing", missing),
  ];
}

function inboxLines({ inbox, dead_letters: deadLetters }: Status): Line[] {
  const oldest = deadLetters.map(({ since }) => since).sort()[0];
  return [
    `Pending: ${count(inbox.length, "message")}`,
    inbox.length > 0 && `  ${cell(someOf(inbox, 3), 600)}`,
    `Dead-lettered: ${count(deadLetters.length, "message")}${oldest ? ` (oldest: ${oldest.slice(0, 19)})` : ""}`,
    ...shortList(deadLetters, deadLetterLines).map((line) => line.replace(/^/gm, "  ")),
  ];
}

function deadLetterLines({ name, refused, run, reason, holds_queue }: DeadLetterReport): string {
  const kind = refused ? ` (a refused follow-up${run ? ` of ${cell(run)}` : ""})` : "";
  const holding = holds_queue ? color.red(" (holds the queue)") : "";
  return `${cell(stemOf(name))}${kind}${holding}\n  ${cell(reason ?? "no reason is on record", 500)}`;
}

function nowLines(status: Status, now: number): Line[] {
  const { all_running, all_waiting, interrupted, next_cron } = status;
  const agents = status.agents.filter((agent) => agent.running);
  const running = all_running.filter(({ id }) => !all_waiting.some((wait) => wait.id === id));
  return [
    all_running.length === 0 && "Nothing is running.",
    ...shortList(running, ({ id, attempt, routine, start, command, pid }) => {
      const what = `${cell(id)} (attempt ${cell(attempt)})${routine ? ` via ${cell(routine)}` : ""}`;
      return `Running: ${what}, since ${timeText(start, now)}, in decree ${cell(command)} (pid ${cell(pid)})`;
    }),
    ...shortList(all_waiting, ({ id, kind, reason, until, pid }) => {
      const why = `${WAIT_CAUSES[kind] ?? WAIT_CAUSES.limit}: ${cell(reason)}`;
      return `Waiting: ${cell(id)} until ${dueText(until, now)}${pid ? ` (pid ${cell(pid)})` : ""}\n  ${why}`;
    }),
    interrupted.length > 0 && `Interrupted: ${cell(someOf(interrupted), 600)}`,
    `Daemon: ${daemonText(status, now)}`,
    ...shortList(agents, ({ name }) => {
      const run = all_running.find(({ command }) => command === `agent ${name}`);
      return `Agent ${cell(name)}: running, ${run ? `working on ${cell(run.id)}` : "idle"}`;
    }),
    next_cron && `Next cron job: ${cell(next_cron.name)} at ${dueText(next_cron.at, now)}`,
  ];
}

function daemonText({ daemon, all_running }: Status, now: number): string {
  if (!daemon) return "not running";
  const { pid, since, resting } = daemon;
  const run = all_running.find((each) => each.pid === pid);
  const until = resting?.until ? ` until ${dueText(resting.until, now)}` : "";
  const rest = resting ? `resting${until}: ${cell(resting.reason)}` : "idle";
  return `running (pid ${cell(pid)}, since ${timeText(since, now)}), ${run ? `working on ${cell(run.id)}` : rest}`;
}

function recentLines({ recent, ai }: Status, now: number): Line[] {
  if (recent.length === 0) return ["No activity yet."];
  const cells = recent.map((run) => runCells(run, now));
  const rows = tableRows(cells, "", screenWidth() - INDENT.length);
  const sessionsOf = ({ ai }: RunReport): Line =>
    Array.isArray(ai?.sessions) && ai.sessions.length > 0 && color.dim(`  session ${cell(someOf(ai.sessions, 2))}`);
  return [...recent.flatMap((run, index) => [rows[index], sessionsOf(run)]), ai && totalLine(ai, now)];
}

function runCells(run: RunReport, now: number): string[] {
  const { attempts = 0, duration_s, end, ai } = run;
  const details = [
    end && timeText(end, now),
    typeof duration_s === "number" && formatDuration(duration_s * SECOND, true),
    typeof attempts === "number" && attempts > 1 && count(attempts, "attempt"),
    ...(ai ? usageTexts(ai) : []),
  ];
  const rest = color.dim(details.filter(Boolean).join(", "));
  return [cell(run.message_id), cell(run.routine || "—", 60), paintState(run.state), subjectOf(run), rest];
}

function totalLine(usage: RecentUsage, now: number): string {
  const parts = [count(usage.runs, "run"), count(usage.sessions, "session"), ...usageTexts(usage)];
  return `AI use since ${timeText(usage.since, now)}: ${parts.filter(Boolean).join(", ")}`;
}

function usageTexts(usage: Partial<Omit<RecentUsage, "sessions">>): Line[] {
  const tokens = [usage.input_tokens, usage.output_tokens].filter((amount) => typeof amount === "number");
  const total = tokens.reduce((sum, amount) => sum + amount, 0);
  return [tokens.length > 0 && count(total, "token"), typeof usage.cost_usd === "number" && costText(usage)];
}

const adviceLines = (problem: Problem): string => `- ${printable(describeProblem(problem))}`;

function shortList<T>(items: T[], show: (item: T) => string): string[] {
  const more = items.length - MOST_LISTED;
  const lines = items.slice(0, MOST_LISTED).map(show);
  return more > 0 ? [...lines, `and ${more} more (see \`decree status --json\`)`] : lines;
}

function timeText(time: string | undefined, now: number): string {
  const at = Date.parse(cell(time));
  return Number.isNaN(at) ? "an unknown time" : clockTime(at, now);
}

function dueText(time: string, now: number): string {
  const left = Date.parse(cell(time)) - now;
  return `${timeText(time, now)} (${left > 0 ? `in ${formatDuration(left, true)}` : "now past"})`;
}

/** What a person should do next, the most pressing first. */
export function adviceFor(status: Status, now: number): Problem[] {
  const { migrations, dead_letters: deadLetters } = status;
  const [next] = migrations.pending;
  const failed = deadLetters.find(({ migration, holds_queue }) => !holds_queue && migration && migration === next);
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
    ...status.flags.map(({ id, text }) => ({ cause: `Flag: ${id ? `${id}: ` : ""}${text}` })),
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
