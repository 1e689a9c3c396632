import { existsSync, mkdirSync } from "node:fs";
import { orProblem } from "../os/user-error.ts";
import { ledgerCopy } from "../project/ledger.ts";
import { saveProgress } from "../project/run-record.ts";
import { messageFile } from "../project/runs.ts";
import { ensureShim } from "./environment.ts";
import type { Run } from "./job.ts";
import { putInInbox, writeMessage } from "./open-run.ts";
import { noteDoing, type Runner } from "./runner.ts";

const LOOK_MS = 200;

/** A routine may delete decree's ignored folders, with `git clean -fdx` for one. The run goes on regardless. */
export function restoreFolders(runner: Runner, run: Run): void {
  if (existsSync(messageFile(run.dir))) return;
  writeMessage(run);
  ensureShim(runner.project);
  mkdirSync(runner.project.outbox, { recursive: true });
  if (run.progress.attempt_log.length > 0) saveProgress(run.dir, run.progress);
  for (const queued of [...(run.job.inboxName ? [run] : []), ...(run.job.step?.waiting ?? [])]) {
    if (!existsSync(`${runner.project.inbox}/${queued.inboxName}`)) putInInbox(runner, queued);
  }
}

/** The routine may go on for hours after that, and meanwhile locks must hold and a crash must be recovered from. */
export function keepRestoring(runner: Runner, run: Run): Disposable {
  const { project } = runner;
  const look = (): void => {
    if (!existsSync(project.dir)) return;
    // Only once the whole folder has gone: a new file in it would make the deleting fail.
    if (!existsSync(project.runs)) restoreFolders(runner, run);
    if (existsSync(ledgerCopy(project))) return;
    noteDoing(runner, {});
    runner.ledger.guardAgain();
    ensureShim(project);
    runner.onStateLost?.();
  };
  const timer = setInterval(() => orProblem(look), LOOK_MS);
  return { [Symbol.dispose]: () => clearInterval(timer) };
}
