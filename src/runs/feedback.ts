// What `retry` leaves for later: the person's note, what the earlier run did, and that run's receipt.
import { existsSync } from "node:fs";
import { readJson, removeFile, writeAtomic } from "../os/files.ts";
import { askGit, currentBranch } from "../os/git.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { type Receipt, readReceipt, receiptName } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { plainReceipt } from "./chain.ts";

export interface Feedback {
  /** Oldest first. */
  notes: string[];
  summary?: string;
  diff?: string;
}

/** The receipt that `retry` has taken out, and what was checked out then. */
interface Retried {
  receipt?: Receipt;
  branch?: string;
  head?: string;
}

const feedbackFile = (project: Project, name: string): string => `${project.state}/feedback/${receiptName(name)}`;
const retriedFile = (project: Project, name: string): string => `${project.state}/retried/${receiptName(name)}`;
const readRetried = (project: Project, name: string): Retried => readJson(retriedFile(project, name)) ?? {};

export function readFeedback(project: Project, name: string): Feedback | undefined {
  return existsSync(feedbackFile(project, name)) ? readJson(feedbackFile(project, name)) : undefined;
}

export function saveFeedback(project: Project, name: string, feedback: Feedback): void {
  writeAtomic(feedbackFile(project, name), JSON.stringify(feedback), { sync: true });
}

/** The notes are spent once a run has passed with them. */
export function forgetFeedback(project: Project, name: string): void {
  if (existsSync(feedbackFile(project, name))) removeFile(feedbackFile(project, name));
}

/** Keeps the receipt that `retry` takes out, since the work of which it tells stays in place. */
export function keepReceipt(project: Project, name: string): void {
  const [branch, head] = [currentBranch(project.root), askGit(project.root, "rev-parse", "--verify", "HEAD")];
  const kept: Retried = { receipt: readReceipt(project, name), branch, head };
  writeAtomic(retriedFile(project, name), JSON.stringify(kept));
}

export const forgetRetry = (project: Project, name: string): void => removeFile(retriedFile(project, name));

/** Whether the migration's receipt is the one that `retry` took out, which `git stash` has brought back. */
export function wasRetried(project: Project, name: string): boolean {
  const { receipt } = readRetried(project, name);
  return receipt !== undefined && Bun.deepEquals(receipt, readReceipt(project, name));
}

/** Whether a pull or a merge has brought the migration in as another chain's work. */
export function isDoneByOtherChain(project: Project, name: string, chain?: string): boolean {
  const run = readLedger(project).has(name) ? readReceipt(project, name)?.run : undefined;
  return typeof run === "string" && chainOf(run) !== chain && !wasRetried(project, name);
}

/** The receipt of a migration that is passed over. If only a retry of it is, it stands as it did before. */
export function receiptOfSkip(project: Project, name: string, hash?: string): Receipt {
  const { receipt, branch, head = "HEAD" } = readRetried(project, name);
  const git = (...args: string[]): string | undefined => askGit(project.root, ...args);
  // A reset may have taken its commit, while a rebase only gives that another id.
  const isWorkGone = ({ changes_sum, run }: Receipt): boolean =>
    changes_sum !== undefined &&
    git("merge-base", "--is-ancestor", head, "HEAD") === undefined &&
    !git("rev-list", "-1", "--fixed-strings", `--grep=Decree-Run: ${chainOf(String(run))}-`, "HEAD");
  const stands = receipt && branch === currentBranch(project.root) && !isWorkGone(receipt);
  return stands ? { ...receipt, hash } : plainReceipt(project, name, "skipped", hash);
}

/** A note is part of the message, so that every routine sees it and the reviewer holds the work against it. */
export function withNotes(message: Message, notes: string[] = []): Message {
  const heading = "## Feedback on the earlier run\n\nWhere this differs from the text above, it wins.";
  const sections = notes.map((note) => `\n${heading}\n\n${note}\n`).filter((text) => !message.body.includes(text));
  return sections.length > 0 ? { ...message, body: `${message.body.trimEnd()}\n${sections.join("")}` } : message;
}
