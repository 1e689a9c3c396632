import { checkGate } from "../gates/check.ts";
import type { Gate } from "../gates/gate.ts";
import { someOf } from "../os/text.ts";
import type { Problem } from "../os/user-error.ts";
import { isMarkdown } from "../project/layout.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { entryOfChain, hasOpenSteps } from "../runs/chain.ts";
import { migrationOf } from "../runs/origin.ts";
import type { Failure } from "../runs/state.ts";
import { makeFinalCommit } from "../workspace/final-commit.ts";
import { resumeLanding, whyCheckoutIsBusy } from "../workspace/landing.ts";
import { keepRef, tipOf } from "../workspace/repository.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { firstFailingGate, runRoutine } from "./attempt.ts";
import { checkBudget } from "./budget.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { commitMessage, recordsSoFar } from "./commit-message.ts";
import { listOutbox } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { pauseWhile } from "./pause.ts";
import { takeCheckout } from "./recover.ts";
import { inboxFile } from "./run.ts";
import { commitGate, setupGate, stageGate, withGit } from "./transaction.ts";

/** A landing that fails is not the work's fault, so this many go back to the routine at no cost. */
const FREE_RETURNS = 2;

/** The routine and the gates, and in a worktree the commit before the check and the landing after it. */
export async function workAndLand(run: Run, work: Work): Promise<Failure | undefined> {
  const { worktree, runner } = run;
  for (;;) {
    const failure = worktree?.state.checked ? undefined : await workAndJudge(run, work);
    if (failure || !worktree || !(worktree.state.checked || endsChain(run))) return failure;
    const refusal = await withGit("land the work", () => land(run, worktree));
    const { returns = 0 } = worktree.state;
    if (!refusal || returns >= FREE_RETURNS) return refusal;
    worktree.update({ returns: returns + 1, returned: refusal.reason });
    run.journal.append({ type: "note", text: `${run.id} goes back to its routine, at no cost: ${refusal.reason}` });
    unlockCheckout(runner);
    checkBudget(runner, "attempt");
    await withGit("clean the worktree", worktree.restore);
  }
}

async function workAndJudge(run: Run, work: Work): Promise<Failure | undefined> {
  const earlierCalls = run.journal.state.calls.length;
  const failure = await runRoutine(run, work);
  return failure ?? firstFailingGate(run, gatesOf(run, work), run.journal.state.calls.slice(earlierCalls));
}

function gatesOf(run: Run, work: Work): Gate[] {
  const { worktree } = run;
  const gates = [worktree && stageGate, worktree && commitGate(run, worktree), checkGate, ...(work.gates ?? [])];
  return gates.filter((gate) => gate !== undefined);
}

/** A chain lands once, with its last step. */
function endsChain(run: Run): boolean {
  const { runner, job, chain, seq } = run;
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
      const problem = inTheWay ?? whyCheckoutIsBusy(repo, journal.state.branch);
      if (problem) return problem;
      const tip = await tipOf(repo);
      failure = tip === worktree.state.base ? undefined : await rebase(run, worktree, tip);
      if (failure) return undefined;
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
  if (worktree.state.landed) worktrees.redChecks.forEach((_, check) => void worktrees.redChecks.set(check, false));
  if (worktree.state.landed && worktree.state.landing?.entry && worktrees.ledgerSize !== undefined)
    worktrees.ledgerSize++;
  return failure;
}

function ledgerEntry(run: Run): ReturnType<typeof entryOfChain> | undefined {
  const { project } = run.runner;
  const migration = migrationOf(run.job.origin);
  if (!migration || readLedger(project).has(migration.name)) return run.job.work?.undoes;
  return entryOfChain(project, migration, recordsSoFar(run), run.seq === 0 ? run.message.body : undefined);
}

/** Puts the work on the branch's new tip, and checks it again there: a clean merge proves nothing. */
async function rebase(run: Run, worktree: Worktree, tip: string): Promise<Failure | undefined> {
  const { git, state: before } = worktree;
  run.journal.append({
    type: "note",
    text: `The branch has moved, so ${run.id} is put on its new tip and checked again.`,
  });
  await worktree.open();
  const conflicts = await worktree.rebase(tip);
  if (conflicts.length > 0) await git(["add", "--all"]);
  const [tree = "", tipTree] = await Promise.all([git(["write-tree"]), git(["rev-parse", `${tip}^{tree}`])]);
  const message = (await git(["cat-file", "commit", before.saved ?? tip])).replace(/^.*?\n\n/s, "");
  const commit = tree === tipTree ? tip : (await git(["commit-tree", "-p", tip, tree.trim()], message)).trim();
  await git(["update-ref", "--no-deref", "HEAD", commit]);
  // The journal keeps the old base until the outcome is known, so a kill means only that this is done again.
  const moved = { base: tip, start: tip, saved: commit };
  const failure =
    conflicts.length > 0
      ? conflictIn(conflicts)
      : await worktree.pretending(moved, () => firstFailingGate(run, [() => setupGate(run, worktree), checkGate]));
  worktree.update({ ...moved, checked: !failure, conflicts });
  await worktree.save(commit);
  return (
    failure && { ...failure, stage: "landing", reason: `the branch has moved, and on its new tip ${failure.reason}` }
  );
}

function conflictIn(files: string[]): Failure {
  const reason = `there is a conflict in ${someOf(files, 20)}. Resolve it in those files, keeping what both sides meant`;
  return { stage: "landing", exitCode: 1, reason };
}
