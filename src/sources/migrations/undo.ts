// An undo is a run whose work is a revert, so it has a worktree, a journal and a landing like any other. Unlike any
// other, one that does not land is forgotten, and never queued.

import { realpathSync } from "node:fs";
import { relative } from "node:path";
import { checkGate } from "../../gates/check.ts";
import { parseJson } from "../../os/files.ts";
import { askGit, currentBranch, runGit } from "../../os/git.ts";
import { shellWord, someOf } from "../../os/text.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { gateSettingsOf } from "../../project/config/gate-settings.ts";
import { isInDecreeFolder, type Project, stemOf, withQueueLock } from "../../project/layout.ts";
import { composeMessage, fieldText } from "../../project/messages/message.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { readMigration, sumOfFile } from "../../project/migrations/migrations.ts";
import { type Receipt, readReceipt, receiptName } from "../../project/migrations/receipts.ts";
import { chainOf } from "../../project/queue/inbox.ts";
import { endAttempt, firstFailingGate, startAttempt } from "../../runner/attempt.ts";
import { commitMessage } from "../../runner/commit-message.ts";
import { enterWorktree } from "../../runner/enter-worktree.ts";
import { withGit } from "../../runner/events.ts";
import { finish, saveRecord } from "../../runner/finish.ts";
import type { Job, Run } from "../../runner/job.ts";
import { land } from "../../runner/land.ts";
import { planRun } from "../../runner/plan.ts";
import { discard, isUndo, takeCheckout } from "../../runner/recover.ts";
import { openRun } from "../../runner/run.ts";
import type { Runner } from "../../runner/runner.ts";
import { setupGate } from "../../runner/worktree-setup.ts";
import { plainReceipt, recordsOfChain } from "../../runs/chain.ts";
import { type Failure, failureAt } from "../../runs/entries.ts";
import { recordIfReadable } from "../../runs/folders.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { runsOfMigration } from "../../runs/lookup.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listDeadLetters, listQueued } from "../../runs/queue.ts";
import { sumOfChanges } from "../../workspace/final-commit.ts";
import {
  findRepository,
  parseDifferences,
  RAW_DIFF,
  type Repository,
  tipOf,
  toBytes,
} from "../../workspace/repository.ts";
import { findLandings, isOfChain, type LoggedCommit, readLog, revert, shallowEdge } from "../../workspace/revert.ts";
import type { Worktree } from "../../workspace/worktree.ts";
import { findBoard } from "../backlog/board.ts";
import { needsOf } from "./needs.ts";

export interface Undone {
  /** The migration's commits, newest first, and the files that their revert changes. */
  reverted: string[];
  files: string[];
  /** The undo's own commit. A dry run has none. */
  commit?: string;
}

/** A commit as decree made it. If the branch has a version with other changes, that is `rewrittenAs`. */
type Landed = LoggedCommit & { rewrittenAs?: string };

/** Throws if nothing was changed. A dry run does all but the landing. */
export async function undoMigration(runner: Runner, name: string, dryRun: boolean): Promise<Undone | undefined> {
  const { project } = runner;
  const wasCutOff = listUnfinished(project).some((run) => isUndo(run) && !run.live);
  await takeCheckout(runner);
  // Recovery has just finished what the person is asking for again.
  if (wasCutOff && readReceipt(project, name)?.outcome === "undone") return undefined;
  const receipt = readLedger(project).has(name) ? readReceipt(project, name) : undefined;
  const commits = await commitsToUndo(project, name, receipt);
  const landings = await Promise.all(commits.map((commit) => asLanded(project, name, commit)));
  const run = withQueueLock(project, () => {
    refuseIfBusy(project, name);
    return openRun(runner, jobOf(runner, name, commits, receipt));
  });
  using journal = run.journal;
  try {
    for (const commit of landings.flatMap(({ rewrittenAs }) => rewrittenAs ?? [])) {
      const text = `${commit.slice(0, 7)} has been rewritten since it landed. Only what ${name} landed is reverted.`;
      runner.emit({ type: "note", text });
    }
    await planRun(run);
    await enterWorktree(run);
    const worktree = run.worktree as Worktree;
    {
      using _ = startAttempt(run);
      const failure =
        (await withGit("revert the work", () => revertAndCheck(run, worktree, landings))) ??
        (dryRun ? undefined : await withGit("land the undo", () => land(run, worktree)));
      if (failure) throw await refusal(run, worktree, name, landings, failure);
      worktree.release();
      if (!dryRun) await endAttempt(run, undefined);
    }
    if (!dryRun) await finish(run, saveRecord(run));
    const { changes, landed } = worktree.state;
    return { reverted: commits.map(({ commit }) => commit), files: changes?.files ?? [], commit: landed?.commit };
  } finally {
    // A landing that has begun is left for the next start to finish.
    if (!journal.state.worktree?.landing) discard(run);
  }
}

const BY_HAND = "Take its work out by hand, or write a migration that does.";

function cannotUndo(name: string, why: string, next?: string): UserError {
  const byHand = `\`decree log ${shellWord(name)} --diff\` shows what it changed. ${BY_HAND}`;
  return new UserError({ cause: `${name} cannot be undone: ${why}`, next: next ?? byHand });
}

async function commitsToUndo(project: Project, name: string, receipt?: Receipt): Promise<LoggedCommit[]> {
  const word = shellWord(name);
  const repo = currentBranch(project.root) ? findRepository(project.root) : undefined;
  const hasCommit = repo && (await tipOf(repo).catch(() => undefined));
  const { commits = [], wasUndone = false } = hasCommit ? await findLandings(repo, name, receipt?.run) : {};
  if (receipt ? receipt.outcome === "undone" : wasUndone)
    throw new UserError({ cause: `${name} is already undone`, next: `\`decree retry ${word}\` runs it again.` });
  const edge = repo ? shallowEdge(repo) : [];
  const isCutOff =
    commits.length > 0
      ? commits.some(({ commit }) => edge.includes(commit))
      : edge.length > 0 && receipt?.outcome === "done";
  if (isCutOff) {
    const why = "this clone is shallow, and lacks the history that it needs";
    throw cannotUndo(name, why, "Run `git fetch --unshallow`, and try again.");
  }
  if (commits.some(({ isMixed }) => isMixed)) throw cannotUndo(name, "its commit has been squashed with other work");
  if (commits.length > 0 && (!receipt?.run || isOfChain(commits[0], receipt.run))) return commits;
  if (!readLedger(project).has(name))
    throw cannotUndo(name, "it is pending, and has landed nothing", `\`decree skip ${word}\` passes over it.`);
  if (receipt?.outcome === "skipped")
    throw cannotUndo(name, "it was skipped, and never ran", `\`decree retry ${word}\` runs it.`);
  if (!repo) throw cannotUndo(name, "this is not a git repository, so its work was never committed", BY_HAND);
  const why = "no commit on this branch names it, as after a squash or a run in the checkout";
  // A clone has no run folders, from which alone such a diff could come.
  const inClone = receipt?.files?.length && runsOfMigration(project, name).length === 0;
  throw cannotUndo(name, why, inClone ? `It changed ${someOf(receipt.files ?? [], 10)}. ${BY_HAND}` : undefined);
}

/**
 * A person may have amended, squashed or rebased a commit. The checksum in its receipt tells whether it still has just
 * the migration's changes. If not, the commit that landed stands in, for as long as git and the run's record have it.
 */
async function asLanded(project: Project, name: string, logged: LoggedCommit): Promise<Landed> {
  const { commit, run = "" } = logged;
  const recorded = recordsOfChain(project, chainOf(run), 0).flatMap((record) => record.commit ?? []);
  if (recorded.includes(commit)) return logged;
  // A later run may have replaced the receipt, and git may be ignoring it.
  const committed = askGit(project.root, "cat-file", "blob", `${commit}:./.decree/receipts/${receiptName(name)}`);
  const { changes_sum } = parseJson<Receipt>(committed ?? "") ?? readReceipt(project, name) ?? {};
  const { top } = findRepository(project.root);
  for (const candidate of [commit, ...recorded]) {
    const diff = await runGit(top, ["diff-tree", "--root", ...RAW_DIFF, candidate]).catch(() => undefined);
    if (diff === undefined || sumOfChanges(parseDifferences(diff)) !== changes_sum) continue;
    return candidate === commit ? logged : { ...logged, commit: candidate, rewrittenAs: commit };
  }
  const short = commit.slice(0, 7);
  const why = `its commit ${short} has been rewritten and may hold other work, and the one that landed is not here`;
  const next = `Undo it in the checkout where it ran. Or read \`git show ${short}\`, and take its work out by hand.`;
  throw cannotUndo(name, why, next);
}

function refuseIfBusy(project: Project, name: string): void {
  const isOrNeedsIt = (other?: string): boolean =>
    other === name ||
    (!!other && !!orProblem(() => needsOf(project, readMigration(project, other))).value?.names?.includes(name));
  const other = listUnfinished(project).find(
    (run) => (run.live && isUndo(run)) || isOrNeedsIt(migrationOf(run.origin)?.name),
  );
  const step = [...listQueued(project, project.inbox), ...listDeadLetters(project)].find(
    ({ origin }) =>
      origin.kind === "follow-up" && origin.migration?.name !== name && isOrNeedsIt(origin.migration?.name),
  );
  const id = other?.id ?? step?.chain;
  if (!id) return;
  const next = other?.live ? "Let it finish first." : "Let `decree process` finish it first, or skip it.";
  throw new UserError({ cause: `${name} cannot be undone while the run ${id} is unfinished`, next });
}

/** The check is that of the migration's routine. Its own would ask for the very work that goes. */
function jobOf({ project, config, bash }: Runner, name: string, commits: LoggedCommit[], receipt?: Receipt): Job {
  const routine =
    recordIfReadable(project, String(receipt?.run))?.routine ??
    orProblem(() => fieldText(readMigration(project, name).message, "routine")).value ??
    config.default_routine;
  const entry = config.routines[routine] ?? config.shared_routines[routine];
  const earlier = receipt ?? plainReceipt(project, name, "done", sumOfFile(project, name));
  return {
    name: `undo-${stemOf(name)}`,
    origin: { kind: "message" },
    message: composeMessage("decree undo", { trigger: "undo" }, `Revert "${commits.at(-1)?.subject}"\n`),
    work: {
      settings: { routine: "undo", maxAttempts: 1, workspace: "worktree", ...gateSettingsOf(entry) },
      command: () => ({ argv: [bash, "-c", ""] }),
      undoes: { name, receipt: { ...earlier, outcome: "undone" } },
    },
  };
}

async function revertAndCheck(run: Run, worktree: Worktree, commits: LoggedCommit[]): Promise<Failure | undefined> {
  const { repo, git, state } = worktree;
  const board = findBoard(run.runner.project.root);
  const boardFolder = board && `${toBytes(relative(repo.top, realpathSync(board.dir)))}/`;
  const stays = (path: string): boolean => isInDecreeFolder(path) || path.startsWith(boardFolder ?? "\0");
  const conflicts = await revert(worktree, commits, stays);
  if (conflicts.length > 0) {
    worktree.update({ conflicts });
    return failureAt("landing", "");
  }
  const tree = (await git(["write-tree"])).trim();
  await worktree.save((await git(["commit-tree", "-p", state.base, tree], toBytes(commitMessage(run)))).trim());
  await worktree.restore();
  return firstFailingGate(run, [() => setupGate(run, worktree), checkGate]);
}

/** Names the later work that touched the conflicting files, or after a red check, all later work. */
async function refusal(run: Run, { repo, state }: Worktree, name: string, own: Landed[], { reason }: Failure) {
  const { conflicts = [] } = state;
  const paths = conflicts.length > 0 ? conflicts.map((path) => `:(literal)${path}`) : [":(exclude,glob)**/.decree/**"];
  const later = await laterWork(run.runner.project, repo, own, paths);
  const why = conflicts.length > 0 ? `that conflicts in ${someOf(conflicts, 10)}` : `without its work ${reason}`;
  const byMigration = `write a migration that takes it out, or have it changed with \`decree retry ${shellWord(name)} -m TEXT\`.`;
  const next =
    later.length > 0
      ? `Later work that ${conflicts.length > 0 ? "is" : "may be"} in the way, newest first: ${someOf(later, 10)}. Undo that first, ${byMigration}`
      : `Mend the check, ${byMigration}`;
  return new UserError({ cause: `${name} cannot be undone, and nothing has changed: ${why}`, next });
}

async function laterWork(project: Project, repo: Repository, own: Landed[], paths: string[]): Promise<string[]> {
  const later = await readLog(repo, [`${own.at(-1)?.commit}..HEAD`, "--", ...paths]);
  const names = later.flatMap(({ commit, subject, migration, undoes }) => {
    if (undoes || own.some((each) => each.commit === commit)) return [];
    if (own.some(({ rewrittenAs }) => rewrittenAs === commit)) return `what was rewritten in ${commit.slice(0, 7)}`;
    if (!migration) return `${commit.slice(0, 7)} (${subject})`;
    return readReceipt(project, migration)?.outcome === "undone" ? [] : migration;
  });
  return [...new Set(names)];
}
