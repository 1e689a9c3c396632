import { shellWord } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf, LAND } from "../project/queue/inbox.ts";
import { entryOfChain } from "../runs/chain.ts";
import type { Failure } from "../runs/entries.ts";
import { migrationOf } from "../runs/origin.ts";
import { SUPERSEDED } from "../runs/record.ts";
import { isPastRoutine } from "../runs/state.ts";
import { differencesBetween } from "../workspace/board-copy.ts";
import { makeFinalCommit } from "../workspace/final-commit.ts";
import { resumeLanding, whyCheckoutIsBusy } from "../workspace/landing.ts";
import { findOwnFiles, type OwnFiles, ownPaths } from "../workspace/own-files.ts";
import { keepRef, tipOf } from "../workspace/repository.ts";
import { installHint } from "../workspace/setup.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { checkBudget } from "./budget.ts";
import { catchUp, startOver, wouldRepeatItself } from "./catch-up.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { commitMessage, recordsSoFar } from "./commit-message.ts";
import { withGit } from "./events.ts";
import { endsChain, returnHeldFollowUps } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { workAndJudge } from "./judge.ts";
import { stopIfWorkIsLost } from "./ledger-guard.ts";
import { pauseWhile } from "./pause.ts";
import { takeCheckout } from "./recover.ts";

/**
 * A landing that fails is not the work's fault, so the work goes back to its routine this often at no attempt's cost.
 */
const FREE_RETURNS = 2;

/** The routine and the gates, and in a worktree the commit before the check and the landing after it. */
export async function workAndLand(run: Run, work: Work): Promise<Failure | undefined> {
  const { worktree, runner } = run;
  if (isPastRoutine(run.journal.state)) returnHeldFollowUps(run);
  const ownFiles = worktree && lookAhead(run, worktree);
  for (;;) {
    const conflict = worktree && wouldRepeatItself(run, work) ? await startOver(run, worktree, work) : undefined;
    const failure = conflict ?? (worktree?.state.checked ? undefined : await workAndJudge(run, work));
    if (failure || !worktree || !(worktree.state.checked || endsChain(run))) return failure;
    const refusal = await withGit("land the work", () => land(run, worktree, ownFiles));
    const { returns = 0 } = worktree.state;
    if (refusal) unlockCheckout(runner);
    if (refusal && run.message.fields.has(LAND)) return withNoStepLeft(run, refusal);
    if (!refusal || returns >= FREE_RETURNS) return refusal;
    worktree.update({ returns: returns + 1, returned: refusal.reason });
    run.journal.append({
      type: "note",
      text: `${run.id} goes back to its routine, which costs no attempt: ${refusal.reason}`,
    });
    checkBudget(runner, "attempt");
    await withGit("clean the worktree", worktree.restore);
  }
}

/** Finds decree's own files once the routine is under way, so that the landing need not. If this fails, it does. */
async function lookAhead({ runner, job }: Run, { repo }: Worktree): Promise<OwnFiles | undefined> {
  await new Promise(setImmediate);
  return findOwnFiles(runner.project, repo, migrationOf(job.origin)?.name).catch(() => undefined);
}

/** The step that only lands has no routine that could mend the work, so a retry would fail alike. */
function withNoStepLeft({ id, job }: Run, refusal: Failure): Failure {
  const name = migrationOf(job.origin)?.name;
  const again = name ? `, and then \`decree retry ${shellWord(name)}\` runs the migration afresh` : "";
  const wayOut = `No step of the chain is left to mend it. \`decree skip ${shellWord(id)}\` drops its work${again}`;
  return { ...refusal, reason: `${refusal.reason}. ${wayOut}` };
}

/** Returns why the work must go back to the routine, if it must. */
export async function land(
  run: Run,
  worktree: Worktree,
  ownFiles?: Promise<OwnFiles | undefined>,
): Promise<Failure | undefined> {
  const { id, runner } = run;
  if (!worktree.state.checked) worktree.update({ checked: true });
  let failure: Failure | undefined;
  let kept: string | undefined;
  await pauseWhile(run, async () => {
    const outcome = await tryLanding(run, worktree, await ownFiles);
    const { saved = "" } = worktree.state;
    if (outcome.obstacle && kept !== saved) await keepRef(worktree.repo, id, "paused", { commit: saved });
    [failure, kept] = [outcome.failure, saved];
    return outcome.obstacle;
  });
  const { landed, landing, changes } = worktree.state;
  if (!landed?.commit) return failure;
  const hint = installHint(changes?.files ?? []);
  if (hint) runner.emit({ type: "note", text: hint });
  // Work that has landed has passed its check, and has left nothing uncommitted for the next run to look for.
  const { worktrees } = runner;
  for (const check of worktrees.redChecks.keys()) worktrees.redChecks.set(check, false);
  if (landing?.entry && worktrees.ledgerSize !== undefined) worktrees.ledgerSize++;
  return undefined;
}

/** Gives neither once the run has landed. An `obstacle` is the person's to clear, and a `failure` is the work's. */
async function tryLanding(
  run: Run,
  worktree: Worktree,
  earlier?: OwnFiles,
): Promise<{ obstacle?: Problem; failure?: Failure }> {
  const { runner, journal, job } = run;
  const hasNextRun = job.place !== undefined && job.place.index < job.place.total;
  await takeCheckout(runner);
  for (;;) {
    const { landing } = worktree.state;
    const readying = landing && hasNextRun ? worktree.getReady(landing.to) : undefined;
    const inTheWay = await resumeLanding(runner.project, worktree, journal).finally(() => readying);
    if (worktree.state.landed) return {};
    const busy = whyCheckoutIsBusy(worktree.repo, journal.state.branch) ?? job.work?.obstacle?.(run);
    if (busy || (inTheWay && !worktree.state.board)) return { obstacle: inTheWay ?? busy };
    stopIfWorkIsLost(run);
    if (await giveWayIfRecorded(run, worktree)) return {};
    // What is in the way may be a task that has just been edited, which is the AI's to take in.
    const failure = await catchUp(run, worktree);
    if (failure) return { failure };
    if (inTheWay) return { obstacle: inTheWay };
    const entry = ledgerEntry(run);
    const own = await findOwnFiles(runner.project, worktree.repo, entry?.name, earlier);
    worktree.update({ landing: await makeFinalCommit(runner.project, worktree, commitMessage(run), own, entry) });
  }
}

/** A pull during the run may bring a commit in which someone else has done or skipped the same migration. */
async function giveWayIfRecorded({ id, runner, journal, job }: Run, worktree: Worktree): Promise<boolean> {
  const { repo, state } = worktree;
  const name = migrationOf(job.origin)?.name;
  if (!name || !readLedger(runner.project).has(name)) return false;
  const brought = await differencesBetween(repo, journal.state.firstBase ?? state.base, await tipOf(repo));
  if (!brought.some(({ path, after }) => after && path === ownPaths(repo, name).receipt)) return false;
  await worktree.stopWork(SUPERSEDED);
  const text = `A commit that came to the branch during the run has ${name} in its ledger, so this run landed nothing. \`decree log ${shellWord(id)} --diff\` shows its work.`;
  journal.append(
    { type: "flag", flag: { kind: SUPERSEDED, text } },
    { type: "worktree", worktree: { ...worktree.state, landed: {} } },
  );
  return true;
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
