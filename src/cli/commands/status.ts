import { count, printable, someOf } from "../../os/text.ts";
import { clockTime, formatDuration, SECOND } from "../../os/time.ts";
import { describeProblem, EXIT, type Problem } from "../../os/user-error.ts";
import { stemOf } from "../../project/layout.ts";
import type { Wait } from "../../runs/entries.ts";
import type { RunOverview } from "../../runs/overview.ts";
import { projectToReport } from "../find-project.ts";
import { costText, paintState, subjectOf } from "../render/run-text.ts";
import { type DeadLetterFacts, RECENT, type RecentUsage, readStatus, type Status } from "../status/facts.ts";
import { adviceFor, listNeeds } from "../status/needs.ts";
import type { Invocation } from "../table.ts";
import { cell, color, joined, type Part, screenWidth, tableRows, wrapReport } from "../terminal.ts";

export async function run({ has, print }: Invocation): Promise<number> {
  const now = Date.now();
  const status = await readStatus(projectToReport(), now);
  const advice = adviceFor(status, now);
  print({ ...status, advice }, statusText(status, advice, now));
  return has("check") && listNeeds(status, now).some(({ canWait }) => !canWait) ? EXIT.failed : EXIT.ok;
}

/** No list is longer than this. */
const MOST_LISTED = 10;

const INDENT = "  ";
const indented = (text: string): string => text.replace(/^/gm, INDENT);

const WAIT_CAUSES: Record<Exclude<Wait["kind"], "checkout">, string> = {
  limit: "A usage limit",
  outage: "An outage",
  retry: "The delay after a failed attempt",
};

export function statusText(status: Status, advice: Problem[], now: number): string {
  const sections: [string, Part[]][] = [
    ["Migrations:", migrationLines(status)],
    ["Inbox:", inboxLines(status)],
    ["Now:", nowLines(status, now)],
    ["AI tools:", status.tools.map(({ text }) => cell(text, 400))],
    [`Recent Activity (last ${RECENT}):`, recentLines(status, now)],
    ["What next:", advice.length > 0 ? shortList(advice, adviceLines) : ["Nothing needs you."]],
  ];
  const filled = sections.filter(([, lines]) => lines.some(Boolean));
  return filled
    .map(([heading, lines]) => `${color.bold(heading)}\n${wrapReport(indented(joined(lines)))}`)
    .join("\n\n");
}

function migrationLines({ migrations }: Status): Part[] {
  const { total, processed, pending, drafts, edited, missing, skipped } = migrations;
  const listed = (label: string, names: string[]): Part => names.length > 0 && `${label}: ${cell(someOf(names), 600)}`;
  return [
    `Processed: ${processed} of ${total}`,
    listed("Next", pending.slice(0, 1)),
    listed("Then", pending.slice(1)),
    listed("Drafts", drafts),
    listed("Skipped", skipped),
    listed("Undone", migrations.undone),
    listed("Edited", edited),
    listed("Missing", missing),
  ];
}

function inboxLines({ inbox, dead_letters: deadLetters }: Status): Part[] {
  const oldest = deadLetters.map(({ since }) => since).sort()[0];
  return [
    `Pending: ${count(inbox.length, "message")}`,
    inbox.length > 0 && `  ${cell(someOf(inbox, 3), 600)}`,
    `Dead-lettered: ${count(deadLetters.length, "message")}${oldest ? ` (oldest: ${oldest.slice(0, 19)})` : ""}`,
    ...shortList(deadLetters, deadLetterLines).map(indented),
  ];
}

function deadLetterLines({ name, refused, run, reason, holds_queue }: DeadLetterFacts): string {
  const kind = refused ? ` (a refused follow-up${run ? ` of ${cell(run)}` : ""})` : "";
  const holding = holds_queue ? color.red(" (holds the queue)") : "";
  return `${cell(stemOf(name))}${kind}${holding}\n  ${cell(reason ?? "no reason is on record", 500)}`;
}

function nowLines(status: Status, now: number): Part[] {
  const { all_running, all_waiting, interrupted, next_cron, workers, untaken_tasks: untaken } = status;
  // In a team, a worker's row tells of its run.
  const toldOf = [...all_waiting.map(({ id }) => id), ...(workers.length > 1 ? workers.map(({ run }) => run) : [])];
  const running = all_running.filter(({ id }) => !toldOf.includes(id));
  return [
    ...shortList(running, ({ id, attempt, routine, start, command, pid }) => {
      const what = `${cell(id)} (attempt ${cell(attempt)})${routine ? ` via ${cell(routine)}` : ""}`;
      return `Running: ${what}, since ${timeText(start, now)}, in decree ${cell(command)} (pid ${cell(pid)})`;
    }),
    ...shortList(all_waiting, ({ id, kind, reason, until, pid }) => {
      if (kind === "checkout") return `Paused: ${cell(id)}${pid ? ` (pid ${cell(pid)})` : ""}\n  ${cell(reason, 600)}`;
      const why = `${WAIT_CAUSES[kind] ?? WAIT_CAUSES.limit}: ${cell(reason)}`;
      return `Waiting: ${cell(id)} until ${dueText(until, now)}${pid ? ` (pid ${cell(pid)})` : ""}\n  ${why}`;
    }),
    interrupted.length > 0 && `Interrupted: ${cell(someOf(interrupted), 600)}`,
    (status.daemon || next_cron) && `Daemon: ${daemonText(status, now)}`,
    ...workers.map((worker) => workerLine(worker, status, now)),
    untaken.length > 0 && `No agent will take ${count(untaken.length, "open task")}:`,
    ...shortList(untaken, untakenLine).map(indented),
    next_cron && `Next cron job: ${cell(next_cron.name)} at ${dueText(next_cron.at, now)}`,
  ];
}

function untakenLine({ id, title, status, assignees, set_aside, stuck }: Status["untaken_tasks"][number]): string {
  const until = set_aside ? ` (set aside until \`decree retry ${cell(id)}\`)` : "";
  const why = stuck ? ` (${cell(stuck)})` : "";
  return `${cell(id)} (${cell(`${status}, ${assignees.join(", ") || "unassigned"}`)}): ${cell(title)}${until}${why}`;
}

function workerLine(worker: Status["workers"][number], { workers }: Status, now: number): string {
  const { agent, task, run, start, waiting } = worker;
  const number = workers.some((each) => each.agent === agent && each.worker > 1) ? `, worker ${worker.worker}` : "";
  const parts = [
    run ? `working on ${cell(task ?? run)}` : waiting?.kind === "idle" && "idle",
    start && formatDuration(now - Date.parse(start)),
    costText(worker),
    waiting &&
      waiting.kind !== "idle" &&
      `waiting${waiting.until ? ` until ${dueText(waiting.until, now)}` : ""}: ${cell(waiting.reason)}`,
  ];
  return `Agent ${cell(agent)}${number}: running, ${joined(parts, ", ")}`;
}

function daemonText({ daemon, all_running, all_waiting }: Status, now: number): string {
  if (!daemon) return "not running";
  const { pid, since, resting } = daemon;
  const run = all_running.find((each) => each.pid === pid && !all_waiting.some(({ id }) => id === each.id));
  const until = resting?.until ? ` until ${dueText(resting.until, now)}` : "";
  const rest = resting ? `resting${until}: ${cell(resting.reason)}` : "idle";
  return `running (pid ${cell(pid)}, since ${timeText(since, now)}), ${run ? `working on ${cell(run.id)}` : rest}`;
}

function recentLines({ recent, ai }: Status, now: number): Part[] {
  if (recent.length === 0) return ["No activity yet."];
  const cells = recent.map((run) => runCells(run, now));
  const rows = tableRows(cells, "", screenWidth() - INDENT.length);
  return [...rows, ai && totalLine(ai, now)];
}

function runCells(run: RunOverview, now: number): string[] {
  const { attempts = 0, duration_s, end, ai, commit } = run;
  const details = [
    typeof commit === "string" && cell(commit.slice(0, 7)),
    end && timeText(end, now),
    typeof duration_s === "number" && formatDuration(duration_s * SECOND),
    typeof attempts === "number" && attempts > 1 && count(attempts, "attempt"),
    ...(ai ? usageTexts(ai) : []),
  ];
  const rest = color.dim(joined(details, ", "));
  return [cell(run.message_id), cell(run.routine || "—", 60), paintState(run.state), subjectOf(run), rest];
}

function totalLine(usage: RecentUsage, now: number): string {
  const parts = [count(usage.runs, "run"), ...usageTexts(usage)];
  return `AI use since ${timeText(usage.since, now)}: ${joined(parts, ", ")}`;
}

function usageTexts(usage: Partial<Omit<RecentUsage, "sessions">>): Part[] {
  const tokens = [usage.input_tokens, usage.output_tokens].filter((amount) => typeof amount === "number");
  const total = tokens.reduce((sum, amount) => sum + amount, 0);
  const tokensText = `${usage.uncounted_agents ? "at least " : ""}${count(total, "token")}`;
  return [tokens.length > 0 && tokensText, typeof usage.cost_usd === "number" && costText(usage)];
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
  return `${timeText(time, now)} (${left > 0 ? `in ${formatDuration(left)}` : "now past"})`;
}
