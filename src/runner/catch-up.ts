// Before work lands, it is put on the branch as that is now, and for a task on the board as the checkout has it.

import { checkGate } from "../gates/check.ts";
import { withoutProgress } from "../gates/task.ts";
import { shellWord, someOf } from "../os/text.ts";
import { type Failure, failureAt, type WorktreeState } from "../runs/entries.ts";
import { isPastRoutine } from "../runs/state.ts";
import { differencesBetween, findClashes, isOnBoard, startFrom } from "../workspace/board-copy.ts";
import {
  type Difference,
  makeCommit,
  nameFiles,
  pathsOf,
  type Repository,
  readEntries,
  tipOf,
  toText,
} from "../workspace/repository.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { beforeEach, firstFailingGate } from "./attempt.ts";
import { commitMessage } from "./commit-message.ts";
import { withGit } from "./events.ts";
import type { Run, Work } from "./job.ts";
import { prepareWorktree, setupGate } from "./worktree-setup.ts";

/** Brings the work up to date with the branch and the board. Returns why it must go back to the routine, if it must. */
export async function catchUp(run: Run, worktree: Worktree): Promise<Failure | undefined> {
  const { repo } = worktree;
  const { base, saved = base, board } = worktree.state;
  const tip = await tipOf(repo);
  if (!board) return tip === base ? undefined : rebase(run, worktree, { base: tip, start: tip });
  const [now, ours] = await Promise.all([startFrom(repo, tip, board), splitChanges(worktree, saved)]);
  const theirs = await splitChanges(worktree, now.base);
  const opposed = findClashes(ours.board, theirs.board);
  const clashes = opposed.length > 0 ? findClashes(ours.board, await withoutUndoneClaims(worktree, theirs.board)) : [];
  if (opposed.length === 0 && (theirs.code.length === 0 || ours.code.length === 0)) {
    return void worktree.update({ board: now.board });
  }
  const unopposed = ours.board.filter((each) => !clashes.includes(each));
  const [code, onto] = await Promise.all([commitOf(repo, base, ours.code), commitOf(repo, now.base, unopposed)]);
  const clash = clashes.length > 0 ? await describeClashes(run, worktree, clashes) : undefined;
  // The board may move again while the check runs.
  return (await rebase(run, worktree, now, { code, onto, clash })) ?? catchUp(run, worktree);
}

/** `git stash` takes a task's uncommitted In Progress along, which is no person's edit of the task. */
async function withoutUndoneClaims({ repo, state }: Worktree, changes: Difference[]): Promise<Difference[]> {
  const uncommitted = await differencesBetween(repo, state.board?.tip ?? state.base, state.base);
  const committed = new Map(uncommitted.map(({ path, before }) => [path, before]));
  const undone = changes.filter(({ path, before, after }) => before && after && after === committed.get(path));
  const texts = readEntries(
    repo,
    undone.flatMap(({ before, after }) => [before, after]),
  );
  const wordsOf = (entry: string): string => withoutProgress(toText(texts.get(entry) ?? ""));
  return changes.filter((each) => !undone.includes(each) || wordsOf(each.before) !== wordsOf(each.after));
}

/** How a commit differs from the run's base, on the board and elsewhere. */
async function splitChanges(
  { repo, state }: Worktree,
  commit: string,
): Promise<Record<"board" | "code", Difference[]>> {
  const changes = await differencesBetween(repo, state.base, commit);
  const { board = [], code = [] } = Object.groupBy(changes, ({ path }) =>
    isOnBoard(state.board, path) ? "board" : "code",
  );
  return { board, code };
}

async function commitOf(repo: Repository, parent: string, changes: Difference[], message = ""): Promise<string> {
  const entries = changes.map(({ path, after }): [string, string] => [path, after]);
  return entries.length > 0 ? (await makeCommit(repo, { message, parents: [parent], entries })).commit : parent;
}

/** Says which of the run's changes to the board clash, and logs their diff so that the AI can make them again. */
async function describeClashes(run: Run, { repo, state, git }: Worktree, clashes: Difference[]): Promise<string> {
  const paths = pathsOf(clashes);
  const diff = ["--literal-pathspecs", "diff-tree", "-p", state.base, `${state.saved}`];
  const dropped = await git([...diff, "--", ...paths.map(toText)]);
  run.log?.line(`these changes to the board were taken out:\n${toText(dropped)}`);
  return `someone else has changed the same task on the board, or has taken its id: ${nameFiles(repo, paths)}. The board here now has their version. Read it, and make the changes again that still apply; create a new task anew`;
}

/** A task's code alone is merged, `onto` the new base with those of its changes to the board that still hold. */
type TaskWork = { code: string; onto: string; clash?: string };

/** Puts the work on a new base, and checks it again there: a clean merge proves nothing. */
async function rebase(
  run: Run,
  worktree: Worktree,
  to: Pick<WorktreeState, "base" | "start" | "board">,
  task?: TaskWork,
): Promise<Failure | undefined> {
  const before = worktree.state;
  const tip = to.base;
  const text = `The branch has moved, so ${run.id} is put on its new tip and checked again.`;
  if (!task?.clash) run.journal.append({ type: "note", text });
  const { commit, conflicts } = await putOn(worktree, tip, task);
  // The journal keeps the old base until the outcome is known, so a kill means only that this is done again.
  const moved = { ...to, saved: commit };
  if (before.earlier && !task) moved.start = await earlierStepsOn(worktree, tip, commit, conflicts);
  const failure =
    conflicts.length > 0
      ? conflictIn(conflicts)
      : task?.clash
        ? undefined
        : await worktree.pretending(moved, () => firstFailingGate(run, [() => setupGate(run, worktree), checkGate]));
  const reason = [task?.clash, failure && `the branch has moved, and on its new tip ${failure.reason}`]
    .filter(Boolean)
    .join(". Also, ");
  worktree.update({ ...moved, checked: !reason, conflicts });
  await worktree.save(commit);
  return reason ? { exitCode: 1, ...failure, stage: "landing", reason } : undefined;
}

/** Makes the saved work one commit on top of `tip`, conflict markers and all, and leaves the worktree there. */
async function putOn(
  worktree: Worktree,
  tip: string,
  task?: TaskWork,
): Promise<{ commit: string; conflicts: string[] }> {
  const { git, state } = worktree;
  await worktree.open();
  const conflicts = await worktree.rebase(task?.code ?? state.saved, task?.onto ?? tip);
  if (conflicts.length > 0) await git(["add", "--all"]);
  const [tree, tipTree, saved] = await Promise.all([
    git(["write-tree"]),
    git(["rev-parse", `${tip}^{tree}`]),
    git(["cat-file", "commit", state.saved ?? tip]),
  ]);
  const message = saved.replace(/^.*?\n\n/s, "");
  const commit = tree === tipTree ? tip : (await git(["commit-tree", "-p", tip, tree.trim()], message)).trim();
  await git(["update-ref", "--no-deref", "HEAD", commit]);
  return { commit, conflicts };
}

/** Whether a landing has sent the work back to a script that cannot mend it, and would make its change twice. */
export function wouldRepeatItself({ journal: { state } }: Run, work: Work): boolean {
  const wasSentBack = state.worktree?.conflicts !== undefined && !state.worktree.checked;
  return wasSentBack && state.calls.every((call) => call.read_only) && work.mends?.() === false;
}

/** Takes the run's own work out, so that its script starts from the branch's new tip and the chain's earlier steps. */
export async function startOver(run: Run, worktree: Worktree, work: Work): Promise<Failure | undefined> {
  const { returns, returned, earlier } = worktree.state;
  const conflicts = await withGit("prepare the worktree", async () => {
    await worktree.stopWork("returned");
    await worktree.reset("");
    worktree.update({ returns, returned });
    await worktree.open();
    return earlier ? startOnTip(worktree) : [];
  });
  if (conflicts.length > 0) worktree.update({ conflicts });
  if (conflicts.length === 0) {
    await prepareWorktree(run, work);
    // The files that the hook wrote have gone with the work.
    return Object.keys(run.journal.state.hookFiles ?? {}).length > 0 ? beforeEach(run) : undefined;
  }
  const wayOut = `Take the other change off the branch and retry, or pass over this step with \`decree skip ${shellWord(run.id)}\``;
  const reason = `there is a conflict in ${someOf(conflicts, 20)} with an earlier step's work, which this script cannot mend`;
  return failureAt("landing", `${reason}. ${wayOut}`);
}

/** A dead step that is retried must see what a person has committed to mend it. A conflict waits for the landing. */
export async function catchUpRetriedStep({ worktree, journal: { state } }: Run): Promise<void> {
  if (!worktree?.state.earlier || state.earlierLogs === 0 || isPastRoutine(state)) return;
  const { opened, saved, start, base, board } = worktree.state;
  if (board || (opened && saved !== start) || base === (await worktree.tip())) return;
  await withGit("prepare the worktree", async () => {
    await worktree.open();
    if ((await startOnTip(worktree)).length > 0) await worktree.restore();
  });
}

/** Has a step that has no work yet start from the chain's earlier steps on the branch's tip, unless files conflict. */
async function startOnTip(worktree: Worktree): Promise<string[]> {
  const tip = await worktree.tip();
  const { commit, conflicts } = await putOn(worktree, tip);
  if (conflicts.length === 0) worktree.update({ base: tip, start: commit, saved: commit });
  return conflicts;
}

function conflictIn(files: string[]): Failure {
  const reason = `there is a conflict in ${someOf(files, 20)}. Resolve it in those files, keeping what both sides meant`;
  return failureAt("landing", reason);
}

/** A task that is handed on gets to its next assignee, even if the code that came with it cannot land. */
export function keepOnlyBoard(run: Run, worktree: Worktree, { reason }: Failure): Promise<undefined> {
  return withGit("commit the work", async () => {
    await worktree.stopWork("handed-on");
    const { base, saved = base } = worktree.state;
    const { board, code } = await splitChanges(worktree, saved);
    const lost =
      code.length > 0
        ? `; its changes to ${nameFiles(worktree.repo, pathsOf(code))} are in commit ${saved.slice(0, 12)}`
        : "";
    const text = `The task was handed on, and only the board has landed, since ${reason}${lost}.`;
    run.journal.append({ type: "flag", flag: { kind: "hand_over", text } });
    await worktree.save(await commitOf(worktree.repo, base, board, commitMessage(run)));
    return void (await worktree.restore());
  });
}

/** The part of a rebased chain that its earlier steps have passed, which the last step's gates must not judge again. */
async function earlierStepsOn(
  { repo, state }: Worktree,
  tip: string,
  rebased: string,
  conflicts: string[],
): Promise<string> {
  const [own, all] = await Promise.all([
    differencesBetween(repo, state.start, state.saved ?? state.start),
    differencesBetween(repo, tip, rebased),
  ]);
  const open = new Set([...own.map(({ path }) => toText(path)), ...conflicts]);
  return commitOf(
    repo,
    tip,
    all.filter(({ path }) => !open.has(toText(path))),
  );
}
