// A worktree is the workspace that a run has to itself. Its work is always one commit on top of `base`, so that it can
// be checked, kept or put on a newer base as a whole.

import { existsSync, mkdirSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { runChild } from "../os/child.ts";
import { readText, writeAtomic, writeIfChanged } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { maskEnvFiles } from "../os/secrets.ts";
import { SECOND } from "../os/time.ts";
import { orProblem, problemOrThrow } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { WorktreeState } from "../runs/entries.ts";
import { DIFF, runFolder } from "../runs/folders.ts";
import type { Journal } from "../runs/journal.ts";
import { copyBoardFolders, differencesBetween, isOnBoard, startFrom } from "./board-copy.ts";
import { type GitSettings, recentGitSettings } from "./git-settings.ts";
import { resumeLanding } from "./landing.ts";
import {
  DEPENDENCY_FOLDERS,
  type Difference,
  findRepository,
  fromRoot,
  IN_DEPENDENCIES,
  keepRef,
  lstatOf,
  parseDifferences,
  RAW_DIFF,
  type Repository,
  tipOf,
  toBytes,
  toText,
} from "./repository.ts";
import { copyIncluded, listIncluded } from "./setup.ts";
import type { Workspace } from "./workspace.ts";
import {
  addWorktree,
  type Contents,
  forgetOperations,
  gitFolderOf,
  readContents,
  removeStaleLocks,
  writeContents,
} from "./worktree-folders.ts";

export interface Worktree extends Workspace {
  /** The checkout's repository. */
  readonly repo: Repository;
  /** Names what is never committed: the person's own excludes, installed packages, and what is copied in. */
  readonly excludesFile: string;
  readonly state: WorktreeState;
  update(change: Partial<WorktreeState>): void;
  /** Runs `steps` as if the change had been made, without journaling it. */
  pretending<T>(change: Partial<WorktreeState>, steps: () => Promise<T>): Promise<T>;
  settings(): Promise<GitSettings>;
  /** The tip of the run's branch. If a person has renamed that, the one last seen, and the landing says what to do. */
  tip(): Promise<string>;
  /** Reads what is known of its ignored files, after making any change to that. */
  contents(change?: Contents): Contents;
  /** Runs git at its top. */
  git(args: string[], input?: string): Promise<string>;
  /** Makes the worktree if need be, with the run's saved work and the included files in it. */
  open(): Promise<void>;
  /** Brings it to the commit that is landing, so that a run which follows at once need not. It never fails. */
  getReady(commit: string): Promise<void>;
  /** Lets later runs keep its ignored files, since its work has passed. */
  release(): void;
  /** Takes out whatever has been written since the work was saved, ignored files aside. */
  restore(): Promise<void>;
  /** Stages all the work, with the run's own commits folded in, and returns how it differs from the base. */
  stage(): Promise<Difference[]>;
  /** Notes that this commit, or else its HEAD, has all the run's work, and writes the run's diff. */
  save(commit?: string, isAsStaged?: boolean): Promise<void>;
  /** How the saved work, with that of its chain's earlier steps, differs from the base. */
  differencesFromBase(): Promise<Difference[]>;
  /** Puts a commit of work on a newer base, staged. Returns the files that are left with conflicts. */
  rebase(work: string | undefined, tip: string): Promise<string[]>;
  /** Stages a commit's changes on top of what is there, and returns the same. */
  pick(commit: string): Promise<string[]>;
}

/** The list of files comes first, and two NULs part it from the patch. */
function splitDiff(output: string): { list: string; patch: string } {
  const end = output.indexOf("\0\0") + 1;
  return { list: output.slice(0, end), patch: output.slice(end + 1) };
}

export function openWorktree(project: Project, journal: Journal): Worktree {
  const repo = findRepository(project.root);
  const { id } = journal.state;
  let pretended: Partial<WorktreeState> | undefined;
  const state = (): WorktreeState => ({ ...(journal.state.worktree as WorktreeState), ...pretended });
  const { top } = state();
  const dir = resolve(top, toText(repo.prefix));
  let gitDir = gitFolderOf(repo, top);
  let settings: Promise<GitSettings> | undefined;
  // Should a run delete `.git`, git must not go on to some repository above.
  const ceiling = { GIT_CEILING_DIRECTORIES: dirname(top) };
  const git = (args: string[], input?: string): Promise<string> =>
    runGit(top, ["-c", `core.excludesFile=${worktree.excludesFile}`, ...args], input, ceiling);

  /** Cleaning and staging wait for the excludes that are being written. */
  let excludes: Promise<void> | undefined;
  let readyAt: string | undefined;
  /** The last staging's list of files and patch, if that is the run's whole diff. */
  let stagedDiff: string | undefined;
  let lastSaved: { from: string; to: string; differences: Difference[] } | undefined;

  const checkOut = async (commit: string, withIgnored = false): Promise<void> => {
    readyAt = undefined;
    await Promise.all([git(["checkout", "--quiet", "--force", "--detach", commit]), excludes]);
    await git(["clean", "-ffdq", ...(withIgnored ? ["-x"] : [])]);
    if (withIgnored) writeContents(gitDir ?? "", { unproven: true });
    await updateSubmodules();
    mkdirSync(worktree.outbox, { recursive: true });
  };
  const updateSubmodules = async (): Promise<void> => {
    if (!existsSync(`${top}/.gitmodules`)) return;
    // The addresses come from the person's own commits, which their checkout has used as well.
    const update = ["submodule", "update", "--quiet", "--init", "--recursive", "--force", "--checkout"];
    await git(["-c", "protocol.file.allow=always", ...update]);
    await git(["submodule", "foreach", "--quiet", "--recursive", "git clean -ffdq"]);
  };
  const writeExcludes = async (included: string[]): Promise<void> => {
    const { excludesFile } = await worktree.settings();
    const own = [
      ...[...DEPENDENCY_FOLDERS, "**/.decree/inbox", "**/.decree/outbox", "**/.decree/runs"].map((name) => `${name}/`),
      ...(existsSync(`${dir}/Cargo.toml`) ? ["target/"] : []),
      ...included.map((path) => `/${path.replace(/[\\*?[ ]/g, "\\$&")}`),
    ];
    const persons = orProblem(() => readText(excludesFile)).value ?? "";
    writeIfChanged(worktree.excludesFile, `${persons}\n${own.join("\n")}\n`);
  };
  /** `git add` passes over a file that is marked as unchanged or as left out, while the check would see its changes. */
  const addHidden = async (listed: string): Promise<void> => {
    const marked = [...listed.matchAll(/(?<=^|\0)([a-zS]) ([^\0]+)/g)];
    // A file that a sparse checkout leaves out has not been deleted.
    const paths = marked.flatMap(([, mark, path = ""]) =>
      mark === "h" || lstatOf({ ...repo, top }, path) ? path : [],
    );
    if (paths.length === 0) return;
    for (const flag of ["--no-assume-unchanged", "--no-skip-worktree"])
      await git(["update-index", flag, "-z", "--stdin"], paths.join("\0"));
    await git(["add", "--all"]);
  };
  const keep = async (label: string): Promise<void> => {
    const { saved, base, start } = state();
    const tree = saved ? undefined : (await worktree.stage().then(() => git(["write-tree"]))).trim();
    const commit = saved ?? (await git(["commit-tree", "-p", base, "-m", `decree: ${id} ${label}`, `${tree}`])).trim();
    if (!saved) await worktree.save(commit);
    if (commit !== start) await keepRef(repo, id, label, { commit, tree });
  };

  const worktree: Worktree = {
    repo,
    dir,
    outbox: `${dir}/.decree/outbox`,
    get excludesFile() {
      return `${gitDir}/decree-exclude`;
    },
    get state() {
      return state();
    },
    git,
    update: (change) => journal.append({ type: "worktree", worktree: { ...state(), ...change } }),
    pretending(change, steps) {
      pretended = change;
      return steps().finally(() => {
        pretended = undefined;
      });
    },
    settings() {
      settings ??= recentGitSettings(repo);
      return settings;
    },
    tip: () => tipOf(repo, journal.state.branch).catch(() => state().board?.tip ?? state().base),
    contents(change) {
      const contents = { ...readContents(gitDir ?? ""), ...change };
      if (change) writeContents(gitDir ?? "", contents);
      return contents;
    },
    exec(command) {
      readyAt = undefined;
      // Inherited from a git hook, these would point the run's git at the checkout.
      const env = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined, DECREE_PROJECT_ROOT: dir };
      const { board } = state();
      const ownBoard = board && process.env.BACKLOG_CWD ? { BACKLOG_CWD: resolve(top, toText(board.root)) } : {};
      return runChild({ ...command, cwd: dir, env: { ...command.env, ...env, ...ceiling, ...ownBoard } });
    },
    async open() {
      const { saved, start, opened, earlier } = state();
      const isNew = !gitDir || !gitFolderOf(repo, top);
      // Work that was in no commit yet has gone with its worktree, so the routine must make it again.
      if (isNew && !saved && journal.state.judging) journal.append({ type: "judging" });
      if (isNew) gitDir = await addWorktree(repo, top, saved ?? start);
      removeStaleLocks(gitDir ?? "");
      const included = (await listIncluded(repo)).filter((path) => !isOnBoard(state().board, path));
      maskEnvFiles(included.map((path) => `${repo.top}/${path}`));
      const before = worktree.contents();
      excludes = writeExcludes([...included, ...(before.included ?? [])]);
      excludes.catch(() => undefined);
      const isReady = !opened && before.ready?.commit === start && Date.now() < before.ready.until;
      // What a chain's earlier steps have built stays for the later ones, even after a failure.
      const dropsIgnored = !opened && before.unproven && earlier?.top !== top;
      if (isNew || saved || (!opened && !isReady)) await checkOut(saved ?? start, dropsIgnored);
      copyIncluded(repo.top, top, included, before.included ?? []);
      worktree.contents({ unproven: true, ready: undefined, included });
      if (!opened || isNew) worktree.update({ opened: true, saved: saved ?? start });
    },
    async getReady(commit) {
      readyAt = await checkOut(commit).then(
        () => commit,
        () => undefined,
      );
    },
    release() {
      worktree.contents({
        unproven: false,
        ready: readyAt ? { commit: readyAt, until: Date.now() + SECOND } : undefined,
      });
    },
    restore: () => checkOut(state().saved ?? state().start),
    async startWork() {
      const { saved, base, board } = state();
      if (board) copyBoardFolders(repo, board, top);
      if (!saved) return;
      // With HEAD at the base, `git diff HEAD` shows an AI all the work so far.
      if (saved !== base) await git(["update-ref", "--no-deref", "HEAD", base]);
      worktree.update({ saved: undefined });
    },
    async stage() {
      const { base, start, board } = state();
      await excludes;
      forgetOperations(gitDir ?? "");
      // This also leaves alone any branch that the run has made.
      if (readText(`${gitDir}/HEAD`)?.trim() !== base) await git(["update-ref", "--no-deref", "HEAD", base]);
      const list = ["ls-files", "-vz", "--cached", "--others", "--directory", "--exclude-standard"];
      const [listed] = await Promise.all([git(list), git(["add", "--all"])]);
      await addHidden(listed);
      const onBoard = board?.paths.map(toText).filter((path) => existsSync(`${top}/${path}`)) ?? [];
      // git may have been told to ignore the board.
      if (onBoard.length > 0) await git(["--literal-pathspecs", "add", "--force", "--", ...onBoard]);
      // All that is still untracked is empty folders. No commit holds those, so the check must not see them.
      if (listed.includes("/\0")) await git(["clean", "-fdq"]);
      const diff = await git(["diff-index", "--cached", "--raw", "-p", ...RAW_DIFF, base]);
      const staged = parseDifferences(splitDiff(diff).list);
      // These stay out even after `git add --force`, since what is copied in may be secret.
      const included = new Set(worktree.contents().included?.map(toBytes));
      const { leftOut = [], work = [] } = Object.groupBy(staged, ({ path, before }) =>
        !before && (IN_DEPENDENCIES.test(path) || included.has(path)) ? "leftOut" : "work",
      );
      const paths = leftOut.map(({ path }) => `${path}\0`).join("");
      if (paths) await git(["update-index", "--force-remove", "-z", "--stdin"], paths);
      stagedDiff = start === base && !paths ? diff : undefined;
      return work;
    },
    async save(given, isAsStaged) {
      const { start } = state();
      const commit = given ?? (await tipOf({ ...repo, top, gitDir: gitDir ?? "" }));
      const known = commit === start ? "" : isAsStaged ? stagedDiff : undefined;
      const { list, patch } = splitDiff(known ?? (await git(["diff-tree", "--raw", "-p", ...RAW_DIFF, start, commit])));
      writeAtomic(`${runFolder(project, id)}/${DIFF}`, Buffer.from(patch, "latin1"));
      lastSaved = { from: start, to: commit, differences: parseDifferences(list) };
      const files = lastSaved.differences.map(({ path }) => fromRoot(repo, path));
      const changes = files.length > 0 ? { from: start, to: commit, files } : undefined;
      worktree.update({ saved: commit, changes });
    },
    async differencesFromBase() {
      const { base, saved = base } = state();
      const isKnown = lastSaved?.from === base && lastSaved.to === saved;
      return (isKnown && lastSaved?.differences) || differencesBetween(repo, base, saved);
    },
    async rebase(work, tip) {
      await checkOut(tip);
      return !work || work === state().base ? [] : worktree.pick(work);
    },
    async pick(commit) {
      const pick = ["-c", "rerere.enabled=false", "cherry-pick", "--no-commit", commit];
      const failure = await git(pick).then(
        () => undefined,
        (error: unknown) => error,
      );
      const conflicts = failure ? await git(["diff", "--name-only", "-z", "--diff-filter=U"]) : "";
      if (failure && !conflicts) throw failure;
      if (failure) await git(["cherry-pick", "--quit"]);
      else await updateSubmodules();
      return conflicts.split("\0").filter(Boolean).map(toText);
    },
    async stopWork(label) {
      if (!label || !state().opened || state().landed) return;
      await keep(label).catch((error: unknown) => {
        const text = `This attempt's work is only in ${top}, since git could not keep it: ${problemOrThrow(error).cause}`;
        journal.append({ type: "note", text });
      });
    },
    async recover() {
      if (gitDir) removeStaleLocks(gitDir);
      await resumeLanding(project, worktree, journal);
      // A kill in the routine leaves work that is in no commit yet. If git cannot keep it, it is still in the worktree.
      if (gitDir && state().opened && !state().checked) await keep("interrupted").catch(() => undefined);
    },
    async reset() {
      const { earlier, board } = state();
      const from = earlier
        ? { base: earlier.base, start: earlier.head }
        : await startFrom(repo, await worktree.tip(), board);
      journal.append({ type: "worktree", worktree: { top, ...from, earlier } });
    },
  };
  return worktree;
}
