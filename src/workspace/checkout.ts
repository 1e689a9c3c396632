import { existsSync, fstatSync, mkdirSync, rmSync } from "node:fs";
import { runChild } from "../os/child.ts";
import { readText } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { openLock } from "../os/lock.ts";
import { describeCause, orProblem, problemOf, UserError } from "../os/user-error.ts";
import { removeFile, writeAtomic } from "../os/writes.ts";
import type { Project } from "../project/layout.ts";
import type { Flag } from "../project/migrations/receipts.ts";
import { DIFF, runFolder } from "../runs/folders.ts";
import type { Journal } from "../runs/journal.ts";
import type { Changes } from "../runs/snapshots.ts";
import type { Happening } from "../runs/state.ts";
import { findRepository, keepRef, makeCommit, type Repository } from "./repository.ts";
import type { Rollback } from "./rollback.ts";
import { flagWhatStays, fromRoot, nameFiles, planRollback, restoreFiles, unlockStash } from "./rollback.ts";
import { inodeOf, readFileFacts, type Snapshot, takeSnapshot } from "./snapshot.ts";
import { type Author, recordChanges, type Work } from "./work.ts";
import type { Workspace } from "./workspace.ts";

/** What one call of a workspace method works with. It has the run's lock. */
interface Checkout {
  project: Project;
  journal: Journal;
  repo: Repository;
  id: string;
  folder: string;
}

type SavedWork = Work & { rollback?: Rollback };

const MAX_LISTED_FILES = 200;

const privateFolder = (project: Project, id: string): string => `${project.state}/snapshots/${id}`;
const note = (text: string): Happening => ({ type: "note", text });
const flag = (raised: Flag): Happening => ({ type: "flag", flag: raised });

/** The project's own folder as a workspace. It takes snapshots once the git-baseline hook has asked for them. */
export function openCheckout(project: Project, journal: Journal): Workspace {
  let repo: Repository | undefined;
  const withWork = async (act: (checkout: Checkout, work?: SavedWork) => Promise<unknown>): Promise<void> => {
    if (!journal.state.gitHooks.includes("baseline")) return;
    const { id } = journal.state;
    try {
      repo ??= findRepository(project.root);
      const checkout = { project, journal, repo, id, folder: privateFolder(project, id) };
      using _lock = await lockFolder(checkout.folder);
      journal.refresh();
      const work = load(checkout);
      if (work?.rollback) {
        if (!work.rollback.stored) unlockStash(repo, work.rollback);
        await finishReset(checkout, work);
      }
      await act(checkout, work);
    } catch (error) {
      reportFailure(journal, error);
    }
  };
  return {
    dir: project.root,
    outbox: project.outbox,
    exec: (command) => runChild({ ...command, cwd: project.root }),
    resume: () => withWork(resume),
    pause: (label) => withWork(async (checkout, work) => work && pause(checkout, work, "run", label)),
    recover: () => withWork(async (checkout, work) => work && pause(checkout, work, "unknown")),
    reset: (name) => withWork(async (checkout, work) => work && reset(checkout, work, name)),
  };
}

/** Deletes the private files of a run that is over. Its refs stay until it is pruned. */
export function forgetRun(project: Project, id: string): void {
  const folder = privateFolder(project, id);
  if (existsSync(folder)) rmSync(folder, { recursive: true, force: true });
}

async function resume(checkout: Checkout, earlier?: Work): Promise<void> {
  const { repo, id, journal } = checkout;
  if (earlier?.resumed && journal.state.snapshots?.failed !== "last") return;
  const [now, tracked] = await Promise.all([
    snapshot(checkout, `decree-baseline: ${id}`, earlier),
    readFileFacts(repo),
  ]);
  if (now.tree !== earlier?.last.tree) await keepRef(repo, id, "baseline", now);
  const work: Work = earlier ?? { last: now, files: new Map(), staying: new Map(), commits: [], flags: [] };
  if (earlier) await recordChanges(repo, work, now, authorOf(checkout, work, "unknown"));
  work.resumed = new Map([...tracked, ...(await readFileFacts(repo, now.dirty))]);
  save(checkout, work, await changesOf(checkout, work));
}

async function pause(checkout: Checkout, work: Work, atWork: Author, label?: string): Promise<void> {
  if (work.resumed || label) await catchUp(checkout, work, atWork, label);
}

/** Records what has changed since the last snapshot, and leaves the run paused. */
async function catchUp(checkout: Checkout, work: Work, atWork: Author, label?: string): Promise<void> {
  const { project, repo, id } = checkout;
  const author = authorOf(checkout, work, atWork);
  const now = await snapshot(checkout, `decree: ${id} ${label?.replace("-", " ") ?? "paused"}`, work);
  await recordChanges(repo, work, now, author);
  work.resumed = undefined;
  const [changes] = await Promise.all([changesOf(checkout, work), label && keepRef(repo, id, label, now)]);
  const diffFile = `${runFolder(project, id)}/${DIFF}`;
  if (author !== "others" || !existsSync(diffFile)) {
    const diff = changes
      ? await runGit(project.root, ["diff-tree", "-p", "-M", "--relative", changes.from, changes.to])
      : "";
    writeAtomic(diffFile, Buffer.from(diff, "latin1"));
  }
  save(checkout, work, changes);
}

async function reset(checkout: Checkout, work: SavedWork, name: string): Promise<void> {
  await catchUp(checkout, work, "run");
  work.rollback = await planRollback(checkout.repo, work, name);
  if (work.rollback) save(checkout, work, checkout.journal.state.snapshots?.changes);
  await finishReset(checkout, work);
}

async function finishReset(checkout: Checkout, work: SavedWork): Promise<void> {
  const { repo, journal, folder } = checkout;
  const { rollback } = work;
  const { changes, failed } = journal.state.snapshots ?? {};
  if (rollback && !rollback.stored) {
    try {
      await runGit(repo.top, ["stash", "store", "-m", rollback.name, rollback.stash]);
    } catch (error) {
      const text = `The failed work could not be stashed, so it stays in the tree: ${problemOf(error)?.cause ?? error}`;
      work.rollback = undefined;
      return save(checkout, work, changes, flag({ kind: "not_rolled_back", text }));
    }
    rollback.stored = true;
    save(checkout, work, changes);
  }
  if (rollback) restoreFiles(repo, work, rollback, folder);
  work.rollback = undefined;
  const flags = await flagWhatStays(repo, work);
  if (failed)
    flags.push({ kind: "not_rolled_back", text: "A snapshot failed, so some of the failed work may remain." });
  const said = flags.map(flag);
  if (rollback) {
    const outcome = flags.length === 0 ? "Restored the baseline." : "Rolled back only part of the failed work.";
    const names = nameFiles(
      repo,
      rollback.files.map(({ path }) => path),
    );
    said.unshift(note(`${outcome} The stash "${rollback.name}" has what changed during the attempts in: ${names}`));
  }
  save(checkout, work, await changesOf(checkout, work), ...said);
}

/** A failed snapshot leaves it open when the run paused or resumed. */
function authorOf({ journal }: Checkout, work: Work, atWork: Author): Author {
  if (journal.state.snapshots?.failed === "last") return "unknown";
  return work.resumed ? atWork : "others";
}

async function snapshot({ repo, journal, folder }: Checkout, message: string, work?: Work): Promise<Snapshot> {
  const outputs = [...(journal.state.snapshots?.outputs ?? []), ...runnerOutputs(journal)];
  const wasCreated = (path: string): boolean => work?.files.get(path)?.from.entry === "";
  const take = (): Promise<Snapshot> =>
    takeSnapshot(repo, { message, previous: work?.last, folder, outputs, wasCreated });
  // A second try, since another program may delete a temporary file between git's listing it and reading it.
  const now = await take().catch(take);
  const leftOut = [...now.omitted].filter(([path, { reason }]) => reason && !work?.last.omitted.get(path)?.reason);
  for (const [reason, files] of Map.groupBy(leftOut, ([, { reason }]) => reason)) {
    journal.append(
      note(
        `Left out of snapshots (${reason}): ${nameFiles(
          repo,
          files.map(([path]) => path),
        )}`,
      ),
    );
  }
  return now;
}

/** Only the runner's own streams count: a file that `decree ai` is redirected to is the run's work. */
function runnerOutputs({ state }: Journal): string[] {
  if (state.holder.pid !== process.pid) return state.snapshots?.outputs ?? [];
  return [1, 2]
    .flatMap((fd) => orProblem(() => fstatSync(fd)).value ?? [])
    .filter((stat) => stat.isFile())
    .map(inodeOf);
}

/** Two trees that differ only by the run's work. */
async function changesOf({ repo, id }: Checkout, { files, last }: Work): Promise<Changes | undefined> {
  const changed = [...files].filter(([, { from, to }]) => from.entry !== to.entry);
  if (changed.length === 0) return undefined;
  const treeOf = async (side: "from" | "to"): Promise<string> => {
    const entries = changed.map(([path, file]): [string, string] => [path, file[side].entry]);
    return (await makeCommit(repo, { message: id, parents: [], tree: last.tree, entries })).tree;
  };
  const [from, to] = await Promise.all([treeOf("from"), treeOf("to")]);
  return {
    from,
    to,
    files: changed
      .map(([path]) => fromRoot(repo, path))
      .sort()
      .slice(0, MAX_LISTED_FILES),
  };
}

function load({ journal, folder }: Checkout): SavedWork | undefined {
  const step = journal.state.snapshots?.step;
  if (step === undefined) return undefined;
  const text = readText(`${folder}/${step}`);
  if (text) return deserialize(text);
  // The next `resume` takes a new baseline.
  journal.append({ type: "snapshots", snapshots: { ...journal.state.snapshots, step: undefined } });
  throw new UserError({ cause: "the list of the run's work is lost" });
}

/** The journal's entry makes the new file count, so a kill leaves the old state or the new. */
function save({ journal, folder }: Checkout, work: SavedWork, changes?: Changes, ...said: Happening[]): void {
  const { step = 0, failed } = journal.state.snapshots ?? {};
  writeAtomic(`${folder}/${step + 1}`, serialize(work));
  const snapshots = {
    changes,
    step: step + 1,
    outputs: runnerOutputs(journal),
    failed: failed && ("earlier" as const),
  };
  journal.append({ type: "snapshots", snapshots }, ...said);
  removeFile(`${folder}/${step}`);
}

/** JSON has no maps, so each is written as its list of pairs. */
function serialize({ last, resumed, files, staying, ...rest }: SavedWork): string {
  const { omitted, converted, outside } = last;
  const maps = [resumed, files, staying, omitted, converted, outside].map((map) => map && [...map]);
  return JSON.stringify([{ ...rest, last }, maps]);
}

function deserialize(text: string): SavedWork {
  const [work, maps] = JSON.parse(text);
  const [resumed, files, staying, omitted, converted, outside] = maps.map((pairs?: []) =>
    pairs ? new Map(pairs) : undefined,
  );
  return { ...work, resumed, files, staying, last: { ...work.last, omitted, converted, outside } };
}

async function lockFolder(folder: string): Promise<Disposable> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const lock = openLock(folder);
  while (!lock.tryAcquire()) await Bun.sleep(10);
  return lock;
}

/** A fault of git or of the disk never fails the run, and is told once. */
function reportFailure(journal: Journal, error: unknown): void {
  const problem = problemOf(error);
  if (!problem) throw error;
  const { snapshots } = journal.state;
  if (snapshots?.failed === "last") return;
  const said = snapshots?.failed
    ? []
    : [note(`No snapshot, so failed work may not be rolled back: ${describeCause(problem)}`)];
  journal.append({ type: "snapshots", snapshots: { ...snapshots, failed: "last" } }, ...said);
}
