import { abortOnSignals, exitCodeOfSignal } from "../../os/signals.ts";
import { count, printable } from "../../os/text.ts";
import { fixedDuration, formatDuration, HOUR, SECOND } from "../../os/time.ts";
import { describeOnOneLine, EXIT } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { chainOf } from "../../project/queue/inbox.ts";
import { findOverlooked } from "../../project/queue/overlooked.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { preChecker } from "../../runner/environment.ts";
import type { RunEvent } from "../../runner/events.ts";
import { SUPERSEDED } from "../../runs/record.ts";
import { findNamed, type Selection } from "../../sources/migrations/needs.ts";
import { type PreviewItem, previewQueue } from "../../sources/migrations/preview.ts";
import { migrationSource } from "../../sources/migrations/source.ts";
import { stashNotice } from "../../workspace/past-runs.ts";
import { projectToWorkIn } from "../find-project.ts";
import { type Cost, costText, flagLine, flagsOfRun, type RunFlag, totalCost, verdictText } from "../render/run-text.ts";
import { runSession } from "../session.ts";
import type { Invocation } from "../table.ts";
import { color, columns, printWarnings } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectToWorkIn();
  const only = invocation.args.length > 0 ? findNamed(project, invocation.args) : undefined;
  const selection = { only, keepGoing: invocation.has("keep-going") };
  if (invocation.has("dry-run")) return dryRun(project, selection, invocation);
  const summary: Summary = { startedAt: Date.now(), processed: 0, rows: [], flags: [] };
  return runSession({
    project,
    invocation,
    command: "process",
    openSource: (runner) => migrationSource(runner, selection),
    listen: (event) => addToSummary(summary, event),
    closing() {
      const notice = summary.rows.length > 0 ? stashNotice(project) : undefined;
      if (notice) summary.flags.push({ kind: "stash", text: describeOnOneLine(notice) });
      return { out: summaryText(summary), event: summaryEvent(summary) };
    },
  });
}

async function dryRun(project: Project, selection: Selection, { print }: Invocation): Promise<number> {
  const { config, warnings } = loadSyncedConfig(project, { save: false });
  const { signal } = abortOnSignals();
  const preCheck = preChecker(project, signal);
  const { inbox, migrations, warnings: found } = await previewQueue(project, config, preCheck, selection);
  if (signal.aborted) return exitCodeOfSignal(signal);
  printWarnings([...warnings, ...findOverlooked(project), ...found]);
  const items = [...inbox, ...migrations];
  const failures = items.filter((item) => item.failure !== undefined).length;
  const stopText = selection.only || selection.keepGoing ? "not run" : "process stops here";
  const itemLine = (item: PreviewItem): string => previewLine(item, stopText);
  const lines = [
    "Dry run: nothing is processed.",
    ...(inbox.length > 0 ? ["Inbox:", ...inbox.map(itemLine)] : []),
    ...(migrations.length > 0 ? ["Migrations:", ...migrations.map(itemLine)] : ["No unprocessed migrations."]),
    ...(failures > 0 ? [`Pre-check failures: ${failures} of ${items.length}`] : []),
  ];
  print({ inbox, migrations, failures }, lines.join("\n"));
  return failures > 0 ? EXIT.notReady : EXIT.ok;
}

function previewLine({ file, routine, routed, stop, workspace, ...readiness }: PreviewItem, stopText: string): string {
  const notes = [
    workspace === "worktree" && "in a worktree",
    routed && "unless the router chooses another",
    stop && `${stopText}: ${stop.cause}`,
  ];
  const text = notes.filter(Boolean).join("; ");
  const note = text && color.dim(`  (${printable(text)})`);
  return `  ${printable(`${file} → ${routine}`)}  ${verdictText(readiness)}${note}`;
}

/** A migration or an inbox message, with its follow-ups added in. */
interface Row extends Cost {
  name: string;
  is_migration: boolean;
  outcome: "done" | "dead" | "cancelled" | "pending";
  commit?: string;
  attempts: number;
  follow_ups: number;
  duration_s: number;
  tokens?: number;
}

/** The table that `decree process` prints when it ends, gathered from its events. */
interface Summary {
  startedAt: number;
  processed: number;
  rows: Row[];
  flags: RunFlag[];
  /** The last row's chain, and the cost of its finished runs. */
  last?: { chain: string; recorded: Cost };
}

/** Past this many rows, only those that need a look are shown. */
const MOST_ROWS = 100;

function addToSummary(summary: Summary, event: RunEvent): void {
  const row = summary.rows.at(-1);
  const { last } = summary;
  if (event.type === "run_started") {
    if (row && event.trigger === "chain" && chainOf(event.id) === last?.chain) {
      row.follow_ups++;
      if (row.outcome === "done") row.outcome = "pending";
      return;
    }
    summary.last = { chain: chainOf(event.id), recorded: {} };
    const name = event.migration ?? event.id;
    const is_migration = name !== event.id;
    summary.rows.push({ name, is_migration, outcome: "pending", attempts: 0, follow_ups: 0, duration_s: 0 });
  } else if (row && last && event.type === "cost_changed") {
    Object.assign(row, totalCost([last.recorded, event]));
  } else if (row && event.type === "attempt_started") {
    if (row.follow_ups === 0) row.attempts = event.attempt;
  } else if (row && event.type === "landed") {
    row.commit = event.commit;
  } else if (event.type === "migration_recorded") {
    summary.processed++;
    if (row?.name === event.migration) row.outcome = "done";
  } else if (event.type === "migration_lost") {
    const lost = summary.rows.findLast(({ name, outcome }) => name === event.migration && outcome === "done");
    if (lost) summary.processed--;
    if (lost) lost.outcome = "pending";
  } else if (event.type === "run_finished") {
    const { outcome, duration_s, ai, flags } = event.record;
    summary.flags.push(...flagsOfRun(event.record));
    if (!row || !last) return;
    if (ai) {
      last.recorded = totalCost([last.recorded, ai]);
      Object.assign(row, last.recorded);
    }
    // A migration is done only once it is in the ledger.
    const awaitsLedger = row.is_migration && outcome === "done" && !flags?.some(({ kind }) => kind === SUPERSEDED);
    if (row.outcome !== "dead" && !awaitsLedger) row.outcome = outcome;
    row.duration_s += duration_s;
    if (ai?.input_tokens !== undefined) row.tokens = (row.tokens ?? 0) + ai.input_tokens + (ai.output_tokens ?? 0);
  }
}

function summaryText({ rows, flags, processed, startedAt }: Summary): string {
  const shown =
    rows.length <= MOST_ROWS ? rows : rows.filter((row) => row.outcome !== "done" || row.attempts > 1 || row.tokens);
  const hidden = rows.length - shown.length;
  const [total, ms] = [costText(totalCost(rows)), Date.now() - startedAt];
  return [
    ...(shown.length > 0 ? ["", "Summary:", columns(shown.map(cellsOf))] : []),
    ...(shown.length > 0 && hidden > 0 ? [`  and ${hidden} more, each done at the first attempt`] : []),
    ...flags.map(flagLine).map(printable),
    ...(total ? [`Total cost: ${total}`] : []),
    `Processed ${count(processed, "migration")} in ${fixedDuration(ms)}${ms < HOUR ? "" : ` (${formatDuration(ms)})`}\n`,
  ].join("\n");
}

function summaryEvent({ rows, flags, processed, startedAt }: Summary): object {
  const duration_s = Math.floor((Date.now() - startedAt) / SECOND);
  return { type: "summary", processed, duration_s, ...totalCost(rows), runs: rows, flags };
}

function cellsOf(row: Row): string[] {
  const paint = { done: color.green, dead: color.red, cancelled: color.yellow, pending: color.yellow }[row.outcome];
  return [
    printable(row.name),
    paint(row.outcome),
    count(row.attempts, "attempt") + (row.follow_ups > 0 ? `, ${count(row.follow_ups, "follow-up")}` : ""),
    // Only a run that has finished has a duration.
    row.outcome === "pending" && row.duration_s === 0 ? "" : formatDuration(row.duration_s * SECOND),
    row.tokens === undefined ? "" : count(row.tokens, "token"),
    costText(row),
    row.commit?.slice(0, 7) ?? "",
  ];
}
