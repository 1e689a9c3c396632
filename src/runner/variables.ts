import type { Env } from "../os/child.ts";
import { envFilesVariable } from "../os/secrets.ts";
import { printable } from "../os/text.ts";
import { fieldVariables } from "../project/messages/field-variables.ts";
import { fieldText } from "../project/messages/message.ts";
import { messageFile, runFolder } from "../runs/folders.ts";
import { migrationOf } from "../runs/origin.ts";
import { deadlineOf } from "./budget.ts";
import type { Run } from "./job.ts";
import { chainFolder } from "./pipeline.ts";

/** The variables of the routine, the gates and the hooks in this attempt. `failed` is the attempt to tell them of. */
export function attemptVariables(run: Run, attempt: number, failed = attempt - 1): Env {
  const { id, chain, seq, dir, message, runner } = run;
  const { origin, plan, attempts, holder, current, worktree } = run.journal.state;
  const { variables, warnings } = fieldVariables(message);
  for (const problem of [...message.warnings, ...warnings]) runner.warnOnce(problem);
  const previous =
    worktree?.returned && current ? { log: current.log, reason: worktree.returned } : attempts[failed - 1];
  return {
    ...variables,
    message_file: messageFile(dir),
    message_dir: dir,
    message_id: id,
    chain,
    seq: String(seq),
    DECREE_CHAIN_DIR: chainFolder(runner.project, chain, seq, dir),
    DECREE_TRIGGER: fieldText(message, "trigger"),
    DECREE_ROUTINE: plan?.routine,
    DECREE_MIGRATION: migrationOf(origin)?.name,
    DECREE_PARENT_DIR: origin.kind === "follow-up" ? runFolder(runner.project, origin.parent) : undefined,
    DECREE_TURN: `${holder.pid}-${runner.startedAt}-${runner.lock.times}`,
    DECREE_PARALLEL: runner.parallel ? "true" : undefined,
    DECREE_ATTEMPT: String(attempt),
    DECREE_MAX_RETRIES: plan && String(plan.maxAttempts),
    DECREE_MAX_ATTEMPTS: plan && String(plan.maxAttempts),
    DECREE_CHECK: plan?.check || undefined,
    DECREE_PREVIOUS_LOG: previous && `${dir}/${previous.log}`,
    // The reason may quote a routine's output, and no program starts with a NUL in its environment.
    DECREE_PREVIOUS_FAILURE: previous && printable(previous.reason ?? ""),
  };
}

/** What lets a `decree ai` call find its run. */
export function callVariables({ dir, journal, runner }: Run): Env {
  return {
    ...envFilesVariable(),
    DECREE_RUN_DIR: dir,
    DECREE_JOURNAL: journal.path,
    DECREE_DEADLINE: deadlineOf(runner)?.toString(),
  };
}
