// Gets a run its worktree, and gets that ready for each attempt.

import { existsSync, rmSync, writeFileSync } from "node:fs";
import { captureChild, type Env, succeeded } from "../os/child.ts";
import { KIB, statIfReadable } from "../os/files.ts";
import { currentBranch } from "../os/git.ts";
import { cut, lastLineOf, shellWord, someOf } from "../os/text.ts";
import { HOUR } from "../os/time.ts";
import { type Problem, problemOrThrow } from "../os/user-error.ts";
import { isInDecreeFolder, type Project, withQueueLock } from "../project/layout.ts";
import { committedNames, readLedger } from "../project/migrations/ledger.ts";
import { readReceipt } from "../project/migrations/receipts.ts";
import { chainOf } from "../project/queue/inbox.ts";
import { changedFiles, recordsOfChain, unlandedWork } from "../runs/chain.ts";
import { type BoardPlace, type Failure, failureAt } from "../runs/entries.ts";
import { DIFF, messageFile, runFolder } from "../runs/folders.ts";
import { runsOfMigration } from "../runs/lookup.ts";
import { migrationOf } from "../runs/origin.ts";
import { recordFile } from "../runs/record.ts";
import { isOnBoard, startFrom } from "../workspace/board-copy.ts";
import { openCheckout } from "../workspace/checkout.ts";
import { whyNoRunCanStart } from "../workspace/landing.ts";
import {
  findRepository,
  fromRoot,
  listUncommitted,
  nameFiles,
  type Repository,
  tipOf,
} from "../workspace/repository.ts";
import { findEditedDependencies, findSetup } from "../workspace/setup.ts";
import { openWorktree, type Worktree } from "../workspace/worktree.ts";
import { chooseWorktree, gitFolderOf } from "../workspace/worktree-folders.ts";
import { unlockCheckout } from "./checkout-lock.ts";
import { Stopped } from "./events.ts";
import type { Run, Work } from "./job.ts";
import { pauseWhile } from "./pause.ts";
import { stopIfSignalled } from "./runner.ts";
import { requireSandbox, withSandboxInCheckout } from "./sandbox.ts";
import { configOf, runQuietly, type StepResult } from "./step.ts";

const stopFor = (problem: Problem): Stopped => new Stopped({ kind: "setup", problem });

/** Runs git's part of a run. If git fails, that says nothing about the work, which is kept. */
export async function withGit<T>(doing: string, steps: () => Promise<T>): Promise<T> {
  try {
    return await steps();
  } catch (error) {
    const problem = problemOrThrow(error);
    const next = problem.next ?? "Put that right, then run decree again. Any work so far is kept.";
    throw stopFor({ ...problem, cause: `could not ${doing}: ${problem.cause}`, next });
  }
}

/** Gives the run a worktree if its plan asks for one. While it works there, other runners may have the checkout. */
export async function enterWorktree(run: Run, work?: Work): Promise<void> {
  const { runner, journal } = run;
  const { base, saved, opened, checked, earlier } = journal.state.worktree ?? {};
  // A run that stopped before any work starts anew, since the fix may have been a commit or another setting.
  if (base && !checked && !earlier && (!opened || saved === base)) {
    journal.append({ type: "worktree" });
    [run.workspace, run.worktree] = [openCheckout(runner.project, journal), undefined];
  }
  if (!run.worktree && journal.state.plan?.workspace === "worktree") await withGit("make a worktree", () => claim(run));
  if (run.worktree) {
    unlockCheckout(runner);
    await withGit("make a worktree", run.worktree.open);
  }
  requireSandbox(run, work);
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
async function checkUncommitted({ runner, job }: Run, repo: Repository, board?: BoardPlace): Promise<void> {
  const { project, worktrees } = runner;
  const ledger = readLedger(project);
  if (worktrees.ledgerSize === ledger.names.size) return;
  // One worker of a team looks for all.
  if (job.origin.kind === "task") worktrees.ledgerSize = ledger.names.size;
  const uncommitted = [...(await listUncommitted(repo, [])).keys()].flatMap((path) =>
    isOnBoard(board, path) ? [] : fromRoot(repo, path),
  );
  const { own = [], files = [] } = Object.groupBy(uncommitted, (path) => (isInDecreeFolder(path) ? "own" : "files"));
  for (const name of migrationOf(job.origin) && files.length > 0 ? uncommittedMigrations(project, own) : []) {
    const left = files.filter(changedBy(project, name));
    const cause = `the work of ${name} lies uncommitted in the checkout, so a worktree would lack it: ${someOf(left)}`;
    if (left.length > 0) throw stopFor({ cause, next: "Commit that work, then run `decree process` again." });
  }
  if (files.length > 0)
    runner.emit({ type: "note", text: `Runs in a worktree do not see these uncommitted files: ${someOf(files)}` });
  worktrees.ledgerSize = ledger.names.size;
}

/** The processed migrations whose line or receipt is not committed. `paths` are decree's own uncommitted files. */
function uncommittedMigrations(project: Project, paths: string[]): string[] {
  const ledger = readLedger(project);
  const byReceipt = paths.flatMap((path) => /^\.decree\/receipts\/(.+)\.json$/s.exec(path)?.[1] ?? []);
  const committed = paths.includes(".decree/processed.md") ? committedNames(project) : ledger.names;
  return [...new Set([...byReceipt.filter(ledger.has), ...ledger.names.difference(committed)])];
}

/** A run with no snapshots has no list of its files, so there a file counts if it was last written while the run worked. */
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

/** Before each attempt: brings the worktree to the saved work, with its dependencies, and sees that it can pass at all. */
export async function prepareWorktree(run: Run, work: Work): Promise<void> {
  const { worktree, journal } = run;
  if (!worktree || worktree.state.checked) return;
  if (journal.state.attempts.length > 0) await withGit("prepare the worktree", worktree.open);
  const { saved, base } = worktree.state;
  // Work that was cut off may be half done, so its setup waits for the check.
  const failure = saved === undefined ? undefined : await runSetup(run, worktree);
  if (failure && saved === base) throw stopFor(setupProblem(failure));
  const check = journal.state.plan?.projectCheck;
  if (saved !== base || !check || !work.callsAi?.()) return;
  // The other workers wait for the first one's result.
  const { worktrees } = run.runner;
  const trial = Promise.allSettled([worktrees.trial]).then(() => tryCheckFirst(run, worktree, check));
  worktrees.trial = trial;
  await trial;
}

/** Runs `setup` if it or a lockfile has changed. Returns why it failed, unless there is no lockfile yet. */
async function runSetup(run: Run, worktree: Worktree): Promise<string | undefined> {
  const { command, lockfiles, sum } = findSetup(worktree.state.top, worktree.dir, configOf(run).setup);
  if (!command || sum === worktree.contents().setupSum) return undefined;
  // An install script would otherwise point the repository's shared hooks at this worktree.
  const at = Number(run.runner.env.GIT_CONFIG_COUNT ?? 0);
  const hooks = {
    GIT_CONFIG_COUNT: `${at + 1}`,
    [`GIT_CONFIG_KEY_${at}`]: "core.hooksPath",
    [`GIT_CONFIG_VALUE_${at}`]: `${worktree.state.top}/../hooks`,
  };
  worktree.contents({ setupSum: undefined });
  const result = await runCommand(run, "setup", command, { CI: "true", HUSKY: "0", ...hooks });
  await withGit("clean the worktree", worktree.restore);
  writeFileSync(setupStamp(worktree), sum);
  const failure = succeeded(result) ? undefined : `\`${cut(command, 200)}\` ${describeExit(result)}`;
  if (!failure || lockfiles.length === 0) worktree.contents({ setupSum: failure ? undefined : sum });
  if (!failure || lockfiles.length > 0) return failure;
  run.runner.warnOnce({ cause: `the setup failed, which may be because there is no lockfile yet: ${failure}` });
  return undefined;
}

const setupStamp = ({ repo, state }: Worktree): string => `${gitFolderOf(repo, state.top)}/decree-setup`;

/** A package that the AI patched, or installed without saving it, does not land, so the check must not see it. */
export async function discardEditedDependencies(run: Run, worktree: Worktree): Promise<void> {
  const configured = configOf(run).setup;
  const setup = findSetup(worktree.state.top, worktree.dir, configured);
  const { setupSum } = worktree.contents();
  if (!setup.command || setup.sum !== (setupSum ?? setup.sum)) return;
  // With no sum, a gate has moved files away, and an installer such as pnpm would not miss them.
  const edited = await findEditedDependencies(worktree.dir, setup, setupSum && setupStamp(worktree));
  if (edited.length === 0) return;
  const text = "Installed dependencies were changed, and the lockfile was not, so they are installed again.";
  run.runner.emit({ type: "note", text });
  run.log?.line(text);
  worktree.contents({ setupSum: undefined });
  // Only a derived command is known to make these folders anew.
  for (const folder of configured === undefined ? edited : []) rmSync(folder, { recursive: true, force: true });
}

function setupProblem(failure: string): Problem {
  const next =
    "Correct `setup` in .decree/config.yml (empty for none), or commit what it needs. Then run decree again.";
  return { cause: `the worktree's setup failed: ${failure}`, next };
}

/** Runs the check before any work, once in a runner's life. One that passes only in the checkout would fail every attempt. */
async function tryCheckFirst(run: Run, worktree: Worktree, check: string): Promise<void> {
  const { project, worktrees, bash, env, signal } = run.runner;
  if (!worktrees.redChecks.has(check)) {
    const result = await runCommand(run, "trying the check first", check, { CI: "true" });
    await withGit("clean the worktree", worktree.restore);
    const inCheckout = {
      argv: withSandboxInCheckout(run, [bash, "-c", check]),
      cwd: project.root,
      env: { ...env, CI: "true" },
      signal,
      timeoutMs: HOUR,
      endsLeftovers: true,
    };
    const passesThere = !succeeded(result) && succeeded(await captureChild(inCheckout, KIB));
    stopIfSignalled(run.runner);
    if (passesThere) throw stopFor(await whatWorktreeLacks(run, worktree, check));
    worktrees.redChecks.set(check, !succeeded(result));
    const cause = `the check fails before any work, here and in the checkout, so the AI is told to mend it: ${cut(check, 200)}`;
    const next = "If it only needs to write outside the worktree, list that path in `sandbox`.";
    if (!succeeded(result)) run.runner.warnOnce({ cause, next: run.journal.state.plan?.sandbox ? next : undefined });
  }
  if (worktrees.redChecks.get(check)) worktree.update({ startedRed: true });
}

async function whatWorktreeLacks({ id }: Run, { repo, git }: Worktree, check: string): Promise<Problem> {
  const status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"];
  const listing = await git(["-C", repo.top, ...status]);
  const rows = listing.split("\0").filter((row) => row && !/(^.. |\/)\.decree\//.test(row));
  const listed = (ignored: boolean): string[] =>
    rows.flatMap((row) => (row.startsWith("!!") === ignored ? row.slice(3) : []));
  const named = (ignored: boolean): string => nameFiles(repo, listed(ignored)) || "none";
  const next = [
    `If it needs dependencies or a build, set \`setup\` in .decree/config.yml. If it needs an ignored file (${named(true)}),`,
    `name it in .worktreeinclude. If it needs an uncommitted one (${named(false)}), commit it. \`decree log ${shellWord(id)}\` has its output.`,
  ];
  return {
    cause: `the check passes in the checkout, but fails in a fresh worktree: ${cut(check, 200)}`,
    next: next.join(" "),
  };
}

/** The check runs with the dependencies that the commit's lockfiles name. */
export async function setupGate(run: Run, worktree: Worktree): Promise<Failure | undefined> {
  const failure = run.journal.state.plan?.check ? await runSetup(run, worktree) : undefined;
  if (!failure) return undefined;
  const { lockfiles } = findSetup(worktree.state.top, worktree.dir, configOf(run).setup);
  const { base, saved = base } = worktree.state;
  const paths = [...lockfiles, ":(top,glob)**/package.json"];
  const changed = await worktree.git(["-C", worktree.dir, "diff", "--name-only", base, saved, "--", ...paths]);
  if (!changed) throw stopFor(setupProblem(failure));
  const what = /^(.*\/)?(?!package\.json$)[^/\n]+$/m.test(changed)
    ? "the lockfile"
    : "package.json, but not the lockfile,";
  return failureAt("setup", `the setup failed after ${what} changed: ${failure}`);
}

function runCommand(run: Run, label: string, command: string, env: Env): Promise<StepResult> {
  run.runner.emit({ type: "note", text: `${label}: ${command}` });
  run.log?.line(`${label}: ${command}`);
  // A setup may start what the work needs, such as a database.
  return runQuietly(run, command, { env, timeoutMs: HOUR, endsLeftovers: label !== "setup" });
}

export function describeExit({ exitCode, endedBy, output }: StepResult): string {
  // husky and npm end with lines that say only that something failed.
  const text = Bun.stripANSI(output).replace(/^husky - .* \(code \d+\)$/gm, "");
  const said = cut(/^npm (?:error|ERR!) (?!code )(\S.*)/m.exec(text)?.[1] ?? lastLineOf(text.trim()), 200);
  return endedBy ? "took over an hour" : `exited with code ${exitCode}${said && ` (${said})`}`;
}
