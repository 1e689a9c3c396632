import { changeGate } from "../gates/change.ts";
import { checkGate, ignoredFilesGate } from "../gates/check.ts";
import type { Gate } from "../gates/gate.ts";
import { oldTestsGate } from "../gates/old-tests.ts";
import { watchOutside } from "../gates/outside.ts";
import { protectedGate } from "../gates/protected.ts";
import { reviewGate } from "../gates/review.ts";
import { boardGate, taskGate } from "../gates/task.ts";
import type { AiCall } from "../runs/calls.ts";
import type { Failure } from "../runs/entries.ts";
import { hasUncheckedWork } from "../runs/state.ts";
import { firstFailingGate, runRoutine } from "./attempt.ts";
import { keepOnlyBoard } from "./catch-up.ts";
import { lookAtCheck } from "./check-start.ts";
import { commitGate, stageGate } from "./commit.ts";
import { endsChain, keepMisplacedMessages } from "./follow-ups.ts";
import type { Run, Work } from "./job.ts";
import { dropForgedLines } from "./ledger-guard.ts";

/** Runs the routine, and then the gates until one fails. */
export async function workAndJudge(run: Run, work: Work): Promise<Failure | undefined> {
  const earlierCalls = run.journal.state.calls.length;
  const flagOutside = run.worktree && watchOutside(run.worktree, run.journal);
  lookAtCheck(run);
  const failure = run.journal.state.judging ? undefined : await runRoutine(run, work);
  await flagOutside?.();
  keepMisplacedMessages(run);
  const calls = run.journal.state.calls.slice(earlierCalls);
  if (failure) return undoShortcuts(run, failure, calls);
  const refusal = await firstFailingGate(run, gatesOf(run), calls);
  dropForgedLines(run);
  if (run.journal.state.judging) run.journal.append({ type: "judging" });
  const { worktree } = run;
  if (!refusal || refusal.stage === "task" || !worktree?.state.board || !(await work.isHandOver?.(run))) return refusal;
  // An earlier gate may have failed before the task gate ran.
  return (await firstFailingGate(run, [taskGate], calls)) ?? keepOnlyBoard(run, worktree, refusal);
}

/** The gates, in the order in which they run. */
function gatesOf(run: Run): Gate[] {
  const { worktree } = run;
  // A run that was stopped after them has passed the gates that judge what its routine did, but `protect` may be new.
  const own = run.journal.state.judging ? [protectedGate] : [undoGate, changeGate, taskGate, ignoredFilesGate];
  const check = checkIfDue(run);
  const gates = [worktree && stageGate, ...own, worktree && commitGate(run, worktree), check];
  // The chain's other steps may be dropped during the review, which makes this one its last.
  return [...gates, oldTestsGate, reviewGate, check].filter((gate) => gate !== undefined);
}

/** A check that is an earlier step's runs only at the chain's end, and only on work that it has not seen. */
function checkIfDue(run: Run): Gate {
  let hasRun = false;
  return async (attempt) => {
    if (hasRun) return undefined;
    hasRun = !attempt.plan.inheritsCheck || (hasUncheckedWork(attempt.state) && endsChain(run));
    return hasRun ? checkGate(attempt) : undefined;
  };
}

/**
 * The protected-files gate and the board gate. Both undo what they find, so the second runs even if the first has
 * failed.
 */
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
