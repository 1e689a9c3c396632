// Gets a run its worktree, unless the checkout has work that it would lack.

import { existsSync } from "node:fs";
import { statIfReadable } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { isInDecreeFolder, type Project, withQueueLock } from "../project/layout.ts";
import { isAgentFile } from "../project/messages/agents.ts";
import { committedNames, readLedger } from "../project/migrations/ledger.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { changedFiles, recordsOfChain, unlandedWork } from "../runs/chain.ts";
import type { BoardPlace } from "../runs/entries.ts";
import { DIFF, messageFile, runFolder } from "../runs/folders.ts";
import { runsOfMigration } from "../runs/lookup.ts";
import { migrationOf } from "../runs/origin.ts";
import { recordFile } from "../runs/record.ts";
import { isOnBoard, startFrom } from "../workspace/board-copy.ts";
import { openCheckout } from "../workspace/checkout.ts";
import { hasChangedSince } from "../workspace/edits.ts";
import { whyNoRunCanStart } from "../workspace/landing.ts";
import { findRepository, fromRoot, listUncommitted, type Repository, tipOf } from "../workspace/repository.ts";
import { openWorktree } from "../workspace/worktree.ts";
import { chooseWorktree } from "../workspace/worktree-folders.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { setupStop, withGit } from "./events.ts";
import type { Run, Work } from "./job.ts";
import { pauseWhile } from "./pause.ts";
import { requireSandbox } from "./sandbox.ts";

/** Gives the run a worktree if its plan asks for one. While it works there, other runners may have the checkout. */
export async function enterWorktree(run: Run, work?: Work): Promise<void> {
  const { runner, journal } = run;
  const { base, saved, opened, checked, earlier } = journal.state.worktree ?? {};
  // A run that stopped before any work starts anew, since the fix may have been a commit or another setting.
  const startsAnew = base && !checked && !earlier && (!opened || saved === base);
  if (startsAnew && journal.state.judging && run.worktree) {
    // Its routine does not run again, so the ignored files that it has built must stay.
    await withGit("make a worktree", () => run.workspace.reset(""));
    run.worktree.update({ opened: true, saved: run.worktree.state.start });
  } else if (startsAnew) {
    journal.append({ type: "worktree" });
    [run.workspace, run.worktree] = [openCheckout(runner.project, journal), undefined];
  }
  if (!run.worktree && journal.state.plan?.workspace === "worktree" && !(await staysInCheckout(run)))
    await withGit("make a worktree", () => claim(run));
  if (run.worktree) {
    unlockCheckout(runner);
    await withGit("make a worktree", run.worktree.open);
  }
  requireSandbox(run, work);
}

/** A run that began in the checkout ends there if it may have left work, which a worktree would lack. */
async function staysInCheckout({ id, runner, journal }: Run): Promise<boolean> {
  const { firstBase, attempts, resumes, calls, startedAt } = journal.state;
  const hasBegun = !firstBase && (resumes || attempts.length > 0 || calls.some((call) => !call.read_only));
  if (!hasBegun || !(await hasChangedSince(runner.project.root, startedAt))) return false;
  runner.emit({ type: "note", text: `${id} began in the checkout, so it ends there and commits nothing.` });
  return true;
}

async function claim(run: Run): Promise<void> {
  const { runner, journal } = run;
  const { project } = runner;
  const earlier = run.seq > 0 ? unlandedWork(project, run.chain) : undefined;
  const fallBack = (why: string, next: string): void =>
    runner.warnOnce({ cause: `${why}, so runs work in the checkout and commit nothing`, next });
  if (!currentBranch(project.root))
    return fallBack("this is not a git repository", "Run `git init`, or set `workspace: checkout`.");
  const repo = findRepository(project.root);
  if (!earlier) {
    await pauseWhile(run, () => {
      const problem = whyNoRunCanStart(repo, runner.looping);
      const branch = problem ? undefined : currentBranch(project.root);
      if (branch !== journal.state.branch) journal.append({ type: "bound", branch });
      return problem;
    });
  }
  const base = earlier?.base ?? (await tipOf(repo).catch(() => undefined));
  if (!base)
    return fallBack("the repository has no commit yet", "Make the first commit, and later runs will each land as one.");
  const board = await run.job.work?.takeBoard?.(run, repo);
  await checkUncommitted(run, repo, board);
  const from = board ? await startFrom(repo, await tipOf(repo), board) : { base, start: earlier?.head ?? base };
  withQueueLock(project, () => {
    const top = chooseWorktree(project, repo, earlier?.top);
    journal.append({ type: "worktree", worktree: { top, ...from, earlier } });
  });
  run.workspace = run.worktree = openWorktree(project, journal);
}

/**
 * Tells of the checkout's uncommitted files, which a worktree lacks, and stops if they are an earlier migration's work.
 * It looks again only once the ledger has grown by other means than a landing.
 */
async function checkUncommitted({ runner, job, chain, seq }: Run, repo: Repository, board?: BoardPlace): Promise<void> {
  const { project, worktrees } = runner;
  const ledger = readLedger(project);
  const migration = migrationOf(job.origin)?.name;
  // A step's own migration is not in the ledger yet, and its earlier steps may have worked in the checkout.
  const begun = migration && seq > 0 && !unlandedWork(project, chain) ? [migration] : [];
  if (worktrees.ledgerSize === ledger.names.size && begun.length === 0) return;
  // One worker of a team looks for all.
  if (job.origin.kind === "task") worktrees.ledgerSize = ledger.names.size;
  const uncommitted = [...(await listUncommitted(repo, [])).keys()].flatMap((path) =>
    isOnBoard(board, path) ? [] : fromRoot(repo, path),
  );
  const { own = [], files = [] } = Object.groupBy(uncommitted, (path) => (isInDecreeFolder(path) ? "own" : "files"));
  const commitsLedger = migration !== undefined || job.work?.undoes !== undefined;
  for (const name of commitsLedger && files.length > 0 ? [...uncommittedMigrations(project, own), ...begun] : []) {
    const left = files.filter(changedBy(project, name));
    const cause = `the work of ${name} lies uncommitted in the checkout, so a worktree would lack it: ${someOf(left)}`;
    if (left.length > 0) throw setupStop({ cause, next: "Commit that work, then run decree again." });
  }
  const unseen = files.filter((path) => !isAgentFile(path));
  if (unseen.length > 0)
    runner.emit({ type: "note", text: `Runs in a worktree do not see these uncommitted files: ${someOf(unseen)}` });
  worktrees.ledgerSize = ledger.names.size;
}

/** The processed migrations whose line or receipt is not committed. `paths` are decree's own uncommitted files. */
function uncommittedMigrations(project: Project, paths: string[]): string[] {
  const ledger = readLedger(project);
  const byReceipt = paths.flatMap((path) => /^\.decree\/receipts\/(.+)\.json$/s.exec(path)?.[1] ?? []);
  const committed = paths.includes(".decree/processed.md") ? committedNames(project) : ledger.names;
  return [...new Set([...byReceipt.filter(ledger.has), ...ledger.names.difference(committed)])];
}

/**
 * A run with no snapshots has no list of its files, so there a file counts if it was last written while the run worked.
 */
function changedBy(project: Project, migration: string): (path: string) => boolean {
  const receipt = readReceipt(project, migration);
  // 1.0 wrote no receipt.
  const run = receipt ? receipt.run : runsOfMigration(project, migration).at(-1);
  const records = typeof run === "string" ? recordsOfChain(project, chainOf(run), 0) : [];
  const files = receipt?.files ?? records.flatMap((record) => changedFiles(project, record));
  const unlisted = records.filter(
    (record) => !record.workspace && !existsSync(`${runFolder(project, record.message_id)}/${DIFF}`),
  );
  const timeOf = (path: string): number => statIfReadable(path)?.mtimeMs ?? Number.NaN;
  // A record's own times are in whole seconds, and those of its files are exact.
  const spans = unlisted
    .map(({ message_id }) => runFolder(project, message_id))
    .map((dir) => [timeOf(messageFile(dir)), timeOf(recordFile(dir))] as const);
  const isWithin = (at: number): boolean => spans.some(([start, end]) => at >= start && at <= end);
  return (path) => files.includes(path) || isWithin(timeOf(`${project.root}/${path}`));
}
