import { existsSync } from "node:fs";
import { KIB, readHead, writeAtomic } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { cut, shellWord } from "../os/text.ts";
import { UserError } from "../os/user-error.ts";
import { type Project, withQueueLock } from "../project/layout.ts";
import { formatMessage } from "../project/messages/message.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { closingSummary } from "../runs/chain.ts";
import { type Feedback, readFeedback, saveFeedback, withNotes } from "../runs/feedback.ts";
import { DIFF, runFolder } from "../runs/folders.ts";
import type { UnfinishedRun } from "../runs/journal.ts";
import { runsOfMigration } from "../runs/lookup.ts";
import type { QueuedFile } from "../runs/queue.ts";
import { readRunRecord } from "../runs/record.ts";
import { findRepository, toText } from "../workspace/repository.ts";
import { findLandings } from "../workspace/revert.ts";

const DIFF_SIZE = 40 * KIB;

/** Gives a person's note to the migrations and the queued files that `retry` is about to run again. */
export async function leaveNote(
  project: Project,
  note: string,
  { pending, files, woken }: { pending: string[]; files: QueuedFile[]; woken: UnfinishedRun[] },
): Promise<void> {
  const passed = woken.find(({ worktree }) => worktree?.checked);
  const next = "Let `decree process` land it, and give the note then.";
  if (passed) throw new UserError({ cause: `${passed.id} has passed, and only waits to land`, next });
  for (const { origin, broken } of files) {
    if (broken) throw new UserError(broken);
    if (origin.kind !== "task") continue;
    const next = `Add it there, with \`backlog task edit ${shellWord(origin.task)} --comment TEXT\`.`;
    throw new UserError({ cause: `an agent reads its task, so a note for ${origin.task} belongs on the board`, next });
  }
  const ofFiles = files.flatMap(({ origin }) => (origin.kind === "migration" ? origin.name : []));
  for (const name of new Set([...pending, ...ofFiles])) {
    const unspent = readFeedback(project, name);
    const notes = [...new Set([...(unspent?.notes ?? []), note])];
    saveFeedback(project, name, { ...(unspent ?? (await earlierWork(project, name))), notes });
  }
  withQueueLock(project, () => {
    for (const { path, message, origin } of files)
      if (origin.kind !== "migration" && existsSync(path)) writeAtomic(path, formatMessage(withNotes(message, [note])));
  });
}

/** From its receipt and its commits, which a clone has too, or else from its last chain's folders. */
async function earlierWork(project: Project, name: string): Promise<Omit<Feedback, "notes">> {
  const receipt = readReceipt(project, name);
  const all = runsOfMigration(project, name);
  const ids = all.filter((id) => chainOf(id) === chainOf(all.at(-1) ?? ""));
  const record = ids[0] ? readRunRecord(runFolder(project, ids[0])) : undefined;
  const landed = await landedDiff(project, name, receipt?.run).catch(() => "");
  const kept = ids.map((id) => `${runFolder(project, id)}/${DIFF}`).filter((path) => existsSync(path));
  const diff = landed || kept.map((path) => readHead(path, 2 * DIFF_SIZE)).join("");
  return {
    summary: receipt?.summary || (record?.ai && closingSummary(project, record)),
    diff: diff.length > DIFF_SIZE ? `${cut(diff, DIFF_SIZE)}\n[The rest is left out.]` : diff,
  };
}

export async function landedDiff(project: Project, name: string, run?: string): Promise<string> {
  const repo = findRepository(project.root);
  const { commits } = await findLandings(repo, name, run);
  const show = ["diff-tree", "--stdin", "--no-commit-id", "-p", "-M", "--", ":(exclude,glob)**/.decree/**"];
  const oldestFirst = commits.toReversed().map(({ commit }) => `${commit}\n`);
  return toText(await runGit(repo.top, show, oldestFirst.join("")));
}
