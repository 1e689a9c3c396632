// The gates that make the work in a worktree one commit.

import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Gate, hasEdited } from "../gates/gate.ts";
import { succeeded } from "../os/child.ts";
import { MIB, readText, TICK_MS } from "../os/files.ts";
import { someOf } from "../os/text.ts";
import { HOUR } from "../os/time.ts";
import { orProblem, type Problem, problemOf, UserError } from "../os/user-error.ts";
import { failureAt } from "../runs/entries.ts";
import { hasCommitHooks } from "../workspace/git-settings.ts";
import { isSubmodule } from "../workspace/in-the-way.ts";
import {
  blobOf,
  DEPENDENCY_FOLDERS,
  type Difference,
  lstatOf,
  nameFiles,
  pathsOf,
  toText,
} from "../workspace/repository.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { commitMessage } from "./commit-message.ts";
import { withGit } from "./events.ts";
import { endsChain } from "./follow-ups.ts";
import type { Run } from "./job.ts";
import { describeExit, runStep } from "./step.ts";
import { discardEditedDependencies, setupGate } from "./worktree-setup.ts";

/** The first gate in a worktree, since the others judge what is staged. */
export const stageGate: Gate = ({ edits }) =>
  edits().then(
    () => undefined,
    (error: unknown) => {
      const cause = `${problemOf(error)?.cause ?? error}`;
      const nested = /'(.+)\/' does not have a commit checked out/.exec(cause)?.[1];
      const reason = nested ? nestedRepository(nested) : `git could not stage the work: ${cause}`;
      return failureAt("commit", reason);
    },
  );

/** The gate before the check: the work becomes one commit, which the repository's commit hooks must accept. */
export function commitGate(run: Run, worktree: Worktree): Gate {
  return async (attempt) => {
    const { edits, flag } = attempt;
    const [{ staged = [] }, edited] = [await edits(), hasEdited(attempt)];
    const large = await findLarge(worktree, staged);
    if (large.length > 0) flag("large_file", `The commit has files of over 10 MiB: ${nameFiles(worktree.repo, large)}`);
    const links = edited ? findLinksOut(worktree, staged) : [];
    if (links.length > 0)
      flag("outside_worktree", `The commit has links to what a clone would lack: ${nameFiles(worktree.repo, links)}`);
    const ignored = staged.length === 0 && !edited && endsChain(run) ? await findNewIgnored(run, worktree) : [];
    if (ignored.length > 0) {
      const files = `${nameFiles(worktree.repo, ignored)}, in ${worktree.state.top}`;
      const next = "To have them in your checkout, give the routine `workspace: checkout`.";
      flag("ignored_files", `The run wrote only files that git ignores, which do not land: ${files}. ${next}`);
    }
    attempt.leaveRoutine();
    const reason = await withGit(
      "commit the work",
      async () => (await whyUncommittable(worktree, staged)) ?? commit(run, worktree, staged),
    );
    if (reason) return failureAt("commit", reason);
    if (edited && run.journal.state.plan?.check) await discardEditedDependencies(run, worktree);
    return setupGate(run, worktree);
  };
}

/** Git LFS keeps a large file out of the commit, so the blob's size is what counts. */
async function findLarge({ repo, state, git }: Worktree, staged: Difference[]): Promise<string[]> {
  const onDisk = staged.filter(({ path }) => (lstatOf({ ...repo, top: state.top }, path)?.size ?? 0) > 10 * MIB);
  const sizes = await Promise.all(onDisk.map(({ after }) => after && git(["cat-file", "-s", blobOf(after)])));
  return onDisk.filter((_, at) => Number(sizes[at]) > 10 * MIB).map(({ path }) => path);
}

function findLinksOut({ state: { top } }: Worktree, staged: Difference[]): string[] {
  const leadsOut = (file: string): boolean => {
    const target = orProblem(() => readlinkSync(file)).value ?? "";
    return target.startsWith("/") || !`${resolve(dirname(file), target)}/`.startsWith(`${top}/`);
  };
  return pathsOf(staged.filter(({ path, after }) => after.startsWith("120000") && leadsOut(`${top}/${toText(path)}`)));
}

/** The ignored files that the routine has written, apart from installed packages and what was copied in. */
async function findNewIgnored(run: Run, worktree: Worktree): Promise<string[]> {
  const { repo, state, git } = worktree;
  const except = [...DEPENDENCY_FOLDERS, ".decree", "target"].map((name) => `:(exclude,glob)**/${name}/**`);
  const listed = await git(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", ...except]);
  const since = run.routineStartedAt ?? Number.POSITIVE_INFINITY;
  const isNewIn = (top: string, path: string): boolean =>
    (lstatOf({ ...repo, top }, path)?.ctimeMs ?? 0) + TICK_MS > since;
  // A markdown routine writes its ignored output in the checkout too.
  const isNew = (path: string): boolean => isNewIn(state.top, path) && !isNewIn(repo.top, path);
  const { included = [] } = worktree.contents();
  return listed.split("\0").filter((path) => path && !included.includes(toText(path)) && isNew(path));
}

async function whyUncommittable(worktree: Worktree, staged: Difference[]): Promise<string | undefined> {
  const { repo, state } = worktree;
  const hasMarkers = (path: string): boolean =>
    existsSync(`${state.top}/${path}`) &&
    /^<{7} .*\n[\s\S]*^>{7} /m.test(readFileSync(`${state.top}/${path}`, "latin1"));
  const unresolved = (state.conflicts ?? []).filter(hasMarkers);
  if (unresolved.length > 0) return `conflict markers are still in ${someOf(unresolved)}`;
  const modules = readText(`${state.top}/.gitmodules`);
  const nested = staged.filter(({ path, before, after }) => !before && isSubmodule(after) && !modules?.includes(path));
  if (nested.length > 0) return nestedRepository(nameFiles(repo, pathsOf(nested)));
  return modules ? whySubmodulesCannotLand(worktree, staged) : undefined;
}

/** A submodule's own files and commits are only in the worktree, and go with it. */
async function whySubmodulesCannotLand(
  { repo, state, git }: Worktree,
  staged: Difference[],
): Promise<string | undefined> {
  if (await git(["submodule", "foreach", "--quiet", "--recursive", "git status --porcelain"]))
    return "files inside a submodule were changed, and would not land with this repository's commit";
  for (const { path, after } of staged) {
    if (!isSubmodule(after) || !existsSync(`${state.top}/${toText(path)}/.git`)) continue;
    const unpublished = await git([
      "-C",
      toText(path),
      "rev-list",
      "-1",
      blobOf(after),
      "--not",
      "--remotes",
      "--tags",
    ]);
    if (unpublished)
      return `the submodule ${nameFiles(repo, [path])} is at a commit that its remote lacks, so no clone could have it`;
  }
  return undefined;
}

/** A hook's own shell, saying that a program is not on PATH. */
const MISSING_PROGRAM = /(?:pre-commit|commit-msg): (?:line )?\d+: (?:exec: )?([\w.+-]+): (?:command )?not found$/m;

/** A refusal that is a fault of the set-up, which no attempt mends. */
function faultOfHook(output: string): Problem | undefined {
  const missing = MISSING_PROGRAM.exec(output)?.[1];
  if (missing)
    return { cause: `a commit hook calls ${missing}, which is not installed`, next: "Put it on decree's PATH." };
  if (!/^fatal: ref HEAD is not a symbolic ref\s*$(?!.)/ms.test(output)) return undefined;
  const next = "Have the hook allow for a detached HEAD, as it must during a rebase.";
  return { cause: "a commit hook asks for the branch, and a run's worktree is on none", next };
}

/** Returns why the hooks refused, if they did. */
async function commit(run: Run, worktree: Worktree, staged: Difference[]): Promise<string | undefined> {
  const { hooksPath, identity } = await worktree.settings();
  // A hook's own `git add` must leave out what decree's does.
  const own = [`core.hooksPath=${hooksPath}`, `core.excludesFile=${worktree.excludesFile}`];
  const settings = [...own, "gc.auto=0", "maintenance.auto=false"].flatMap((setting) => ["-c", setting]);
  const flags = ["--quiet", "--no-gpg-sign", "--no-status", "--cleanup=whitespace", "--file=-"];
  const argv = ["git", ...settings, "commit", ...flags];
  const step = {
    argv,
    input: commitMessage(run),
    env: identity,
    timeoutMs: HOUR,
    onOutput: (chunk: Uint8Array) => run.log?.write(chunk),
    confined: true,
  };
  let result = staged.length > 0 ? await runStep(run, step) : undefined;
  // A formatting hook changes files and fails, and passes the second time.
  if (result && !succeeded(result)) {
    const restaged = await worktree.stage();
    if (!Bun.deepEquals(restaged, staged)) result = restaged.length > 0 ? await runStep(run, step) : undefined;
  }
  const hasHooks = hasCommitHooks(await worktree.settings());
  if (result && !succeeded(result)) {
    await run.runner.emit({ type: "output", id: run.id, chunk: Buffer.from(result.output) });
    if (!hasHooks) throw new UserError({ cause: `git ${describeExit(result)}` });
    const fault = faultOfHook(result.output);
    if (fault) throw new UserError({ ...fault, next: `${fault.next} Then run decree again; the work is kept.` });
    return `the repository's commit hooks refused the commit: git ${describeExit(result)}`;
  }
  await worktree.save(result ? undefined : worktree.state.base, !hasHooks);
  // What a hook left unstaged does not land, so the check must not see it.
  if (result && hasHooks) await worktree.restore();
  return undefined;
}

const nestedRepository = (folder: string): string =>
  `${folder} is a git repository of its own, so its files would not land; remove its .git`;
