import { existsSync } from "node:fs";
import { listNames, MIB, readHead, readJson, readText, removeFile, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { count, cut } from "../os/text.ts";
import { isoTime } from "../os/time.ts";
import { listMarkdown, type Project } from "../project/layout.ts";
import { composeMessage, formatMessage, titleOf, withFields } from "../project/messages/message.ts";
import type { LedgerEntry } from "../project/migrations/ledger.ts";
import { migrationBody } from "../project/migrations/migrations.ts";
import type { Receipt } from "../project/migrations/receipts.ts";
import { BRANCH, chainOfFile, followUpName, LAND } from "../project/queue/inbox.ts";
import { answerFile, readAiCalls, sumUsage } from "./calls.ts";
import { DIFF, isRun, recordIfReadable, runFolder } from "./folders.ts";
import { type MigrationRef, migrationOf, type Origin, originFields } from "./origin.ts";
import { listRefused, type QueuedFile } from "./queue.ts";
import type { RunRecord, UnlandedWork } from "./record.ts";
import { recordDeath } from "./rust-decree.ts";

const SUMMARY_CHARACTERS = 4000;

/**
 * Whether a step of the chain waits or has died, or for a migration was refused. Until none has, the chain has not
 * ended.
 */
export function hasOpenSteps(project: Project, chain: string, origin: Origin, exceptPath?: string): boolean {
  const hasStep = (folder: string): boolean =>
    listMarkdown(folder).some((name) => chainOfFile(name) === chain && `${folder}/${name}` !== exceptPath);
  const refused = migrationOf(origin) ? listRefused(project) : [];
  return (
    hasStep(project.inbox) ||
    hasStep(project.dead) ||
    refused.some((file) => file.chain === chain && file.path !== exceptPath)
  );
}

const unlandedFile = (project: Project, chain: string): string => `${project.state}/unlanded/${chain}.json`;

/** The work that a chain's steps have passed in a worktree, and that has not landed. */
export function unlandedWork(project: Project, chain: string): UnlandedWork | undefined {
  return existsSync(unlandedFile(project, chain)) ? readJson(unlandedFile(project, chain)) : undefined;
}

/** Hands the work of a step that has passed in a worktree on to its chain's next step, unless it has landed. */
export function noteUnlanded(project: Project, chain: string, { unlanded }: RunRecord): void {
  if (unlanded) writeAtomic(unlandedFile(project, chain), JSON.stringify(unlanded), { sync: true });
  else forgetUnlanded(project, chain);
}

export const forgetUnlanded = (project: Project, chain: string): void => removeFile(unlandedFile(project, chain));

export function listUnlanded(project: Project): UnlandedWork[] {
  return listNames(`${project.state}/unlanded`).flatMap((name) => unlandedWork(project, name.slice(0, -5)) ?? []);
}

/** Queues the step that lands a chain's work, for a chain that has no other step left. */
export function queueLanding(project: Project, chain: string, seq: number, origin: Origin, branch?: string): string {
  const step: Origin = { kind: "follow-up", parent: `${chain}-${seq}`, depth: 0, migration: migrationOf(origin) };
  const message = composeMessage(
    "",
    { chain, routine: "land", [LAND]: "true", [BRANCH]: branch },
    "Land the chain's work.\n",
  );
  const name = followUpName(chain, seq, 9998);
  writeAtomic(`${project.inbox}/${name}`, formatMessage(withFields(message, originFields(step, message))), {
    sync: true,
  });
  return name;
}

/** The records of a chain's runs, in order. Those up to `lastSeq` are looked for even past one that is missing. */
export function recordsOfChain(project: Project, chain: string, lastSeq: number): RunRecord[] {
  const records: RunRecord[] = [];
  for (let seq = 0; seq <= lastSeq || isRun(project, `${chain}-${seq}`); seq++) {
    const record = recordIfReadable(project, `${chain}-${seq}`);
    if (record) records.push(record);
  }
  return records;
}

/** The ledger's entry for a migration whose chain has ended with these runs. */
export function entryOfChain(
  project: Project,
  { name, sum }: MigrationRef,
  records: RunRecord[],
  body?: string,
): LedgerEntry {
  const done = records.filter(({ outcome }) => outcome === "done");
  const skipped = records.filter((record) => !done.includes(record));
  const written = done.flatMap(({ follow_ups = [], refused = [] }) => [...follow_ups, ...refused]).length;
  const unrun = written + 1 - records.filter(({ routine }) => routine !== "land").length;
  const omissions = [
    ...skipped.map(({ message_id: id }) => `The step ${id} failed and was skipped.`),
    ...(unrun > 0 ? [`The chain ended with ${count(unrun, "follow-up")} dropped and never run.`] : []),
  ];
  const summaries = done.map((record) => (record.ai ? closingSummary(project, record) : ""));
  const receipt: Receipt = {
    ...plainReceipt(project, name, "done", sum, body),
    run: records[0]?.message_id,
    summary: cut(summaries.filter(Boolean).join("\n\n"), SUMMARY_CHARACTERS),
    files: [...new Set(done.flatMap((record) => changedFiles(project, record)))],
    flags: [
      ...records.flatMap((record) => record.flags ?? []),
      ...omissions.map((text) => ({ kind: "step_skipped", text })),
    ],
    cost_usd: sumUsage(records.flatMap((record) => record.ai ?? [])).cost_usd,
    review_cost_usd: sumUsage(records.map(({ ai }) => ({ cost_usd: ai?.review_cost_usd }))).cost_usd,
  };
  return {
    name,
    receipt,
    changes: done.flatMap(({ changes }) => (changes ? { from: changes.from, to: changes.to } : [])),
  };
}

/** A receipt that tells of no run. */
export function plainReceipt(
  project: Project,
  name: string,
  outcome: Receipt["outcome"],
  hash?: string,
  body?: string,
): Receipt {
  return {
    hash,
    outcome,
    title: cut(maskSecrets(titleOf(body ?? migrationBody(project, name))), 200),
    date: isoTime(Date.now()),
  };
}

const SUBJECT = /^[ \t#]*([*_`]*)COMMIT(?: SUBJECT| MESSAGE)?(?:\1:|:\1|:(?=.*\1[ \t]*$)(.*)\1)[ \t]*(.*)$/im;

/** Where a run's answer is a whole document, this file of its folder tells of the run in its place. */
export const SUMMARY_FILE = ".summary";

function lastAnswer(project: Project, { message_id }: RunRecord): string {
  const dir = runFolder(project, message_id);
  if (existsSync(`${dir}/${SUMMARY_FILE}`)) return readText(`${dir}/${SUMMARY_FILE}`) ?? "";
  const last = readAiCalls(dir).findLast((call) => !call.review)?.number;
  return (last !== undefined && readText(answerFile(dir, last))) || "";
}

/** The subject that the AI proposed for the run's commit. */
export function proposedSubject(project: Project, record: RunRecord): string | undefined {
  const [, , wrapped, rest = ""] = SUBJECT.exec(lastAnswer(project, record)) ?? [];
  // Marks around the whole are markdown. Any others are the subject's own, as in "Rename `total`".
  return (wrapped ?? rest).trim().replace(/^`([^`]+)`$|^\*\*([^*]+)\*\*$/, "$1$2") || undefined;
}

/** The AI's last answer in a run, without its verdict and its commit subject. */
export function closingSummary(project: Project, record: RunRecord): string {
  const summary = lastAnswer(project, record)
    .replace(/^[ \t*_`#>-]*VERDICT\b.*$/gim, "")
    .replace(SUBJECT, "")
    .trim();
  // Where the routine called no AI, the last answer is the router's.
  return summary === record.routine ? "" : summary;
}

/** From the snapshots, or from the diff that 1.0's git hooks wrote, or else from what the AI reported. */
export function changedFiles(project: Project, { message_id, changes }: RunRecord): string[] {
  if (changes) return changes.files;
  const dir = runFolder(project, message_id);
  const diff = existsSync(`${dir}/${DIFF}`) ? readHead(`${dir}/${DIFF}`, MIB).toString() : undefined;
  if (diff !== undefined)
    return [...diff.matchAll(/^diff --git .{1,4096}? "?b\/(.*?)"?$/gm)].map(([, path = ""]) => path);
  return [...new Set(readAiCalls(dir).flatMap((call) => call.files_changed ?? []))];
}

export function dropDeadLetter(project: Project, letter: QueuedFile): void {
  if (letter.id !== undefined) recordDeath(project, letter.id, letter);
  removeFile(letter.path);
}
