// Gets a worktree ready for an attempt and for its check: its dependencies, and a first try of that check.

import { rmSync, writeFileSync } from "node:fs";
import { captureChild, type Env, succeeded } from "../os/child.ts";
import { KIB } from "../os/files.ts";
import { cut, shellWord } from "../os/text.ts";
import { HOUR } from "../os/time.ts";
import type { Problem } from "../os/user-error.ts";
import { isInDecreeFolder } from "../project/layout.ts";
import { type Failure, failureAt } from "../runs/entries.ts";
import { nameFiles } from "../workspace/repository.ts";
import { findEditedDependencies, findSetup } from "../workspace/setup.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { gitFolderOf } from "../workspace/worktree-folders.ts";
import { setupStop, withGit } from "./events.ts";
import type { Run, Work } from "./job.ts";
import { stopIfSignalled } from "./runner.ts";
import { withSandboxInCheckout } from "./sandbox.ts";
import { configOf, describeExit, runQuietly, type StepResult } from "./step.ts";

/**
 * Before each attempt: brings the worktree to the saved work, with its dependencies, and sees that it can pass at all.
 */
export async function prepareWorktree(run: Run, work: Work): Promise<void> {
  const { worktree, journal } = run;
  if (!worktree || worktree.state.checked) return;
  if (journal.state.attempts.length > 0) await withGit("prepare the worktree", worktree.open);
  const { saved, base } = worktree.state;
  // Work that was cut off may be half done, so its setup waits for the check.
  const failure = saved === undefined ? undefined : await runSetup(run, worktree);
  if (failure && saved === base) throw setupStop(setupProblem(failure));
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
  await withGit("clean the worktree", () => cleanAfterSetup(run, worktree));
  writeFileSync(setupStamp(worktree), sum);
  const failure = succeeded(result) ? undefined : `\`${cut(command, 200)}\` ${describeExit(result)}`;
  if (!failure || lockfiles.length === 0) worktree.contents({ setupSum: failure ? undefined : sum });
  if (!failure || lockfiles.length > 0) return failure;
  run.runner.warnOnce({ cause: `the setup failed, which may be because there is no lockfile yet: ${failure}` });
  return undefined;
}

/** What `setup` makes and git does not ignore would land with the work, so it goes. */
async function cleanAfterSetup({ runner }: Run, { repo, git, restore }: Worktree): Promise<void> {
  const made = (await git(["ls-files", "-z", "--others", "--directory", "--exclude-standard"])).split("\0");
  const paths = made.filter((path) => path && !isInDecreeFolder(path));
  const cause = `the setup made what git does not ignore, so that was removed again: ${nameFiles(repo, paths)}`;
  if (paths.length > 0) runner.warnOnce({ cause, next: "If runs need it, name it in a committed .gitignore." });
  await restore();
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

/**
 * Runs the check before any work, once in a runner's life. One that passes only in the checkout would fail every
 * attempt.
 */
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
    if (passesThere) throw setupStop(await whatWorktreeLacks(run, worktree, check));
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
  const [ignored, uncommitted] = [nameFiles(repo, listed(true)), nameFiles(repo, listed(false))];
  const next = [
    "If it needs dependencies or a build, set `setup` in .decree/config.yml.",
    ignored && `If it needs an ignored file (${ignored}), name it in .worktreeinclude.`,
    uncommitted && `If it needs an uncommitted file (${uncommitted}), commit it.`,
    `\`decree log ${shellWord(id)}\` has its output.`,
  ];
  return {
    cause: `the check passes in the checkout, but fails in a fresh worktree: ${cut(check, 200)}`,
    next: next.filter(Boolean).join(" "),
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
  if (!changed) throw setupStop(setupProblem(failure));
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
