import { changeGate } from "../gates/change.ts";
import { checkGate, ignoredFilesGate } from "../gates/check.ts";
import type { Gate } from "../gates/gate.ts";
import { oldTestsGate } from "../gates/old-tests.ts";
import { watchOutside } from "../gates/outside.ts";
import { protectedGate } from "../gates/protected.ts";
import { reviewGate } from "../gates/review.ts";
import { boardGate, taskGate } from "../gates/task.ts";
import { someOf } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import { isMarkdown } from "../project/layout.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import type { AiCall } from "../runs/calls.ts";
import { entryOfChain, hasOpenSteps } from "../runs/chain.ts";
import { migrationOf } from "../runs/origin.ts";
import { type Failure, isPastRoutine, type WorktreeState } from "../runs/state.ts";
import { differencesBetween, findClashes, isOnBoard, startFrom } from "../workspace/board-copy.ts";
import { makeFinalCommit } from "../workspace/final-commit.ts";
import { resumeLanding, whyCheckoutIsBusy } from "../workspace/landing.ts";
import {
  type Difference,
  keepRef,
  makeCommit,
  nameFiles,
  type Repository,
  tipOf,
  toText,
} from "../workspace/repository.ts";
import { installHint } from "../workspace/setup.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { firstFailingGate, runRoutine } from "./attempt.ts";
import { checkBudget } from "./budget.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { commitMessage, recordsSoFar } from "./commit-message.ts";
import { listOutbox, returnHeldFollowUps } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { dropForgedLines } from "./ledger-guard.ts";
import { pauseWhile } from "./pause.ts";
import { takeCheckout } from "./recover.ts";
import { inboxFile } from "./run.ts";
import { commitGate, setupGate, stageGate, withGit } from "./transaction.ts";

/** A landing that fails is not the work's fault, so this many go back to the routine at no cost. */
const FREE_RETURNS = 2;

/** The routine and the gates, and in a worktree the commit before the check and the landing after it. */
export async function workAndLand(run: Run, work: Work): Promise<Failure | undefined> {
  const { worktree, runner } = run;
  if (isPastRoutine(run.journal.state)) returnHeldFollowUps(run);
  for (;;) {
    const failure = worktree?.state.checked ? undefined : await workAndJudge(run, work);
    if (failure || !worktree || !(worktree.state.checked || endsChain(run))) return failure;
    const refusal = await withGit("land the work", () => land(run, worktree));
    const { returns = 0 } = worktree.state;
    if (refusal) unlockCheckout(runner);
    if (!refusal || returns >= FREE_RETURNS) return refusal;
    worktree.update({ returns: returns + 1, returned: refusal.reason });
    run.journal.append({ type: "note", text: `${run.id} goes back to its routine, at no cost: ${refusal.reason}` });
    checkBudget(runner, "attempt");
    await withGit("clean the worktree", worktree.restore);
  }
}

async function workAndJudge(run: Run, work: Work): Promise<Failure | undefined> {
  const earlierCalls = run.journal.state.calls.length;
  const flagOutside = run.worktree && watchOutside(run.worktree, run.journal);
  const failure = run.journal.state.inReview ? undefined : await runRoutine(run, work);
  await flagOutside?.();
  const calls = run.journal.state.calls.slice(earlierCalls);
  if (failure) return undoShortcuts(run, failure, calls);
  const refusal = await firstFailingGate(run, gatesOf(run), calls);
  dropForgedLines(run);
  if (run.journal.state.inReview) run.journal.append({ type: "in_review", inReview: false });
  const { worktree } = run;
  if (!refusal || refusal.stage === "task" || !worktree?.state.board || !(await work.isHandOver?.(run))) return refusal;
  // The task gate may not have had its turn.
  return (await firstFailingGate(run, [taskGate], calls)) ?? keepOnlyBoard(run, worktree, refusal);
}

/** Both undo what they find, so the second runs even if the first has failed. */
const undoGate: Gate = async (attempt) => {
  const [first, second] = [await protectedGate(attempt), await boardGate(attempt)];
  return first && second ? { ...second, reason: `${first.reason} Also, ${second.reason}` } : (first ?? second);
};

/** What the gates would undo must not stay just because the routine has failed. */
async function undoShortcuts(run: Run, failure: Failure, calls: AiCall[]): Promise<Failure> {
  if (calls.every((call) => call.read_only)) return failure;
  let found: Failure | undefined;
  const gate: Gate = async (attempt) => {
    found = await undoGate(attempt);
    return failure;
  };
  await firstFailingGate(run, [stageGate, gate], calls);
  dropForgedLines(run);
  return found ? { ...failure, reason: `${failure.reason.replace(/\.$/, "")}; ${found.reason}` } : failure;
}

/** A task that is handed on gets to its next assignee, even if the code that came with it cannot land. */
function keepOnlyBoard(run: Run, worktree: Worktree, { reason }: Failure): Promise<undefined> {
  return withGit("commit the work", async () => {
    await worktree.pause("handed-on");
    const { base, saved = base } = worktree.state;
    const { board, code } = await splitChanges(worktree, saved);
    const lost =
      code.length > 0
        ? `; its changes to ${nameFiles(
            worktree.repo,
            code.map(({ path }) => path),
          )} are in commit ${saved.slice(0, 12)}`
        : "";
    const text = `The task was handed on, and only the board has landed, since ${reason}${lost}.`;
    run.journal.append({ type: "flag", flag: { kind: "hand_over", text } });
    await worktree.save(await commitOf(worktree.repo, base, board, commitMessage(run)));
    return void (await worktree.restore());
  });
}

function gatesOf(run: Run): Gate[] {
  const { worktree } = run;
  // A run that was stopped in its review has passed the gates that judge what its routine did.
  const own = run.journal.state.inReview ? [] : [undoGate, changeGate, taskGate, ignoredFilesGate];
  const gates = [worktree && stageGate, ...own, worktree && commitGate(run, worktree), checkGate];
  return [...gates, oldTestsGate, reviewGate].filter((gate) => gate !== undefined);
}

/** A chain lands once, with its last step. A task cannot wait for that, since the board must show how it ended. */
function endsChain(run: Run): boolean {
  const { runner, job, chain, seq } = run;
  if (job.origin.kind === "task") return true;
  return (
    !listOutbox(run).some(isMarkdown) && (seq === 0 || !hasOpenSteps(runner.project, chain, job.origin, inboxFile(run)))
  );
}

/** Returns why the work must go back to the routine, if it must. */
export async function land(run: Run, worktree: Worktree): Promise<Failure | undefined> {
  const { id, runner, journal } = run;
  const { project } = runner;
  const { repo } = worktree;
  if (!worktree.state.checked) worktree.update({ checked: true });
  let failure: Failure | undefined;
  const tryLanding = async (): Promise<Problem | undefined> => {
    await takeCheckout(runner);
    for (;;) {
      const inTheWay = await resumeLanding(project, worktree, journal);
      if (worktree.state.landed) return undefined;
      const problem = whyCheckoutIsBusy(repo, journal.state.branch);
      if (problem || (inTheWay && !worktree.state.board)) return inTheWay ?? problem;
      // What is in the way may be a task that has just been edited, which is the AI's to take in.
      failure = await catchUp(run, worktree);
      if (failure || inTheWay) return failure ? undefined : inTheWay;
      worktree.update({ landing: await makeFinalCommit(project, worktree, commitMessage(run), ledgerEntry(run)) });
      if (journal.state.calls.length > 0) journal.sync();
    }
  };
  let kept: string | undefined;
  await pauseWhile(run, async () => {
    const problem = await tryLanding();
    const { saved = "" } = worktree.state;
    if (problem && kept !== saved) await keepRef(repo, id, "paused", { commit: saved });
    kept = saved;
    return problem;
  });
  const { worktrees } = runner;
  const hint = worktree.state.landed && installHint(worktree.state.changes?.files ?? []);
  if (hint) runner.emit({ type: "note", text: hint });
  if (worktree.state.landed) worktrees.redChecks.forEach((_, check) => void worktrees.redChecks.set(check, false));
  if (worktree.state.landed && worktree.state.landing?.entry && worktrees.ledgerSize !== undefined)
    worktrees.ledgerSize++;
  return failure;
}

function ledgerEntry(run: Run): ReturnType<typeof entryOfChain> | undefined {
  const { project } = run.runner;
  const migration = migrationOf(run.job.origin);
  // `git stash` brings back the line and the receipt that `retry` took out, and those are an earlier run's.
  const isStale = (name: string): boolean =>
    run.job.origin.kind === "migration" && chainOf(String(readReceipt(project, name)?.run ?? run.id)) !== run.chain;
  if (!migration || (readLedger(project).has(migration.name) && !isStale(migration.name))) return run.job.work?.undoes;
  return entryOfChain(project, migration, recordsSoFar(run), run.seq === 0 ? run.message.body : undefined);
}

/** Brings the work up to date with the branch and the board. Returns why it must go back to the routine, if it must. */
async function catchUp(run: Run, worktree: Worktree): Promise<Failure | undefined> {
  const { repo } = worktree;
  const { base, saved = base, board } = worktree.state;
  const tip = await tipOf(repo);
  if (!board) return tip === base ? undefined : rebase(run, worktree, { base: tip, start: tip });
  const [now, ours] = await Promise.all([startFrom(repo, tip, board), splitChanges(worktree, saved)]);
  const theirs = await splitChanges(worktree, now.base);
  const clashes = findClashes(ours.board, theirs.board);
  if (clashes.length === 0 && (theirs.code.length === 0 || ours.code.length === 0)) {
    return void worktree.update({ board: now.board });
  }
  const [code, onto] = await Promise.all([
    commitOf(repo, base, ours.code),
    commitOf(
      repo,
      now.base,
      ours.board.filter((each) => !clashes.includes(each)),
    ),
  ]);
  const clash = clashes.length > 0 ? await describeClashes(run, worktree, clashes) : undefined;
  // The board may move again while the check runs.
  return (await rebase(run, worktree, now, { code, onto, clash })) ?? catchUp(run, worktree);
}

/** What a commit changes in the run's base. */
async function splitChanges(
  { repo, state }: Worktree,
  commit: string,
): Promise<Record<"board" | "code", Difference[]>> {
  const changes = await differencesBetween(repo, state.base, commit);
  const { board = [], code = [] } = Object.groupBy(changes, ({ path }) =>
    isOnBoard(state.board, path) ? "board" : "code",
  );
  return { board, code };
}

async function commitOf(repo: Repository, parent: string, changes: Difference[], message = ""): Promise<string> {
  const entries = changes.map(({ path, after }): [string, string] => [path, after]);
  return entries.length > 0 ? (await makeCommit(repo, { message, parents: [parent], entries })).commit : parent;
}

/** The AI reads in the log what it had written. */
async function describeClashes(run: Run, { repo, state, git }: Worktree, clashes: Difference[]): Promise<string> {
  const paths = clashes.map(({ path }) => path);
  const dropped = await git([
    "--literal-pathspecs",
    "diff-tree",
    "-p",
    state.base,
    `${state.saved}`,
    "--",
    ...paths.map(toText),
  ]);
  run.log?.line(`these changes to the board were taken out:\n${toText(dropped)}`);
  return `someone else has changed the same task on the board, or has taken its id: ${nameFiles(repo, paths)}. The board here now has their version. Read it, and make the changes again that still apply; create a new task anew`;
}

/** A task's code alone is merged, `onto` the new base with those of its changes to the board that still hold. */
type TaskWork = { code: string; onto: string; clash?: string };

/** Puts the work on a new base, and checks it again there: a clean merge proves nothing. */
async function rebase(
  run: Run,
  worktree: Worktree,
  to: Pick<WorktreeState, "base" | "start" | "board">,
  task?: TaskWork,
): Promise<Failure | undefined> {
  const { git, state: before } = worktree;
  const tip = to.base;
  const text = `The branch has moved, so ${run.id} is put on its new tip and checked again.`;
  if (!task?.clash) run.journal.append({ type: "note", text });
  await worktree.open();
  const conflicts = await worktree.pretending({ saved: task?.code ?? before.saved }, () =>
    worktree.rebase(task?.onto ?? tip),
  );
  if (conflicts.length > 0) await git(["add", "--all"]);
  const [tree = "", tipTree] = await Promise.all([git(["write-tree"]), git(["rev-parse", `${tip}^{tree}`])]);
  const message = (await git(["cat-file", "commit", before.saved ?? tip])).replace(/^.*?\n\n/s, "");
  const commit = tree === tipTree ? tip : (await git(["commit-tree", "-p", tip, tree.trim()], message)).trim();
  await git(["update-ref", "--no-deref", "HEAD", commit]);
  // The journal keeps the old base until the outcome is known, so a kill means only that this is done again.
  const moved = { ...to, saved: commit };
  if (before.earlier && !task) moved.start = await earlierStepsOn(worktree, tip, commit, conflicts);
  const failure =
    conflicts.length > 0
      ? conflictIn(conflicts)
      : task?.clash
        ? undefined
        : await worktree.pretending(moved, () => firstFailingGate(run, [() => setupGate(run, worktree), checkGate]));
  const reason = [task?.clash, failure && `the branch has moved, and on its new tip ${failure.reason}`]
    .filter(Boolean)
    .join(". Also, ");
  worktree.update({ ...moved, checked: !reason, conflicts });
  await worktree.save(commit);
  return reason ? { exitCode: 1, ...failure, stage: "landing", reason } : undefined;
}

/** The part of a rebased chain that its earlier steps have passed, which the last step's gates must not judge again. */
async function earlierStepsOn(
  { repo, state }: Worktree,
  tip: string,
  rebased: string,
  conflicts: string[],
): Promise<string> {
  const [own, all] = await Promise.all([
    differencesBetween(repo, state.start, state.saved ?? state.start),
    differencesBetween(repo, tip, rebased),
  ]);
  const open = new Set([...own.map(({ path }) => toText(path)), ...conflicts]);
  return commitOf(
    repo,
    tip,
    all.filter(({ path }) => !open.has(toText(path))),
  );
}

function conflictIn(files: string[]): Failure {
  const reason = `there is a conflict in ${someOf(files, 20)}. Resolve it in those files, keeping what both sides meant`;
  return { stage: "landing", exitCode: 1, reason };
}
