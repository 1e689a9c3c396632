import { closeSync, fstatSync, openSync, readSync, writeSync } from "node:fs";
import { ifExists, KIB, readBytes, statOf } from "../../os/files.ts";
import { printable, someOf } from "../../os/text.ts";
import { SECOND } from "../../os/time.ts";
import { errorCode, UserError, usageError } from "../../os/user-error.ts";
import { listMarkdown, type Project } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrationFolder, matchMigrations } from "../../project/migrations/migrations.ts";
import { readReceipt } from "../../project/migrations/receipts.ts";
import { chainOf, chainOfFile } from "../../project/queue/inbox.ts";
import { attemptLogNumber, DIFF, listLogs, recentRunIds, runFolder } from "../../runs/folders.ts";
import { listUnfinished, readUnfinished } from "../../runs/journal.ts";
import { findRuns } from "../../runs/lookup.ts";
import { overviewReader, type RunOverview } from "../../runs/overview.ts";
import { keptPatch } from "../../workspace/past-runs.ts";
import { projectToReport } from "../find-project.ts";
import { subjectOf } from "../render/run-text.ts";
import type { Invocation } from "../table.ts";
import { canAsk, cell, color } from "../terminal.ts";

/** Names the files of a run's folder that are to be printed. */
type ListFiles = (dir: string) => string[];

const MOST_OFFERED = 50;
const POLL_MS = 50;

export async function run({ args: [word], json, has }: Invocation): Promise<void> {
  const project = projectToReport();
  if (has("follow") && has("diff")) throw usageError("--follow and --diff cannot be used together", "Choose one.");
  if (word !== undefined && has("diff") && !json && (await printLandedDiff(project, word))) return;
  const ask = !json && !has("follow") && canAsk();
  let ids = word === undefined ? latestRuns(project, ask, has("follow")) : requireRuns(project, word);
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

function requireRuns(project: Project, word: string): string[] {
  const ids = findRuns(project, word);
  if (ids.length > 0) return ids;
  const [migration] = matchMigrations(listMigrationFolder(project.migrations).markdown, word);
  const outcome =
    migration &&
    (readLedger(project).has(migration) ? (readReceipt(project, migration)?.outcome ?? "done") : "pending");
  const why =
    outcome === "pending" || outcome === "skipped"
      ? `it is ${outcome}`
      : "it ran elsewhere, or its runs were pruned. Its receipt is in .decree/receipts/";
  throw new UserError({
    cause: `message not found: ${word}`,
    next: migration
      ? `${migration} has no run here: ${why}.`
      : "Name a run, a chain, a task, or a migration that has run here. `decree status` lists the latest runs.",
  });
}

/** A clone has no runs, but it has the commits that they landed. */
async function printLandedDiff(project: Project, word: string): Promise<boolean> {
  if (findRuns(project, word).length > 0) return false;
  const [name, another] = matchMigrations(listMigrationFolder(project.migrations).markdown, word);
  if (!name || another) return false;
  const { landedDiff } = await import("../retry-note.ts");
  const [diff] = await landedDiff(project, name, readReceipt(project, name)?.run).catch(() => [""]);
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
    if (kept) printer.startFile(run.message_id, DIFF, true);
    if (kept) printer.write(kept);
    else await printFiles(project, run.message_id, printer, () => [DIFF]);
    printer.endRun(run, true);
  }
  printer.close?.();
}

async function printRuns(project: Project, ids: string[], printer: LogPrinter): Promise<void> {
  const overviewOf = overviewReader(project);
  for (const id of ids) {
    const hadFiles = await printFiles(project, id, printer, listLogs);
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
    // A reporter may read every dead letter, so the runs share one.
    const overviewOf = overviewReader(project);
    for (const id of ids) {
      printed.add(id);
      const hadFiles = await printFiles(project, id, printer, listLogs, true);
      printer.endRun(overviewOf(id), hadFiles);
    }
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

/** Where `log` sends files, a piece at a time. Every call throws `ReaderGone` once nobody reads. */
interface LogPrinter {
  /** `alone` is true for a run's only file. */
  startFile(id: string, file: string, alone: boolean): void;
  write(bytes: Uint8Array): void;
  /** After the run's last file, if it has any. */
  endRun(run: RunOverview, hadFiles: boolean): void;
  close?(): void;
}

class ReaderGone extends Error {}

/** Bytes pass unchanged. Without `headings`, nothing else is printed. */
function plainPrinter(headings: boolean): LogPrinter {
  let gap = "";
  const heading = (text: string): void => {
    if (headings) writeOut(`${gap}${color.bold(`=== ${text} ===`)}\n`);
    gap = "\n";
  };
  return {
    startFile(id, file, alone) {
      const attempt = attemptLogNumber(file);
      const label = attempt === undefined ? cell(file) : `Attempt ${attempt} (${file})`;
      heading(alone ? cell(id) : `${cell(id)} — ${label}`);
    },
    write(bytes) {
      writeOut(bytes);
      gap = bytes.at(-1) === 10 ? "\n" : "\n\n";
    },
    endRun({ message_id, state, reason }, hadFiles) {
      if (hadFiles) return;
      heading(cell(message_id));
      writeOut(`No log. This run is ${state}${reason ? `: ${cell(reason, 2000)}` : "."}\n`);
    },
  };
}

/** One array, with each run's report and its `logs`. It is written in pieces, since a log may be of any size. */
function jsonPrinter(): LogPrinter {
  const decoder = new TextDecoder();
  let [runs, files] = [0, 0];
  const openRun = (): string => `${runs++ === 0 ? "[" : ","}\n{"logs":[`;
  const closeFile = (): string => `${JSON.stringify(decoder.decode()).slice(1)}}`;
  return {
    startFile(_, file) {
      const fields = JSON.stringify({ file, attempt: attemptLogNumber(file) ?? null, text: "" }).slice(0, -2);
      writeOut((files++ === 0 ? openRun() : `${closeFile()},`) + fields);
    },
    write: (bytes) => writeOut(JSON.stringify(decoder.decode(bytes, { stream: true })).slice(1, -1)),
    endRun(run) {
      writeOut(`${files === 0 ? openRun() : closeFile()}],${JSON.stringify(run).slice(1)}`);
      files = 0;
    },
    close: () => writeOut(runs === 0 ? "[]\n" : "\n]\n"),
  };
}

/** One event a line, for a reader that cannot wait for the end. */
function eventPrinter(): LogPrinter {
  const decoder = new TextDecoder();
  let source = {};
  const emit = (event: object): void => writeOut(`${JSON.stringify(event)}\n`);
  return {
    startFile(id, file) {
      source = { id, file };
    },
    write: (bytes) => emit({ type: "output", ...source, text: decoder.decode(bytes, { stream: true }) }),
    endRun: (run) => emit({ type: "run", ...run }),
  };
}

/** Blocks until all is written, which is what keeps memory constant behind a slow reader. */
function writeOut(data: string | Uint8Array): void {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  for (let at = 0; at < bytes.length; ) {
    try {
      at += writeSync(1, bytes, at);
    } catch (error) {
      if (errorCode(error) === "EPIPE") throw new ReaderGone();
      if (errorCode(error) !== "EAGAIN") throw error;
      Bun.sleepSync(2);
    }
  }
}

const CHUNK = 256 * KIB;
const buffer = Buffer.allocUnsafe(CHUNK);

/** Opens a log that may grow, or be replaced by its own tail when it passes `max_log_size`. */
export function openLogReader(path: string) {
  // Only a plain file is opened, since opening a FIFO would block.
  const open = (): number | undefined => (statOf(path)?.isFile() ? ifExists(() => openSync(path, "r")) : undefined);
  const first = open();
  if (first === undefined) return undefined;
  let [fd, position] = [first, 0];
  const readOn = (take: (bytes: Uint8Array) => void): void => {
    for (let length = CHUNK; length === CHUNK; position += length) {
      length = readSync(fd, buffer, 0, CHUNK, position);
      if (length > 0) take(buffer.subarray(0, length));
    }
  };
  return {
    /** Hands over what is new since the last call. The bytes are valid only during `take`. */
    drain(take: (bytes: Uint8Array) => void): void {
      // Look for a replacement before reading: once replaced, the old file is complete.
      const { ino, size } = fstatSync(fd);
      const replacement = statOf(path)?.ino === ino ? undefined : open();
      if (size < position) position = 0;
      readOn(take);
      if (replacement === undefined) return;
      const seen = readBytes(fd, -4 * KIB, 4 * KIB);
      closeSync(fd);
      [fd, position] = [replacement, endOfOverlap(replacement, seen)];
      readOn(take);
    },
    close: () => closeSync(fd),
  };
}

/** Where the bytes last `seen` end in a truncated log, or 0 if they have already been cut away. */
function endOfOverlap(fd: number, seen: Buffer): number {
  const head = readBytes(fd, 0, 100).toString("latin1");
  const bodyStart = head.startsWith("[log truncated") ? head.indexOf("\n") + 1 : 0;
  const anchor = seen.subarray(-32);
  for (let end = fstatSync(fd).size; anchor.length > 0 && end > bodyStart; end -= CHUNK) {
    const start = Math.max(bodyStart, end - CHUNK - seen.length);
    const window = readBytes(fd, start, end - start);
    const lowest = start === bodyStart ? 0 : seen.length - anchor.length;
    for (let at = window.lastIndexOf(anchor); at >= lowest; at = at === 0 ? -1 : window.lastIndexOf(anchor, at - 1)) {
      const before = window.subarray(0, at + anchor.length).subarray(-seen.length);
      if (before.equals(seen.subarray(-before.length))) return start + at + anchor.length;
    }
  }
  return 0;
}
