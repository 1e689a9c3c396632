import { KIB, listNames, readJson, readTail } from "../os/files.ts";
import { count, cut, printable, someOf } from "../os/text.ts";
import type { Project } from "./layout.ts";
import { readLedger } from "./ledger.ts";
import { fieldText, isBookkeeping, type Message, readMessage, titleOf } from "./message.ts";
import { changedFiles, closingSummary, type FinishedRun, latestRuns, migrationBody } from "./migration-history.ts";
import { attemptLogName, countOldRecords, oldRecordFile, type RunRecord } from "./run-record.ts";
import { messageFile } from "./runs.ts";

/** What an AI needs to know for one attempt. It holds nothing that changes while the attempt lasts. */
interface RunContext {
  message: { id?: string; migration?: string; fields: Record<string, string>; body: string };
  /** The latest processed migrations, oldest first, and how many came before them. */
  earlier: EarlierMigration[];
  omitted: number;
  failure: Failure | null;
}

interface EarlierMigration {
  name: string;
  title: string;
  /** The AI's closing summary; or where no run is on record, as in a fresh clone, the start of the migration. */
  summary?: string;
  asked?: string;
  files?: string;
  /** True if its last run failed, and it was recorded all the same. */
  skipped?: boolean;
}

interface Failure {
  reason?: string;
  log: string;
  tail: string;
}

interface Detail {
  latest: number;
  characters: number;
  files: number;
}

/** How much is told of a migration, by how recent it is. The rest get a title. */
const DETAIL: Detail[] = [
  { latest: 3, characters: 2000, files: 30 },
  { latest: 15, characters: 600, files: 8 },
];
const MOST_LISTED = 50;
const TAIL_BYTES = 8 * KIB;

/** `lastAttempt` is the failed attempt before this one, if this run has had one. */
export function gatherContext(project: Project, runDir: string, lastAttempt?: Omit<Failure, "tail">): RunContext {
  const message = readMessage(project, messageFile(runDir));
  const migration = fieldText(message, "migration");
  const processed = [...readLedger(project).names].filter((name) => name !== migration);
  const listed = processed.slice(-MOST_LISTED);
  const detailOf = (index: number): Detail | undefined => DETAIL.find(({ latest }) => listed.length - index <= latest);
  const runs = latestRuns(project, [
    ...listed.filter((_, index) => detailOf(index)),
    ...(migration ? [migration] : []),
  ]);
  const failed = lastAttempt ?? failureOf(runBeforeReplay(runDir) ?? runs.get(migration ?? ""));
  return {
    message: { id: fieldText(message, "id"), migration, fields: ownFields(message), body: message.body },
    earlier: listed.map((name, index) => describeMigration(project, name, runs.get(name), detailOf(index))),
    omitted: processed.length - listed.length,
    failure: failed ? { ...failed, tail: printable(Bun.stripANSI(logTail(failed.log))) } : null,
  };
}

export function formatContext({ message, earlier, omitted, failure }: RunContext): string {
  const parts: string[] = [];
  if (earlier.length > 0) {
    const older = omitted > 0 ? `, after ${count(omitted, "older one")}` : "";
    parts.push(
      "# Earlier migrations",
      `These came before, oldest first${older}. They are background, not work to do. Their full text is in ` +
        ".decree/migrations/. Some may have been skipped: where this account and the code disagree, trust the code.",
      earlier.map(formatMigration).join("\n"),
    );
  }
  const fields = Object.entries(message.fields).map(([key, value]) => `- ${key}: ${value}`);
  parts.push(`# The message${message.migration ? ` (migration ${message.migration})` : ""}`);
  if (fields.length > 0) parts.push(`Its fields:\n${fields.join("\n")}`);
  parts.push(`<message>\n${message.body.trim()}\n</message>`);
  if (failure) {
    parts.push(
      "# The last attempt failed",
      ...(failure.reason ? [`Reason: ${failure.reason}`] : []),
      "Its changes may still be in place, or may have been rolled back: look before you start. Find out why it " +
        `failed, and do not repeat an approach that did not work. The end of its log (${failure.log}):`,
      `<log>\n${failure.tail.trim()}\n</log>`,
    );
  }
  return parts.join("\n\n");
}

function formatMigration({ name, title, summary, asked, files, skipped }: EarlierMigration): string {
  const details = [summary && `Summary: ${summary}`, asked && `It asked: ${asked}`, files && `Files changed: ${files}`];
  if (skipped) details.unshift("It failed and was skipped, so do not count on its work.");
  const lines = details.flatMap((text) => text?.split(/\r?\n/) ?? []).filter((line) => line.trim() !== "");
  return [`- ${name}${title && `: ${title}`}`, ...lines].join("\n  ");
}

function describeMigration(
  project: Project,
  name: string,
  run: FinishedRun | undefined,
  detail: Detail | undefined,
): EarlierMigration {
  // Comments, such as the hints that `decree new` writes, would crowd out what was asked.
  const body = cut(migrationBody(project, name), 16 * KIB).replace(/<!--.*?(-->|$)/gs, "");
  const title = cut(titleOf(body), 120);
  if (!detail) return { name, title };
  const shorten = (text: string): string | undefined =>
    text.length > detail.characters ? `${cut(text, detail.characters)}…` : text || undefined;
  // A migration that was skipped after it died has a run, but that run's work was not accepted.
  const done = run?.record.outcome === "done" ? run : undefined;
  const summary = done && shorten(closingSummary(done));
  const asked = summary ? undefined : shorten(body.replace(/\S.*/, "").trim());
  const files = done && shorten(someOf(changedFiles(done), detail.files));
  return { name, title, summary, asked, files, skipped: run && !done };
}

/** The fields that say something about the work, and not about how decree runs it. */
function ownFields({ fields }: Message): Record<string, string> {
  const steering = ["check", "draft", "tool", "model"];
  const own = [...fields].filter(([key]) => !steering.includes(key) && !isBookkeeping(key));
  return Object.fromEntries(own.flatMap(([key, { value }]) => (value === undefined ? [] : [[key, value]])));
}

/** How this run ended before it was queued again, if it was. */
function runBeforeReplay(dir: string): FinishedRun | undefined {
  const record = readJson<RunRecord>(oldRecordFile(dir, countOldRecords(listNames(dir))));
  return record && { dir, record };
}

function failureOf(run: FinishedRun | undefined): Omit<Failure, "tail"> | undefined {
  if (run?.record.outcome !== "dead" || !run.record.attempts) return undefined;
  const last = run.record.attempt_log.at(-1);
  return {
    reason: last?.reason ?? run.record.reason,
    log: `${run.dir}/${last?.log ?? attemptLogName(run.record.attempts)}`,
  };
}

function logTail(path: string): string {
  return readTail(path, TAIL_BYTES).replace(/\r\n?/g, "\n");
}
