import { statOf } from "../../os/files.ts";
import { printable, someOf } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
import { UserError, usageError } from "../../os/user-error.ts";
import { listMarkdown, type Project } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrationFolder, matchMigrations } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { chainOf, chainOfFile } from "../../project/queue/inbox.ts";
import { attemptLogNumber, DIFF, listLogs, recentRunIds, runFolder } from "../../runs/folders.ts";
import { listUnfinished, readUnfinished } from "../../runs/journal.ts";
import { findRuns } from "../../runs/lookup.ts";
import { overviewReader } from "../../runs/overview.ts";
import { keptPatch } from "../../workspace/past-runs.ts";
import { projectToReport } from "../find-project.ts";
import { eventPrinter, jsonPrinter, type LogPrinter, plainPrinter, ReaderGone } from "../log/printers.ts";
import { openLogReader } from "../log/reader.ts";
import { subjectOf } from "../render/run-text.ts";
import type { Invocation } from "../table.ts";
import { canAsk, cell } from "../terminal.ts";

/** Names the files of a run's folder that are to be printed. */
type ListFiles = (dir: string) => string[];

const MOST_OFFERED = 50;
const POLL_MS = 50;

export async function run({ args: [word], json, has }: Invocation): Promise<void> {
  const project = projectToReport();
  if (has("follow") && has("diff")) throw usageError("--follow and --diff cannot be used together", "Choose one.");
  const ask = !json && !has("follow") && canAsk();
  let ids = word === undefined ? latestRuns(project, ask, has("follow")) : findRuns(project, word);
  if (word !== undefined && ids.length === 0) {
    const [migration, another] = matchMigrations(listMigrationFolder(project.migrations).markdown, word);
    if (migration && !another && has("diff") && !json && (await printLandedDiff(project, migration))) return;
    throw new UserError({ cause: `message not found: ${word}`, next: whyNoRun(project, migration) });
  }
  if (ids.length === 0) {
    // A stream of events has no line for none.
    if (!(json && has("follow"))) console.log(json ? "[]" : "No runs found.");
    return;
  }
  if (ask && (word === undefined ? ids.length : new Set(ids.map(chainOf)).size) > 1) {
    ids = await pickRuns(project, ids, word !== undefined);
  }
  try {
    if (has("follow")) {
      const find = (): string[] => (word === undefined ? ids : findRuns(project, word));
      await followRuns(project, find, json ? eventPrinter() : plainPrinter(true));
    } else if (has("diff")) {
      await printDiffs(project, ids, json);
    } else {
      await printRuns(project, ids, json ? jsonPrinter() : plainPrinter(true));
    }
  } catch (error) {
    if (!(error instanceof ReaderGone)) throw error;
  }
}

function latestRuns(project: Project, toChooseFrom: boolean, preferRunning: boolean): string[] {
  const running = preferRunning ? listUnfinished(project).find(({ live }) => live) : undefined;
  return running ? [running.id] : recentRunIds(project, toChooseFrom ? MOST_OFFERED : 1);
}

function whyNoRun(project: Project, migration: string | undefined): string {
  if (!migration)
    return "Name a run, a chain, a task, or a migration that has run here. `decree status` lists the latest runs.";
  const start = `${migration} has no run here`;
  if (!readLedger(project).has(migration)) return `${start}: it is pending.`;
  if (readReceipt(project, migration)?.outcome === "skipped") return `${start}: it is skipped.`;
  return `${start}: it ran elsewhere, or its runs were pruned. Its receipt is in .decree/receipts/.`;
}

/** A clone has no runs, but it has the commits that they landed. */
async function printLandedDiff(project: Project, name: string): Promise<boolean> {
  const { landedDiff } = await import("../retry-note.ts");
  const diff = await landedDiff(project, name, readReceipt(project, name)?.run).catch(() => "");
  if (diff) console.log("%s", (process.stdout.isTTY ? printable(diff) : diff).slice(0, -1));
  return Boolean(diff);
}

async function printDiffs(project: Project, ids: string[], json: boolean): Promise<void> {
  const overviewOf = overviewReader(project);
  const diffs = ids.map(overviewOf).map((run) => {
    const size = statOf(`${runFolder(project, run.message_id)}/${DIFF}`)?.size;
    // The last attempt starts afresh. If it changed nothing, the work is an earlier one's.
    const kept = !size && run.workspace && run.state !== "done" ? keptPatch(project, run.message_id) : undefined;
    return { run, kept, size: kept?.length ?? size ?? (run.workspace && 0) };
  });
  if (diffs.every(({ size }) => size === undefined)) {
    throw new UserError({
      cause: `no diff was recorded for ${someOf(ids, 3)}`,
      next: "A run writes it after each attempt if .decree/config.yml has `workspace: worktree`, or git-baseline as beforeEach and git-stash-changes as afterEach.",
    });
  }
  const changed = diffs.filter(({ size }) => size);
  if (changed.length === 0 && !json) console.error("%s", "No files were changed.");
  const printer = json ? jsonPrinter() : plainPrinter(changed.length > 1);
  for (const { run, kept } of changed) {
    if (kept) {
      printer.startFile(run.message_id, DIFF, true);
      printer.write(kept);
    } else await printFiles(project, run.message_id, printer, () => [DIFF]);
    printer.endRun(run, true);
  }
  printer.close?.();
}

async function printRuns(project: Project, ids: string[], printer: LogPrinter, follow = false): Promise<void> {
  const overviewOf = overviewReader(project);
  for (const id of ids) {
    const hadFiles = await printFiles(project, id, printer, listLogs, follow);
    printer.endRun(overviewOf(id), hadFiles);
  }
  printer.close?.();
}

/** Asks which of the runs to show, newest first. Matches of a word are offered by chain, and all together. */
async function pickRuns(project: Project, ids: string[], areMatches: boolean): Promise<string[]> {
  const { pick } = await import("../ask.ts");
  const overviewOf = overviewReader(project);
  const groups = Map.groupBy(ids, (id) => (areMatches ? chainOf(id) : id));
  const options = [...groups].slice(-MOST_OFFERED).map(([value, members]) => {
    const last = overviewOf(members.at(-1) ?? "");
    return { value, label: `${cell(value)}  ${last.state}`, hint: subjectOf(overviewOf(members[0] ?? "")) };
  });
  const all = areMatches ? [{ value: "", label: `All ${ids.length} runs` }] : [];
  return groups.get(await pick("Which run?", [...options.reverse(), ...all])) ?? ids;
}

/** Prints the runs that `find` gives, each until it ends. Those that join them, as follow-ups do, are printed too. */
async function followRuns(project: Project, find: () => string[], printer: LogPrinter): Promise<void> {
  const printed = new Set<string>();
  const unprinted = (): string[] => find().filter((id) => !printed.has(id));
  for (let ids = unprinted(); ids.length > 0; ) {
    await printRuns(project, ids, printer, true);
    for (const id of ids) printed.add(id);
    const chain = chainOf(ids.at(-1) ?? "");
    // Wait briefly for a queued follow-up: between two runs of a chain, neither is running.
    const followUpIsDue = (): boolean => listMarkdown(project.inbox).some((name) => chainOfFile(name) === chain);
    for (let waited = 0; unprinted().length === 0 && waited < SECOND && followUpIsDue(); waited += POLL_MS) {
      await Bun.sleep(POLL_MS);
    }
    ids = unprinted();
  }
}

/** Prints one run's files, and returns whether it has any. With `follow`, it goes on until the run ends. */
async function printFiles(project: Project, id: string, printer: LogPrinter, filesOf: ListFiles, follow = false) {
  const dir = runFolder(project, id);
  const opened = new Set<string>();
  let reader: ReturnType<typeof openLogReader>;
  for (;;) {
    // Check whether the run is live before reading, so that the last pass sees all of its output.
    const running = follow && readUnfinished(project, id)?.live;
    // A routine's own logs come last, when they are whole.
    const logs = filesOf(dir).filter((name) => !running || attemptLogNumber(name) !== undefined);
    reader?.drain(printer.write);
    for (const name of logs.filter((each) => !opened.has(each))) {
      reader?.close();
      reader = openLogReader(`${dir}/${name}`);
      if (!reader) continue;
      printer.startFile(id, name, opened.size === 0 && logs.length === 1);
      opened.add(name);
      reader.drain(printer.write);
    }
    if (!running) break;
    await Bun.sleep(POLL_MS);
  }
  reader?.close();
  return opened.size > 0;
}
