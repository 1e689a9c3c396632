import { shellWord } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf, LAND } from "../project/queue/inbox.ts";
import { entryOfChain } from "../runs/chain.ts";
import type { Failure } from "../runs/entries.ts";
import { migrationOf } from "../runs/origin.ts";
import { isPastRoutine } from "../runs/state.ts";
import { makeFinalCommit } from "../workspace/final-commit.ts";
import { resumeLanding, whyCheckoutIsBusy } from "../workspace/landing.ts";
import { keepRef } from "../workspace/repository.ts";
import { installHint } from "../workspace/setup.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { checkBudget } from "./budget.ts";
import { catchUp, startOver, wouldRepeatItself } from "./catch-up.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { commitMessage, recordsSoFar } from "./commit-message.ts";
import { endsChain, returnHeldFollowUps } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { workAndJudge } from "./judge.ts";
import { pauseWhile } from "./pause.ts";
import { takeCheckout } from "./recover.ts";
import { withGit } from "./worktree-setup.ts";

/** A landing that fails is not the work's fault, so the work goes back to its routine this often at no attempt's cost. */
const FREE_RETURNS = 2;

/** The routine and the gates, and in a worktree the commit before the check and the landing after it. */
export async function workAndLand(run: Run, work: Work): Promise<Failure | undefined> {
  const { worktree, runner } = run;
  if (isPastRoutine(run.journal.state)) returnHeldFollowUps(run);
  for (;;) {
    const conflict = worktree && wouldRepeatItself(run, work) ? await startOver(run, worktree, work) : undefined;
    const failure = conflict ?? (worktree?.state.checked ? undefined : await workAndJudge(run, work));
    if (failure || !worktree || !(worktree.state.checked || endsChain(run))) return failure;
    const refusal = await withGit("land the work", () => land(run, worktree));
    const { returns = 0 } = worktree.state;
    if (refusal) unlockCheckout(runner);
    if (refusal && run.message.fields.has(LAND)) return withNoStepLeft(run, refusal);
    if (!refusal || returns >= FREE_RETURNS) return refusal;
    worktree.update({ returns: returns + 1, returned: refusal.reason });
    run.journal.append({ type: "note", text: `${run.id} goes back to its routine, at no cost: ${refusal.reason}` });
    checkBudget(runner, "attempt");
    await withGit("clean the worktree", worktree.restore);
  }
}

/** The step that only lands has no routine that could mend the work, so a retry would fail alike. */
function withNoStepLeft({ id, job }: Run, refusal: Failure): Failure {
  const name = migrationOf(job.origin)?.name;
  const again = name ? `, and then \`decree retry ${shellWord(name)}\` runs the migration afresh` : "";
  const wayOut = `No step of the chain is left to mend it. \`decree skip ${shellWord(id)}\` drops its work${again}`;
  return { ...refusal, reason: `${refusal.reason}. ${wayOut}` };
}

/** Returns why the work must go back to the routine, if it must. */
export async function land(run: Run, worktree: Worktree): Promise<Failure | undefined> {
  const { id, runner, journal } = run;
  const { project } = runner;
  const [{ repo }, { place }] = [worktree, run.job];
  if (!worktree.state.checked) worktree.update({ checked: true });
  let failure: Failure | undefined;
  const tryLanding = async (): Promise<Problem | undefined> => {
    await takeCheckout(runner);
    for (;;) {
      const { landing } = worktree.state;
      const readying = landing && place && place.index < place.total ? worktree.getReady(landing.to) : undefined;
      const inTheWay = await resumeLanding(project, worktree, journal).finally(() => readying);
      if (worktree.state.landed) return undefined;
      const problem = whyCheckoutIsBusy(repo, journal.state.branch);
      if (problem || (inTheWay && !worktree.state.board)) return inTheWay ?? problem;
      // What is in the way may be a task that has just been edited, which is the AI's to take in.
      failure = await catchUp(run, worktree);
      if (failure || inTheWay) return failure ? undefined : inTheWay;
      worktree.update({ landing: await makeFinalCommit(project, worktree, commitMessage(run), ledgerEntry(run)) });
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
  if (!worktree.state.landed) return failure;
  // Work that has landed has passed its check, and has left nothing uncommitted for the next run to look for.
  for (const check of worktrees.redChecks.keys()) worktrees.redChecks.set(check, false);
  if (worktree.state.landing?.entry && worktrees.ledgerSize !== undefined) worktrees.ledgerSize++;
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
