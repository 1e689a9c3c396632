// What `retry` leaves for later: the person's note, what the earlier run did, and that run's receipt.
import { existsSync } from "node:fs";
import { readJson, removeFile, writeAtomic } from "../os/files.ts";
import { askGit } from "../os/git.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import { type Receipt, readReceipt, receiptName } from "../project/migrations/receipts.ts";
import { plainReceipt } from "./chain.ts";

export interface Feedback {
  /** Oldest first. */
  notes: string[];
  summary?: string;
  diff?: string;
  /** The run in the migration's receipt by then. Once another is there, the notes are spent. */
  after?: string;
}

const feedbackFile = (project: Project, name: string): string => `${project.state}/feedback/${receiptName(name)}`;

/** An id alone will not do, since a clone that starts in the same minute of its day gives out the same one. */
function lastPassed(project: Project, name: string): string | undefined {
  const { run, date, changes_sum } = readReceipt(project, name) ?? readRetried(project, name).receipt ?? {};
  return run && `${run} ${date} ${changes_sum}`;
}

export function readFeedback(project: Project, name: string): Feedback | undefined {
  const feedback = existsSync(feedbackFile(project, name))
    ? readJson<Feedback>(feedbackFile(project, name))
    : undefined;
  return feedback && (lastPassed(project, name) ?? feedback.after) === feedback.after ? feedback : undefined;
}

export function saveFeedback(project: Project, name: string, feedback: Feedback): void {
  const text = JSON.stringify({ ...feedback, after: lastPassed(project, name) });
  writeAtomic(feedbackFile(project, name), text, { sync: true });
}

const retriedFile = (project: Project, name: string): string => `${project.state}/retried/${receiptName(name)}`;

const readRetried = (project: Project, name: string): { receipt?: Receipt; head?: string } =>
  readJson(retriedFile(project, name)) ?? {};

/** Whether the migration's receipt is the one that `retry` took out, which `git stash` has brought back. */
export function wasRetried(project: Project, name: string): boolean {
  const { receipt } = readRetried(project, name);
  return receipt !== undefined && Bun.deepEquals(receipt, readReceipt(project, name));
}

/** Keeps the receipt that `retry` takes out, since the work of which it tells stays in place. */
export function keepReceipt(project: Project, name: string): void {
  const kept = { receipt: readReceipt(project, name), head: askGit(project.root, "rev-parse", "--verify", "HEAD") };
  writeAtomic(retriedFile(project, name), JSON.stringify(kept));
}

export const forgetRetry = (project: Project, name: string): void => removeFile(retriedFile(project, name));

/** The receipt of a migration that is passed over. If only a retry of it is, it stands as it did before. */
export function receiptOfSkip(project: Project, name: string, hash?: string): Receipt {
  const { receipt, head } = readRetried(project, name);
  // After a reset, or on another branch, the work of which that receipt tells may be gone.
  const stillHolds = !head || askGit(project.root, "merge-base", "--is-ancestor", head, "HEAD") !== undefined;
  return receipt && stillHolds ? { ...receipt, hash } : plainReceipt(project, name, "skipped", hash);
}

/** A note is part of the message, so that every routine sees it and the reviewer holds the work against it. */
export function withNotes(message: Message, notes: string[] = []): Message {
  const heading = "## Feedback on the earlier run\n\nWhere this differs from the text above, it wins.";
  const sections = notes.map((note) => `\n${heading}\n\n${note}\n`).filter((text) => !message.body.includes(text));
  return sections.length > 0 ? { ...message, body: `${message.body.trimEnd()}\n${sections.join("")}` } : message;
}
