// The checkout is the workspace that a run shares with the person. It takes a snapshot whenever the run starts or
// stops work, so that each change can be put down to one or the other. The change log is kept in a private folder,
// because the runner and each `decree ai` of the run use it one at a time.

import * as fs from "node:fs";
import { runChild } from "../os/child.ts";
import { readText, removeFile, writeAtomic } from "../os/files.ts";
import { askGit, findGitFolder, runGitSync } from "../os/git.ts";
import { openLock } from "../os/lock.ts";
import { describeCause, orProblem, problemOrThrow, UserError } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Happening, Snapshots } from "../runs/entries.ts";
import { DIFF, runFolder } from "../runs/folders.ts";
import type { Journal } from "../runs/journal.ts";
import type { Changes } from "../runs/record.ts";
import { type Author, type ChangeLog, leave, recordChanges, startLog } from "./change-log.ts";
import { idleTest } from "./idle-times.ts";
import { inheritInGit, inheritListed } from "./left-over.ts";
import { loadValue, privateFolder, saveValue } from "./listing.ts";
import {
  type Difference,
  findRepository,
  fromRoot,
  keepRef,
  lookAt,
  makeCommit,
  nameFiles,
  type Repository,
  splitLines,
} from "./repository.ts";
import { flagWhatStays, planRollback, putFilesBack, type Rollback, storeStash } from "./rollback.ts";
import { addFacts, type Facts, inodeOf, type Snapshot, stampOf, takeSnapshot } from "./snapshot.ts";
import type { Workspace } from "./workspace.ts";

/** What one call of a workspace method works with. It has the lock on `folder`. */
type Checkout = { project: Project; journal: Journal; repo: Repository; id: string; folder: string };
/**
 * `endedCalls` has the ids of the AI calls that were over when the log was last saved, and `uncommitted` the
 * files that differed from HEAD at the baseline.
 */
type SavedLog = ChangeLog & { rollback?: Rollback; endedCalls?: Set<string | undefined>; uncommitted?: Set<string> };

/** Without the git hooks, snapshots only tell the gates what an AI has changed, and no ref is kept. */
const rollsBack = ({ state }: Journal): boolean => state.gitHooks.includes("baseline");
const isRunner = ({ state }: Journal): boolean => state.holder.pid === process.pid;
const note = (text: string): Happening => ({ type: "note", text });

/** It takes snapshots only once the git-baseline hook or an AI call has asked for them. */
export function openCheckout(project: Project, journal: Journal): Workspace {
  const withLog = async (act: (checkout: Checkout, log?: SavedLog) => unknown): Promise<void> => {
    if (rollsBack(journal) || journal.state.snapshots) await withLockedLog(project, journal, act);
  };
  return {
    dir: project.root,
    outbox: project.outbox,
    exec: (command) => runChild({ ...command, cwd: project.root }),
    startWork: () => withLog(startWork),
    stopWork: (label) =>
      withLog((checkout, log) => log && (log.resumed || label) && stopWork(checkout, log, "run", label)),
    recover: () => withLog((checkout, log) => log?.resumed && stopWork(checkout, log, "unknown")),
    reset: (name) => withLog((checkout, log) => log && rollsBack(journal) && reset(checkout, log, name)),
  };
}

async function withLockedLog<T>(
  project: Project,
  journal: Journal,
  act: (checkout: Checkout, log?: SavedLog) => T,
): Promise<Awaited<T> | undefined> {
  const { id } = journal.state;
  try {
    const checkout = { project, journal, repo: findRepository(project.root), id, folder: privateFolder(project, id) };
    fs.mkdirSync(`${checkout.folder}/watch`, { recursive: true, mode: 0o700 });
    using lock = openLock(checkout.folder);
    while (!lock.tryAcquire()) await Bun.sleep(10);
    journal.refresh();
    const log = load(checkout);
    if (log?.rollback) await finishReset(checkout, log, true);
    return await act(checkout, log);
  } catch (error) {
    noteFailure(journal, error);
    return undefined;
  }
}

/** Before an editing AI call: takes the baseline if there is none. Returns whether snapshots cover the project. */
export async function ensureBaseline(project: Project, journal: Journal): Promise<boolean> {
  inheritListed(project, journal.state);
  const git = findGitFolder(project.root);
  // A project may lie in an ignored folder of some repository, such as one that holds a home folder's dotfiles.
  if (!git || (git.top !== project.root && askGit(project.root, "check-ignore", "."))) return false;
  if (!journal.state.snapshots && Bun.which("git")) await withLockedLog(project, journal, startWork);
  return journal.state.snapshots?.revision !== undefined && journal.state.snapshots.failed !== "last";
}

export interface WorkSoFar {
  repo: Repository;
  differences: Difference[];
  /** The paths that the run has changed, and that no snapshot holds. */
  unread: string[];
  /** Those of `differences` that had uncommitted work before the run. */
  uncommitted: string[];
  inherited: string[];
  trees(): Promise<Changes | undefined>;
}

/** The run's work as it is now, while the run works on. Undefined without snapshots. */
export async function peekAtWork(project: Project, journal: Journal): Promise<WorkSoFar | undefined> {
  if (!journal.state.snapshots) return undefined;
  return withLockedLog(project, journal, async (checkout, log) => {
    if (!log) return undefined;
    const { repo } = checkout;
    recordChanges(repo, log, await snapshot(checkout, "decree: gates", log, true), authorOf(journal, log, "run"));
    const all = [...log.files].map(([path, { from, to }]) => ({ path, before: from.entry, after: to.entry }));
    const differences = all.filter(({ before, after }) => before !== after);
    const unread = [...log.staying].flatMap(([path, why]) => (log.files.has(path) || /^ignored/.test(why) ? [] : path));
    const left = readText(runsWorkFile(project)) ?? "";
    const lost = unread.filter((path) => !lookAt(repo, path));
    const notOfRuns = differences.flatMap(({ path, before }) => (before && left.includes(before) ? [] : path));
    const uncommitted = [...notOfRuns, ...lost].filter(
      (path) => log.uncommitted?.has(path) && !log.inherited.has(path),
    );
    return {
      repo,
      differences,
      unread,
      uncommitted,
      inherited: [...log.inherited],
      trees: () => changesOf(checkout, log),
    };
  });
}

/** Deletes the private files of a run that is over. Its refs stay until it is pruned. */
export function forgetRun(project: Project, id: string): void {
  fs.rmSync(privateFolder(project, id), { recursive: true, force: true });
}

async function startWork(checkout: Checkout, earlier?: SavedLog): Promise<void> {
  const { project, repo, id, journal } = checkout;
  if (earlier?.resumed && journal.state.snapshots?.failed !== "last") return;
  const facts: Facts = new Map();
  const [now] = await Promise.all([snapshot(checkout, `decree-baseline: ${id}`, earlier), addFacts(repo, facts)]);
  await addFacts(repo, facts, now.dirty);
  if (rollsBack(journal) && now.tree !== earlier?.last.tree) await keepRef(repo, id, "baseline", now);
  const log: SavedLog = earlier ?? { ...startLog(now), uncommitted: new Set([...now.dirty, ...now.omitted.keys()]) };
  if (earlier) recordChanges(repo, log, now, authorOf(journal, log, "unknown"));
  else inheritInGit(project, journal.state, repo, log);
  log.resumed = facts;
  log.resumedAt = fileSystemTime(checkout.folder);
  save(checkout, log, await changesOf(checkout, log));
}

/** Files' times come from a clock of their own, which lags the system's or, on a network disk, is another machine's. */
function fileSystemTime(folder: string): number {
  fs.writeFileSync(`${folder}/now`, ".");
  return fs.statSync(`${folder}/now`).mtimeMs;
}

/** Records what has changed since the last snapshot. If the run was at work, that is put down to `atWork`. */
async function stopWork(checkout: Checkout, log: SavedLog, atWork: Author, label?: string): Promise<void> {
  const { project, journal, repo, id } = checkout;
  const now = await snapshot(checkout, `decree: ${id} ${label?.replace("-", " ") ?? "paused"}`, log);
  const author = authorOf(journal, log, atWork, label !== undefined);
  recordChanges(repo, log, now, author);
  log.resumed = undefined;
  const [changes] = await Promise.all([
    changesOf(checkout, log),
    label && rollsBack(journal) && keepRef(repo, id, label, now),
  ]);
  if (label && changes) noteRunsWork(project, log);
  const diffFile = `${runFolder(project, id)}/${DIFF}`;
  if (author !== "others" || !fs.existsSync(diffFile)) {
    const diff = changes && runGitSync(project.root, ["diff-tree", "-p", "-M", "--relative", changes.from, changes.to]);
    writeAtomic(diffFile, Buffer.from(diff ?? "", "latin1"));
  }
  save(checkout, log, changes);
}

const runsWorkFile = ({ state }: Project): string => `${state}/runs-work`;

/** Runs commit nothing here, so their latest versions are noted, to tell them from a person's uncommitted work. */
function noteRunsWork(project: Project, { files }: ChangeLog): void {
  const entries = [...splitLines(readText(runsWorkFile(project)) ?? ""), ...files.values().map(({ to }) => to.entry)];
  writeAtomic(runsWorkFile(project), [...new Set(entries)].slice(-20_000).join("\n"));
}

async function reset(checkout: Checkout, log: SavedLog, name: string): Promise<void> {
  if (log.resumed) await stopWork(checkout, log, "run");
  // Stamps are read before the snapshot, so that an edit which the stash misses is noticed, not overwritten.
  const stamps = new Map([...log.files.keys()].map((path) => [path, stampOf(lookAt(checkout.repo, path))]));
  await stopWork(checkout, log, "run");
  const wasIdleAt = idleTest(checkout.project, checkout.id);
  for (const path of log.files.keys())
    if (wasIdleAt(lookAt(checkout.repo, path)?.ctimeMs))
      leave(log, path, "changed by someone else while the AI was thinking");
  log.rollback = await planRollback(checkout.repo, log, name, stamps);
  if (log.rollback) save(checkout, log, checkout.journal.state.snapshots?.changes);
  await finishReset(checkout, log, false);
}

async function finishReset(checkout: Checkout, log: SavedLog, afterKill: boolean): Promise<void> {
  const { repo, journal, folder } = checkout;
  const { rollback } = log;
  log.rollback = undefined;
  const refusal = rollback && storeStash(repo, rollback, afterKill);
  if (rollback && !refusal) putFilesBack(repo, log, rollback, folder);
  const flags = flagWhatStays(repo, log);
  const warn = (text: string): unknown => flags.push({ kind: "not_rolled_back", text });
  if (journal.state.snapshots?.failed) warn("A snapshot failed, so some of the failed work may remain.");
  if (refusal) warn(`The failed work could not be stashed, so it stays in the tree: ${refusal.cause}`);
  const taken = rollback && !refusal ? tellWhatWasTaken(checkout, rollback, flags.length === 0) : [];
  const staying = flags.map((flag): Happening => ({ type: "flag", flag }));
  save(checkout, log, await changesOf(checkout, log), ...taken, ...staying);
}

function tellWhatWasTaken({ repo, journal }: Checkout, { name, stash, files }: Rollback, isAll: boolean): Happening[] {
  const outcome = isAll ? "Restored the baseline." : "Rolled back only part of the failed work.";
  const howTo = (paths: string[]): string =>
    `\`git restore --source=${stash.slice(0, 12)} FILE\` brings one back: ${nameFiles(repo, paths)}`;
  const taken = [...files.keys()];
  const told = note(`${outcome} The stash "${name}" has the files that changed in the attempts, and ${howTo(taken)}`);
  // Where a stream names the AI's edits, any other change is a command's or a person's.
  const edited = new Set(journal.state.calls.flatMap((call) => call.files_changed ?? []));
  const unnamed = taken.filter((path) => !edited.has(fromRoot(repo, path)));
  if (edited.size === 0 || unnamed.length === 0) return [told];
  const text = `The rollback took out files that the AI did not edit itself. If the change was yours, ${howTo(unnamed)}`;
  return [told, { type: "flag", flag: { kind: "rolled_back", text } }];
}

function authorOf(journal: Journal, log: SavedLog, atWork: Author, endsAttempt = false): Author {
  journal.refresh();
  // A failed snapshot leaves it open when the run stopped or started work.
  if (journal.state.snapshots?.failed === "last") return "unknown";
  if (log.resumed) return atWork;
  // One AI call's wait counts as the whole run's. A second call may work on, and so may a routine that ends the first.
  const callsMeanwhile = journal.state.calls.filter(({ id }) => !log.endedCalls?.has(id)).length;
  return callsMeanwhile > (endsAttempt ? 0 : 1) ? "unknown" : "others";
}

async function snapshot(
  { repo, journal, folder }: Checkout,
  message: string,
  log?: ChangeLog,
  quiet = false,
): Promise<Snapshot> {
  const outputs = [...(journal.state.snapshots?.outputs ?? []), ...(journal.state.holder.outputs ?? [])];
  const wasCreated = (path: string): boolean => log?.files.get(path)?.from.entry === "";
  // A file that is older than the resume, and was not among the files then, has come from somewhere else.
  const known = log?.resumed && new Set(log.resumed.values().map(([, , inode]) => inode));
  const wasMovedIn = (stat: fs.Stats): boolean =>
    known?.has(stat.ino) === false && stat.nlink === 1 && (stat.birthtimeMs || stat.mtimeMs) < (log?.resumedAt ?? 0);
  const options = { message, previous: log?.last, folder, outputs, wasCreated, wasMovedIn };
  // A second try, since another program may delete a temporary file between git's listing it and reading it.
  const now = await takeSnapshot(repo, options).catch(() => takeSnapshot(repo, options));
  const newReason = (path: string): string | undefined =>
    log?.last.omitted.get(path)?.reason ? undefined : now.omitted.get(path)?.reason;
  for (const [reason, paths] of Map.groupBy(now.omitted.keys(), newReason)) {
    if (reason && !quiet && rollsBack(journal))
      journal.append(note(`Left out of snapshots (${reason}): ${nameFiles(repo, paths)}`));
  }
  return now;
}

let outputs: string[] | undefined;

/** The inodes of the files that this process prints to. Only a runner's count: any other's are the run's work. */
export function ownOutputs(): string[] | undefined {
  const streams = (): fs.Stats[] => [1, 2].flatMap((fd) => orProblem(() => fs.fstatSync(fd)).value ?? []);
  outputs ??= streams()
    .filter((stat) => stat.isFile())
    .map(inodeOf);
  return outputs.length > 0 ? outputs : undefined;
}

/** Two trees that differ only by the run's work. */
async function changesOf({ repo, id }: Checkout, { files, last }: ChangeLog): Promise<Changes | undefined> {
  const changed = [...files].filter(([, { from, to }]) => from.entry !== to.entry);
  if (changed.length === 0) return undefined;
  const treeOf = async (side: "from" | "to"): Promise<string> => {
    const entries = changed.map(([path, file]): [string, string] => [path, file[side].entry]);
    return (await makeCommit(repo, { message: id, tree: last.tree, entries })).tree;
  };
  const [from, to] = await Promise.all([treeOf("from"), treeOf("to")]);
  const paths = changed.map(([path]) => fromRoot(repo, path));
  return { from, to, files: paths.sort() };
}

function load({ journal, folder }: Checkout): SavedLog | undefined {
  const { snapshots } = journal.state;
  if (snapshots?.revision === undefined) return undefined;
  const log = loadValue<SavedLog>(`${folder}/${snapshots.revision}`);
  if (log) return log;
  // The next `startWork` takes a new baseline.
  journal.append({ type: "snapshots", snapshots: { ...snapshots, revision: undefined } });
  throw new UserError({ cause: "the list of the run's work is lost" });
}

/** The journal's entry makes the new revision count, so a kill leaves the old one or the new. */
function save({ journal, folder }: Checkout, log: SavedLog, changes?: Changes, ...said: Happening[]): void {
  const { revision = 0, failed } = journal.state.snapshots ?? {};
  // A killed call stays `running`, but none is at work while the runner itself is here.
  const ended = journal.state.calls.filter(({ outcome }) => isRunner(journal) || outcome !== "running");
  log.endedCalls = new Set([...(log.endedCalls ?? []), ...ended.map(({ id }) => id)]);
  saveValue(`${folder}/${revision + 1}`, log);
  const { outputs } = journal.state.holder;
  const snapshots: Snapshots = { changes, revision: revision + 1, outputs, failed: failed && "earlier" };
  journal.append({ type: "snapshots", snapshots }, ...said);
  removeFile(`${folder}/${revision}`);
}

/** A fault of git or of the disk never fails the run, and is told once. */
function noteFailure(journal: Journal, error: unknown): void {
  const problem = problemOrThrow(error);
  const { snapshots } = journal.state;
  if (snapshots?.failed === "last") return;
  const text = `No snapshot, so failed work may not be rolled back: ${describeCause(problem)}`;
  const said = snapshots?.failed || !rollsBack(journal) ? [] : [note(text)];
  journal.append({ type: "snapshots", snapshots: { ...snapshots, failed: "last" } }, ...said);
}
