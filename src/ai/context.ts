import { existsSync } from "node:fs";
import { KIB, listNames, readJson, readText } from "../os/files.ts";
import { maskedTail, maskSecrets } from "../os/secrets.ts";
import { count, cut, printable, someOf } from "../os/text.ts";
import { GATE_KEYS } from "../project/config/gate-settings.ts";
import type { Project } from "../project/layout.ts";
import { fieldText, isBookkeeping, type Message, readMessage, titleOf } from "../project/messages/message.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { migrationBody } from "../project/migrations/migrations.ts";
import { type Receipt, readReceipt } from "../project/migrations/receipts.ts";
import { changedFiles, closingSummary, recordsOfChain } from "../runs/chain.ts";
import { type Feedback, readFeedback } from "../runs/feedback.ts";
import { attemptLogName, listRunIds, messageFile, runFolder } from "../runs/folders.ts";
import { runsOfMigration } from "../runs/lookup.ts";
import { countOldRecords, oldRecordFile, type RunRecord, readRunRecord } from "../runs/record.ts";

/** What an AI needs to know for one attempt. It holds nothing that changes while the attempt lasts. */
interface RunContext {
  message: { id?: string; migration?: string; fields: Record<string, string>; body: string };
  /** The latest processed migrations, oldest first, and how many came before them. */
  earlier: EarlierMigration[];
  omitted: number;
  failure: Failure | null;
  /** After `retry -m`: what the run that the feedback is about did. */
  earlier_run?: Feedback;
  /** In a chain with a markdown routine: what its earlier steps answered. */
  answers?: { routine: string; text: string }[];
}

interface EarlierMigration {
  name: string;
  title: string;
  /** The AI's closing summary; or where none is on record, the start of the migration. */
  summary?: string;
  asked?: string;
  files?: string;
  /** True if it was recorded without a run that passed. */
  skipped?: boolean;
  undone?: boolean;
}

interface Failure {
  reason?: string;
  log: string;
  tail: string;
}

type Result = Omit<Receipt, "date">;
type Detail = { latest: number; characters: number; files: number };

/** How much is told of a migration, by how recent it is. The rest get a title. */
const DETAIL: Detail[] = [
  { latest: 3, characters: 2000, files: 30 },
  { latest: 15, characters: 600, files: 8 },
];
const MOST_LISTED = 50;
const ANSWERS_CHARACTERS = 300_000;
const TAIL_BYTES = 8 * KIB;

/** `lastAttempt` is the failed attempt before this one, if this run has had one. */
export function gatherContext(project: Project, runDir: string, lastAttempt?: Omit<Failure, "tail">): RunContext {
  const message = readMessage(project, messageFile(runDir));
  const migration = fieldText(message, "migration");
  const processed = [...readLedger(project).names].filter((name) => name !== migration);
  const listed = processed.slice(-MOST_LISTED);
  const detailOf = (index: number): Detail | undefined => DETAIL.find(({ latest }) => listed.length - index <= latest);
  const ids = listRunIds(project).filter((id) => id !== fieldText(message, "id"));
  const lastRunOf = (name?: string): RunRecord | undefined => {
    const own = name ? runsOfMigration(project, name, ids).filter((id) => id.endsWith("-0")) : [];
    const records = own.flatMap((id) => {
      const record = readRunRecord(runFolder(project, id));
      return record ? { ...record, message_id: id } : [];
    });
    return records.at(-1);
  };
  const failed = lastAttempt ?? failureOf(project, recordBeforeReplay(runDir) ?? lastRunOf(migration));
  return {
    message: { id: fieldText(message, "id"), migration, fields: ownFields(message), body: message.body },
    earlier: listed.map((name, index) => {
      const detail = detailOf(index);
      const receipt = readReceipt(project, name) ?? (detail && receiptOfRun(project, lastRunOf(name)));
      return describeMigration(project, name, receipt, detail);
    }),
    omitted: processed.length - listed.length,
    failure: failed ? { ...failed, tail: logTail(failed.log) } : null,
    earlier_run: migration ? readFeedback(project, migration) : undefined,
    answers: existsSync(`${runFolder(project, `${fieldText(message, "chain")}-0`)}/answers`)
      ? earlierAnswers(project, message)
      : undefined,
  };
}

/** The first answer and the latest ones have the room. Any other is named by its folder. */
export function earlierAnswers(project: Project, message: Message): NonNullable<RunContext["answers"]> {
  const seq = Number(fieldText(message, "seq") ?? 0);
  const records = seq > 0 ? recordsOfChain(project, fieldText(message, "chain") ?? "", seq) : [];
  const answers = records
    .filter(({ outcome }) => outcome === "done")
    .flatMap((record) => {
      const dir = runFolder(project, record.message_id);
      const text = (readText(`${dir}/answer.md`) ?? closingSummary(project, record)).trim();
      return text ? { routine: record.routine ?? "", text, dir } : [];
    });
  let room = ANSWERS_CHARACTERS;
  for (const answer of [...answers.slice(0, 1), ...answers.slice(1).reverse()]) {
    const kept = cut(answer.text, Math.min(room, ANSWERS_CHARACTERS / 2));
    room -= Math.min(room, kept.length);
    if (kept !== answer.text) answer.text = `${kept}\n[the rest is in ${answer.dir}]`;
  }
  return answers.map(({ routine, text }) => ({ routine, text }));
}

export function formatContext({ message, earlier, omitted, failure, earlier_run, answers = [] }: RunContext): string {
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
  if (answers.length > 0) parts.push("# The answers of the earlier steps");
  parts.push(...answers.map(({ routine, text }) => `<answer step="${routine}">\n${text}\n</answer>`));
  if (earlier_run) parts.push(...formatEarlierRun(earlier_run));
  if (failure) {
    parts.push(
      "# The last attempt failed",
      ...(failure.reason ? [`Reason: ${failure.reason}`] : []),
      "Its changes may still be in place, or may have been rolled back: look before you start. Find out why it " +
        `failed, and do not repeat an approach that did not work. The end of its log (${failure.log}):`,
      `<log>\n${failure.tail.trim()}\n</log>`,
    );
  }
  return maskSecrets(parts.join("\n\n"));
}

function formatEarlierRun({ summary, diff }: Feedback): string[] {
  if (!summary && !diff) return [];
  return [
    "# The earlier run",
    "This migration has run before, and the feedback in the message is about that work. Look whether it is in the " +
      "project: if it is, change it as the feedback asks. If it never landed or has been reverted, do it anew.",
    ...(summary ? [`<summary>\n${summary}\n</summary>`] : []),
    ...(diff ? [`<diff>\n${printable(diff).trimEnd()}\n</diff>`] : []),
  ];
}

function formatMigration({ name, title, summary, asked, files, skipped, undone }: EarlierMigration): string {
  const details = [summary && `Summary: ${summary}`, asked && `It asked: ${asked}`, files && `Files changed: ${files}`];
  if (undone) details.unshift("It was undone: its work has been reverted. Do not count on it, or bring it back.");
  if (skipped) details.unshift("It was skipped, so do not count on its work.");
  const lines = details.flatMap((text) => text?.split(/\r?\n/) ?? []).filter((line) => line.trim() !== "");
  return [`- ${name}${title && `: ${title}`}`, ...lines].join("\n  ");
}

function describeMigration(project: Project, name: string, receipt?: Result, detail?: Detail): EarlierMigration {
  // Comments, such as the hints that `decree new` writes, would crowd out what was asked.
  const body = (): string => cut(migrationBody(project, name), 16 * KIB).replace(/<!--.*?(-->|$)/gs, "");
  const title = cut(receipt?.title && !receipt.title.includes("<!--") ? receipt.title : titleOf(body()), 120);
  const undone = receipt?.outcome === "undone" || undefined;
  const skipped = receipt && receipt.outcome !== "done" && !undone;
  if (!detail) return { name, title, skipped, undone };
  const shorten = (text: string): string | undefined =>
    text.length > detail.characters ? `${cut(text, detail.characters)}…` : text || undefined;
  const summary = shorten(receipt?.summary ?? "");
  const asked = summary ? undefined : shorten(body().replace(/\S.*/, "").trim());
  const files = shorten(someOf(receipt?.files ?? [], detail.files));
  return { name, title, summary, asked, files, skipped, undone };
}

/** 1.0 wrote no receipts. A migration that it recorded after a failed run was skipped. */
function receiptOfRun(project: Project, record: RunRecord | undefined): Result | undefined {
  if (record?.outcome !== "done") return record && { outcome: "skipped" };
  return { outcome: "done", summary: closingSummary(project, record), files: changedFiles(project, record) };
}

/** The fields that say something about the work, and not about how decree runs it. */
export function ownFields({ fields }: Message): Record<string, string> {
  const steering = [
    ...GATE_KEYS,
    "draft",
    "needs",
    "tool",
    "model",
    "max_retries",
    "max_attempts",
    "timeout_s",
    "workspace",
    "sandbox",
  ];
  const own = [...fields].filter(([key]) => !steering.includes(key) && !isBookkeeping(key));
  return Object.fromEntries(own.flatMap(([key, { value }]) => (value === undefined ? [] : [[key, value]])));
}

/** How this run ended before it was queued again, if it was. */
function recordBeforeReplay(dir: string): RunRecord | undefined {
  return readJson<RunRecord>(oldRecordFile(dir, countOldRecords(listNames(dir))));
}

function failureOf(project: Project, record: RunRecord | undefined): Omit<Failure, "tail"> | undefined {
  if (record?.outcome !== "dead" || !record.attempts) return undefined;
  const last = record.attempt_log.at(-1);
  const log = `${runFolder(project, record.message_id)}/${last?.log ?? attemptLogName(record.attempts)}`;
  return { reason: last?.reason ?? record.reason, log };
}

function logTail(path: string): string {
  return printable(maskedTail(path, TAIL_BYTES).replace(/\r\n?/g, "\n"));
}
