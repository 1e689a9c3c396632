import { blockedFault } from "../ai/verdict.ts";
import { guardOwnFiles } from "../gates/call-guard.ts";
import type { Attempt, Gate } from "../gates/gate.ts";
import type { Env } from "../os/child.ts";
import { readText } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { cut, lastLineOf, someOf } from "../os/text.ts";
import { fixedDuration, formatDuration, localTime, SECOND } from "../os/time.ts";
import { problemOf } from "../os/user-error.ts";
import { fieldVariables } from "../project/messages/field-variables.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import { type AiCall, answerFile } from "../runs/calls.ts";
import { type Failure, failureAt, type Plan } from "../runs/entries.ts";
import { attemptLogName, readRunMessage } from "../runs/folders.ts";
import { isPastRoutine } from "../runs/state.ts";
import { type Edits, editsOf } from "../workspace/edits.ts";
import { fromRoot, listUncommitted, storeFiles } from "../workspace/repository.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { charge } from "./budget.ts";
import { stopIfUnstartable } from "./check-start.ts";
import { Stopped } from "./events.ts";
import { dropRepeatedFollowUps, listOutbox, returnHeldFollowUps, setOutboxAside } from "./follow-ups.ts";
import { hasHook, runHook } from "./hooks.ts";
import type { Run, Work } from "./job.ts";
import { stopIfWorkIsLost } from "./ledger-guard.ts";
import { askReviewer } from "./reviewer.ts";
import { stopIfSignalled, tryOrWarn } from "./runner.ts";
import { configOf, logAndShow, openLog, runQuietly, runThroughLimits, type StepResult } from "./step.ts";
import { attemptVariables } from "./variables.ts";

const planOf = (run: Run): Plan => run.journal.state.plan as Plan;
const variablesOf = (run: Run): Env => attemptVariables(run, run.journal.state.attempts.length + 1);
const exitReason = (code: number): string => `the routine exited with code ${code}`;

/** The attempt's log stays open until the result is disposed of. */
export function startAttempt(run: Run): Disposable {
  const { id, runner, journal } = run;
  const { routine, maxAttempts } = planOf(run);
  stopIfSignalled(runner);
  const attempt = journal.state.attempts.length + 1;
  const name = attemptLogName(journal.state.earlierLogs + attempt);
  runner.emit({ type: "attempt_started", id, routine, attempt, max_attempts: maxAttempts });
  journal.append({ type: "attempt_started", log: name });
  setOutboxAside(run);
  const log = openLog(run, name);
  return {
    [Symbol.dispose]() {
      logEnd(run);
      log[Symbol.dispose]();
    },
  };
}

export async function beforeEach(run: Run): Promise<Failure | undefined> {
  if (isPastRoutine(run.journal.state)) return undefined;
  const worktree = hasHook(run, "beforeEach") ? run.worktree : undefined;
  const before = worktree && (await storeUncommitted(worktree));
  const failure = await runHook(run, "beforeEach", () => variablesOf(run));
  if (failure?.stop) throw new Stopped({ kind: "ai", problem: failure.stop.problem });
  if (failure) return { stage: "beforeEach", exitCode: failure.exitCode, reason: failure.reason };
  if (worktree && before) await noteHookFiles(run, worktree, before);
  return undefined;
}

/** What the hook has written lands with the work, but is no sign that the AI did any. */
async function noteHookFiles({ journal }: Run, worktree: Worktree, before: Map<string, string>): Promise<void> {
  // A file of an earlier attempt's stays the AI's work, even if the hook has formatted it.
  const isWork = (path: string): boolean =>
    (before.has(path) || !!worktree.state.changes?.files.includes(path)) && !journal.state.hookFiles?.[path];
  const written = [...(await storeUncommitted(worktree))].filter(([path, entry]) => entry !== before.get(path));
  journal.append({ type: "hook_files", files: Object.fromEntries(written.filter(([path]) => !isWork(path))) });
}

async function storeUncommitted({ repo, state }: Worktree): Promise<Map<string, string>> {
  const inWorktree = { ...repo, top: state.top };
  const stored = await storeFiles(inWorktree, [...(await listUncommitted(inWorktree, [])).keys()]);
  return new Map([...stored].map(([path, entry]) => [fromRoot(repo, path), entry]));
}

export async function runRoutine(run: Run, work: Work): Promise<Failure | undefined> {
  const { runner } = run;
  const { timeoutS } = planOf(run);
  await run.workspace.startWork();
  run.routineStartedAt = runner.clock.now();
  run.log?.line(`start ${localTime(run.routineStartedAt)}`);
  // Only the routine starts again after a wait, so what the hook has sent stays in the outbox.
  const sentByHook = configOf(run).hooks.beforeEach ? listOutbox(run) : [];
  let starts = 0;
  const result = await runThroughLimits(
    run,
    async () => {
      if (starts++ > 0) {
        setOutboxAside(run, sentByHook, run.waited);
        run.log?.line(`resumed ${localTime(runner.clock.now())}`);
      }
      returnHeldFollowUps(run);
      const command = await work.command(run);
      const timeoutMs = timeoutS ? timeoutS * SECOND : undefined;
      return { ...command, env: { ...variablesOf(run), ...command.env }, timeoutMs, onOutput: logAndShow(run) };
    },
    work.callsAi,
  );
  if (result.stop) throw new Stopped({ kind: "ai", problem: result.stop.problem });
  dropRepeatedFollowUps(run, result.calls);
  const { exitCode, endedBy } = result;
  // A worktree still has that work, so a routine that has passed there stops only at its landing.
  if (!run.worktree || exitCode !== 0) stopIfWorkIsLost(run);
  if (endedBy) return failureAt("routine", `timed out after ${formatDuration((timeoutS ?? 0) * SECOND)}`);
  const last = result.calls.findLast((call) => !call.read_only || call.outcome === "failed");
  const blocked = last && blockedFault(readText(answerFile(run.dir, last.number ?? 0)) ?? "");
  if (blocked) return { stage: "blocked", exitCode: exitCode || 1, reason: blocked + denials(result.calls, blocked) };
  return exitCode === 0
    ? undefined
    : { stage: "routine", exitCode, reason: statedReason(result) ?? exitReason(exitCode) };
}

/** `calls` are those that the routine made. */
export async function firstFailingGate(run: Run, gates: Gate[], calls: AiCall[] = []): Promise<Failure | undefined> {
  const { id, runner, journal, workspace, worktree } = run;
  const runCheck: Attempt["runCheck"] = async (command, { env, timeoutMs, mayFail }) => {
    runner.emit({ type: "check_started", id, command });
    run.log?.line(`check: ${command}`);
    const { inheritsCheck } = planOf(run);
    const author = inheritsCheck && readRunMessage(runner.project, inheritsCheck.id);
    const fields = author && fieldVariables(author).variables;
    const step = { env: { ...variablesOf(run), ...fields, ...env }, timeoutMs, mayFail, endsLeftovers: true };
    // The check runs the AI's code, which can reach decree's files as well.
    const guard = attempt.edited && !worktree ? guardOwnFiles(runner.project, journal) : undefined;
    const result = await runQuietly(run, command, step).finally(guard?.end);
    // A check whose AI could not judge has said nothing about the work.
    if (result.stop) throw new Stopped({ kind: "ai", problem: result.stop.problem });
    if (!mayFail) stopIfUnstartable(run, command, result);
    attempt.lastOutput = result.output;
    return result;
  };
  let edits: Promise<Edits> | undefined;
  const flags: Flag[] = [...(journal.state.judging?.flags ?? [])];
  const attempt: Attempt = {
    project: runner.project,
    runDir: run.dir,
    message: run.message,
    plan: planOf(run),
    workspace,
    worktree,
    get state() {
      return journal.state;
    },
    calls,
    task: run.job.work?.task,
    edited: calls.some((call) => !call.read_only),
    edits() {
      edits ??= editsOf(runner.project, journal, worktree);
      return edits;
    },
    flag: (kind, text) => void flags.push({ kind, text }),
    runCheck,
    leaveRoutine: () => journal.append({ type: "judging", flags: [...flags] }),
    askReviewer(prompt) {
      if (!journal.state.judging) attempt.leaveRoutine();
      return askReviewer(run, prompt);
    },
    note: (text) => journal.append({ type: "note", text }),
    stop(problem) {
      throw new Stopped({ kind: "ai", problem });
    },
  };
  for (const gate of gates) {
    const failure = await gate(attempt);
    if (failure) return { ...failure, reason: failure.reason + denials(journal.state.calls) };
  }
  const denied = denials(calls.filter((call) => !call.read_only));
  if (denied) flags.push({ kind: "denied", text: `The work passed, though ${denied.slice(2)}` });
  // A failed attempt's flags would tell of work that is gone, so they count only now.
  for (const flag of flags) journal.append({ type: "flag", flag });
  return undefined;
}

/** Fixes the attempt's outcome. After this, no signal, crash or full disk changes it. */
export async function endAttempt(run: Run, failure: Failure | undefined): Promise<void> {
  const { runner, journal } = run;
  journal.append({ type: "attempt_ended", failure: failure && { ...failure, reason: maskSecrets(failure.reason) } });
  charge(run);
  const told = failure && failure.stage !== "beforeEach" && failure.reason !== exitReason(failure.exitCode);
  if (told) tryOrWarn(runner, () => run.log?.line(failure.reason));
  logEnd(run);
  await run.workspace.stopWork(`attempt-${journal.state.attempts.length}`);
}

export async function afterEach(run: Run, work: Work): Promise<void> {
  const { id, runner, journal } = run;
  const { failure, attempts } = journal.state;
  const { maxAttempts } = planOf(run);
  if (failure?.stage === "beforeEach") return;
  try {
    const failed = await runHook(run, "afterEach", () => ({
      ...attemptVariables(run, attempts.length),
      DECREE_ROUTINE_EXIT_CODE: String(failure?.exitCode ?? 0),
      DECREE_FINAL_ATTEMPT: attempts.length === maxAttempts || failure?.stage === "blocked" ? "true" : undefined,
    }));
    if (failed) journal.append({ type: "flag", flag: { kind: "hook_failed", text: failed.reason } });
  } catch (error) {
    const problem = problemOf(error);
    if (problem) runner.warnOnce(problem);
    else if (!(error instanceof Stopped)) throw error;
  }
  if (!failure) return;
  await work.afterFailure?.(failure);
  runner.emit({
    type: "attempt_failed",
    id,
    attempt: attempts.length,
    max_attempts: maxAttempts,
    reason: failure.reason,
    blocked: failure.stage === "blocked" || undefined,
  });
}

function logEnd(run: Run): void {
  const { runner, routineStartedAt } = run;
  if (routineStartedAt === undefined) return;
  run.routineStartedAt = undefined;
  const now = runner.clock.now();
  tryOrWarn(runner, () => run.log?.line(`duration ${fixedDuration(now - routineStartedAt)} end ${localTime(now)}`));
}

/** Why its last AI call failed, or else the routine's own last line, if that begins `error:`. */
function statedReason({ calls, output }: StepResult): string | undefined {
  const last = calls.at(-1);
  const own = /^error: +(\S.*)/i.exec(lastLineOf(Bun.stripANSI(output)))?.[1];
  const reason = last?.outcome === "failed" ? last.reason : own && cut(own, 300);
  const denied = denials(calls, reason);
  return reason === undefined && denied === "" ? undefined : (reason ?? "the routine failed") + denied;
}

/** A denied action is the likeliest cause of a failure, and the one with the simplest fix. */
function denials(calls: AiCall[], alreadySaid = ""): string {
  const denied = [...new Set(calls.flatMap((call) => call.denied ?? []))].filter((each) => !alreadySaid.includes(each));
  return denied.length === 0 ? "" : `; the AI was denied: ${someOf(denied, 3)}`;
}
