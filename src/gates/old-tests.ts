import { utimesSync } from "node:fs";
import { posix } from "node:path";
import { readText, writeAtomic } from "../os/files.ts";
import { askGit } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { HOUR } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import type { Edits } from "../workspace/edits.ts";
import { NEVER_READ } from "../workspace/listing.ts";
import { makeCommit, pathsOf, toBytes, toText } from "../workspace/repository.ts";
import { filesIn } from "../workspace/walk.ts";
import type { Worktree } from "../workspace/worktree.ts";
import { checkGate } from "./check.ts";
import { type Attempt, type Gate, hasEdited, placeIn } from "./gate.ts";
import { findTestChanges, mayJudge, type TestChange } from "./old-tests/changes.ts";
import { findDefinition, runsFile } from "./old-tests/definition.ts";
import { declaresTests, isCode, isTestFile } from "./old-tests/test-code.ts";

/** Finds the files in question, which the review gate then settles. */
export const oldTestsGate: Gate = async (attempt) => {
  if (!hasEdited(attempt)) return undefined;
  const { plan, workspace, worktree, runDir } = attempt;
  const edits = await attempt.edits();
  if (attempt.state.snapshots?.failed === "last" && attempt.state.snapshots.revision)
    attempt.flag("test_change", "git could not take a snapshot of the work, so old tests may have changed unseen.");
  const changes = changedTests(edits, plan.check, workspace.dir);
  const checkOutput = attempt.lastOutput;
  const oldFail = worktree && plan.check && changes.length > 0 && (await failsWithOld(attempt, worktree, changes));
  const inQuestion = changes.flatMap(({ path, before, weakened, rewritten }) => {
    const unchecked = !worktree && rewritten && "has a line removed or changed";
    const reason = weakened ?? (unchecked || (oldFail && "is changed, and the check fails with the old versions back"));
    if (!reason) return [];
    if (!edits.inherited?.includes(path)) return { path, reason };
    const copy = placeIn(`${runDir}/old-tests`, path);
    if (before !== undefined) writeAtomic(copy, before);
    const where = before === undefined ? "" : `; the old text is in ${copy}`;
    return { path, reason: `${reason}, as an earlier run that failed has left it${where}` };
  });
  attempt.evidence = { inQuestion, checkOutput, oldOutput: oldFail ? attempt.lastOutput : undefined };
  return undefined;
};

/** The changes to the tests and the check's definition that the project in `dir` had before these edits. */
function changedTests({ files, read }: Edits, check: string, dir: string): TestChange[] {
  if (files.length === 0) return [];
  const definition = findDefinition(check, (path) => {
    const edit = files.find((each) => each.path === path);
    return edit ? read([edit])[0]?.before : orProblem(() => readText(`${dir}/${path}`)).value;
  });
  let known: boolean | undefined;
  const hadTests = (): boolean => {
    const added = new Set(files.flatMap(({ path, before }) => (before ? [] : path)));
    const marksTests = (path: string): boolean =>
      isTestFile(path) || path.endsWith(".rs") || runsFile(definition.files, path);
    known ??= definition.phony.size > 0 || listFiles(dir).some((path) => !added.has(path) && marksTests(path));
    return known;
  };
  return findTestChanges(read(files.filter(({ path }) => mayJudge(path, definition))), definition, hadTests);
}

function listFiles(dir: string): string[] {
  const listed = askGit(dir, "ls-files", "-z", "--cached", "--others", "--exclude-standard")?.split("\0");
  const paths = listed ?? filesIn(dir, ".", { skips: (path) => NEVER_READ.test(path) }).map(toText);
  return paths.filter((path) => !/(^|\/)(node_modules|\.venv|\.decree)\//.test(path));
}

/** Runs the check on the attempt's commit with the old versions put back, and then goes back to that commit. */
async function failsWithOld(attempt: Attempt, worktree: Worktree, changes: TestChange[]): Promise<boolean> {
  const { repo, state } = worktree;
  const { files } = await attempt.edits();
  const inRepository = (path: string): string => toBytes(posix.join(toText(repo.prefix), path));
  const entries = new Map(files.map(({ path, before }) => [path, before]));
  const { whole = [], mixed = [] } = Object.groupBy(changes, ({ before, restored }) =>
    restored === before ? "whole" : "mixed",
  );
  // New tests may need what a helper or a config has gained, so they cannot run beside its old version.
  const hasSupport = changes.some(
    ({ path, restored }) => restored === undefined || (isCode(path) && !declaresTests(path, restored)),
  );
  const isPutBack = (path: string): boolean => changes.some((change) => change.path === path);
  const newTests = files.filter(({ path, before }) => hasSupport && !before && isTestFile(path) && !isPutBack(path));
  const { commit } = await makeCommit(repo, {
    message: "The old tests",
    parents: [state.saved],
    entries: [...whole, ...newTests].map(({ path }) => [inRepository(path), entries.get(path) ?? ""]),
    files: mixed.map(({ path, restored = "" }) => [inRepository(path), toBytes(restored)]),
  });
  attempt.note(`Checking again with the old versions of: ${someOf(pathsOf(changes))}`);
  try {
    await worktree.pretending({ saved: commit }, worktree.restore);
    // Python would keep the compiled form of a file that has the same size, and a time within the same second.
    const earlier = new Date(Date.now() - HOUR);
    for (const { path, before } of changes)
      if (before && path.endsWith(".py")) orProblem(() => utimesSync(`${worktree.dir}/${path}`, earlier, earlier));
    // This is not the work that lands, so its output is for the log alone, and a pass on a rerun is no flag.
    const runCheck: Attempt["runCheck"] = (command, options) =>
      attempt.runCheck(command, { ...options, mayFail: true });
    const failure = await checkGate({ ...attempt, runCheck, flag() {} });
    if (failure) attempt.note("The check fails with the old versions, so their change must be called for.");
    return failure !== undefined;
  } finally {
    await worktree.restore();
  }
}
