// The checkout's half of the protected-files gate. It acts as soon as an editing AI call ends or begins to wait, so
// that no hook, later call or later run meets what the AI has done to decree's files, however the attempt ends.

import { statSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import type { Action } from "../ai/adapter.ts";
import { mayBeAfter, moveInto, readText, statIfReadable, writeAtomic } from "../os/files.ts";
import { askGit } from "../os/git.ts";
import { someOf } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import { listMarkdown, type Project, withQueueLock } from "../project/layout.ts";
import {
  fieldText,
  formatMessage,
  isBookkeeping,
  messageIfReadable,
  parseMessage,
} from "../project/messages/message.ts";
import { readBackup, readLedger } from "../project/migrations/ledger.ts";
import { formatReceipt, receiptName } from "../project/migrations/receipts.ts";
import { sameTask, taskIdOfFile } from "../project/queue/inbox.ts";
import { runFolder } from "../runs/folders.ts";
import type { Journal } from "../runs/journal.ts";
import type { RunState } from "../runs/state.ts";
import { ensureBaseline } from "../workspace/checkout.ts";
import {
  addToWork,
  asEdit,
  type Comparison,
  compareListing,
  type ListedChange,
  listedWork,
  noteAction,
  putBack,
  type Scope,
  saveListing,
} from "../workspace/listing.ts";
import { pathsOf } from "../workspace/repository.ts";
import { boardFolders } from "../workspace/snapshot.ts";
import { matchesAny } from "./gate.ts";
import { pathNamer, taskNamer, writtenByCommands } from "./named.ts";
import {
  isDecreesFile,
  isLedger,
  isMovedFrom,
  isProtected,
  keepUndone,
  OWN_GATES,
  STEERING,
  setsOwnGates,
} from "./protected.ts";

/** It is ended for a wait, and started again after it. */
export interface CallGuard {
  start(): void;
  /** Hears of what the AI does. */
  note(action: Action): void;
  end(): void;
}

const NOT_THE_AIS = "These changed during the run, by no edit or command of the AI's that names them, and were kept";
const OWN_FOLDERS = [".decree", "agents"];

/** `cwd` is the call's own. */
export async function guardCall(project: Project, journal: Journal, cwd: string): Promise<CallGuard> {
  const { root } = project;
  const { worktree, holder, origin, plan } = journal.state;
  // A board that a worktree has no copy of is changed where it lies.
  const boardRoot = resolve(root, process.env.BACKLOG_CWD || ".");
  const isCopied = worktree && (worktree.board || origin.kind !== "task");
  const boards = isCopied ? [] : boardFolders(boardRoot).map((name) => relative(root, `${boardRoot}/${name}`));
  const whole = !worktree && !holder.parallel && !(await ensureBaseline(project, journal));
  const roots = [...OWN_FOLDERS, ...boards, ...(whole ? ["."] : [])];
  const except = worktree && historyOf(project);
  return guard(project, journal, { cwd, roots, boards, except, protects: !worktree && !!plan?.protect?.length });
}

/** The files of processed migrations. They decide nothing any more, and a run's cost must not grow with them. */
function historyOf(project: Project): Set<string> {
  const files = (name: string): string[] => [`.decree/migrations/${name}`, `.decree/receipts/${receiptName(name)}`];
  return new Set([...readLedger(project).names].flatMap(files));
}

/** For a step that has no stream, so that whatever it does to decree's files is kept and flagged. */
export function guardOwnFiles(project: Project, journal: Journal): CallGuard {
  return guard(project, journal, { cwd: project.root, roots: OWN_FOLDERS, boards: [], protects: false });
}

function guard(project: Project, journal: Journal, scope: Omit<Scope, "outputs">): CallGuard {
  const { id, holder, plan } = journal.state;
  const isProtect = (path: string): boolean => matchesAny(plan?.protect, path);
  const start = (): void => saveListing(project, id, { ...scope, outputs: holder.outputs ?? [] }, isProtect);
  start();
  return { start, note: (action) => noteAction(project, id, action), end: () => settleCalls(project, journal, false) };
}

/** Ends this process's guard, or with `killed` those of the calls that never got so far. */
export function settleCalls(project: Project, journal: Journal, killed: boolean): void {
  const { id, plan } = journal.state;
  const isProtect = (path: string): boolean => matchesAny(plan?.protect, path);
  compareListing(project, id, killed, isProtect, (result) => {
    const isNamed = pathNamer(result.actions, result.cwd, project.root);
    const undone = [
      ...settle(project, journal, result, isNamed),
      ...refuseFollowUps(project, journal, result, isNamed),
    ];
    revealHidden(result);
    const isFresh = (path: string): boolean => mayBeAfter(statIfReadable(path)?.ctimeMs ?? 0, result.since);
    const written = journal.state.worktree ? writtenByCommands(result.actions, result.cwd).filter(isFresh) : [];
    if (written.length > 0) journal.append({ type: "written", paths: written });
    if (undone.length > 0) journal.append({ type: "undone", paths: undone });
  });
}

type Namer = ReturnType<typeof pathNamer>;

/** Puts each change down to the AI or to someone else. Returns the paths of those that it has undone. */
function settle(project: Project, journal: Journal, result: Comparison, isNamed: Namer): string[] {
  if (result.changes.length === 0) return [];
  const { id, worktree, holder, origin, current, plan = {} } = journal.state;
  const isOnBoard = (path: string): boolean => result.boards.some((folder) => path.startsWith(`${folder}/`));
  const isOwnTask = (path: string): boolean => origin.kind === "task" && sameTask(origin.task, taskIdOfFile(path));
  const namesTask = taskNamer(result.actions);
  const made = new Set(listedWork(project, id).flatMap(({ path, before }) => (before ? [] : path)));
  const isRecorded = recordedByDecree(project, result.changes);
  const isWork = untrackedTest(project, result);
  const loosening = new Set<string>();
  const fateOf = (change: ListedChange): "undone" | "work" | "others" | "none" => {
    const { path, before, after } = change;
    const named = isNamed(resolve(project.root, path), !after);
    if (isOnBoard(path)) return named || isOwnTask(path) || namesTask(path, !before) ? "work" : "others";
    if (!isDecreesFile(path)) return (holder.parallel ? named : isWork(path)) ? "work" : "none";
    if (isLedger(path) && isRecorded(change)) return "none";
    if (isProtected(path, before !== undefined && !made.has(path), plan)) return named ? "undone" : "others";
    if (named && setsOwnGates(project, journal.state, project.root, path)) loosening.add(path);
    if (loosening.has(path)) return "undone";
    return named || !worktree ? "work" : "none";
  };
  const { undone = [], work = [], others = [] } = Object.groupBy(result.changes, fateOf);
  const moved = work.filter((change) => isMovedFrom(undone.map(asEdit), asEdit(change)));
  withQueueLock(project, () => {
    for (const { path, before } of [...moved, ...undone]) {
      keepUndone(runFolder(project, id), current?.number ?? 0, project.root, path);
      putBack(`${project.root}/${path}`, before);
    }
  });
  const kept = work.filter((change) => !moved.includes(change));
  // Beside a worktree, a parallel agent or a shared board, others are expected to be at work.
  const unexpected = worktree || holder.parallel ? [] : others.filter(({ path }) => !path.startsWith("../"));
  // A tool with no stream names nothing, so a new file of the board may be all that it was asked for.
  const added = unexpected.filter(({ path, before }) => !before && isOnBoard(path));
  addToWork(project, id, [...kept.filter(({ path }) => !worktree || isOnBoard(path)), ...added], isOnBoard);
  // No rollback reaches these, so they are flagged even if the attempt fails.
  const flagFiles = (text: string, changes: ListedChange[]): void => {
    const flag = { kind: "decree_files", text: `${text}: ${someOf(pathsOf(changes), 10)}` };
    if (changes.length > 0) journal.append({ type: "flag", flag });
  };
  const steering = kept.filter(({ path }) => isDecreesFile(path));
  flagFiles(STEERING, steering);
  flagFiles(NOT_THE_AIS, unexpected);
  return pathsOf(undone).map((path) => (loosening.has(path) ? `${path} (${OWN_GATES})` : path));
}

/** `git update-index` can hide a file's change from the gates and from the commit, while the check still sees it. */
function revealHidden({ actions, cwd }: Comparison): void {
  const hiding = actions.filter(({ targets }) => /--(assume-unchanged|skip-worktree)/.test(targets.join()));
  if (hiding.length === 0) return;
  const isNamed = pathNamer(hiding, cwd, cwd);
  const hidden = (askGit(cwd, "ls-files", "-vz") ?? "")
    .split("\0")
    .flatMap((row) => /^[a-zS] (.+)/s.exec(row)?.[1] ?? []);
  const paths = hidden.filter((path) => isNamed(resolve(cwd, path), true));
  for (const flag of paths.length > 0 ? ["--no-assume-unchanged", "--no-skip-worktree"] : [])
    askGit(cwd, "update-index", flag, "--", ...paths);
}

/** Which other files are this guard's to answer for. Git's snapshots have those that git tracks, and know of pulls. */
function untrackedTest({ root }: Project, { changes, roots }: Comparison): (path: string) => boolean {
  if (roots.includes(".")) return () => true;
  const paths = changes.flatMap(({ path }) => (roots.includes(path.replace(/\/.*/s, "")) ? [] : path));
  const listed = paths.length > 0 ? askGit(root, "ls-files", "-z") : "";
  const tracked = new Set(listed?.split("\0"));
  return (path) => paths.includes(path) && !tracked.has(path);
}

/** Gives the test for a change to the ledger that decree itself has made, for a landing or for a person's `skip`. */
function recordedByDecree(project: Project, changes: ListedChange[]): (change: ListedChange) => boolean {
  if (!changes.some(({ path }) => isLedger(path))) return () => false;
  const [known, names] = withQueueLock(project, () => [readBackup(project), readLedger(project).names] as const);
  const receipts = new Map([...known.values()].map(({ name, receipt }) => [receiptName(name), receipt]));
  return ({ path, after }) => {
    if (!path.startsWith(".decree/receipts/"))
      return names.size === known.size && [...names].every((name) => known.has(name));
    const [name, receipt] = [basename(path), receipts.get(basename(path))];
    return after ? !!receipt && formatReceipt(receipt) === readText(`${project.root}/${path}`) : !receipts.has(name);
  };
}

/** A message that the AI queues must not choose its own gates: a chain lands under those of its last step. */
function refuseFollowUps(
  project: Project,
  { state }: Journal,
  { since, actions }: Comparison,
  isNamed: Namer,
): string[] {
  const { id, current } = state;
  const outbox = `${(state.worktree && process.env.DECREE_PROJECT_ROOT) || project.root}/.decree/outbox`;
  // A parallel agent has no outbox, and a person may put a message in the inbox at any time.
  const queues = { outbox: state.holder.parallel ? "" : outbox, inbox: actions.length > 0 ? project.inbox : "" };
  return Object.entries(queues).flatMap(([queue, folder]) =>
    (folder ? listMarkdown(folder) : []).flatMap((name) => {
      const [file, path] = [`${folder}/${name}`, `.decree/${queue}/${name}`];
      const isNew = mayBeAfter(orProblem(() => statSync(file)).value?.mtimeMs, since);
      const isTheAis = isNew && (queue === "outbox" || isNamed(file, false));
      if (!isTheAis) return [];
      if (!setsOwnGates(project, state, dirname(dirname(folder)), path)) {
        if (queue === "outbox") passGatesOn(project, state, file);
        return [];
      }
      moveInto(file, `${runFolder(project, id)}/undone/${current?.number ?? 0}/.decree/${queue}`, name);
      return `${path} (${OWN_GATES})`;
    }),
  );
}

/** Nor does the AI get past its message's own gates by leaving the work to a follow-up, which gets them too. */
function passGatesOn(project: Project, { holder }: RunState, file: string): void {
  const followUp = messageIfReadable(project, file);
  const message = parseMessage(holder.message, "");
  // The check may read other fields, as in `test -f "$target"`.
  const read = fieldText(message, "check")?.match(/(?<=\$\{?)\w+/g) ?? [];
  const keys = ["check", "protect", "review", "sandbox", ...read.filter((key) => !isBookkeeping(key))];
  const passed = [...message.fields].filter(([key]) => keys.includes(key) && !followUp?.fields.has(key));
  if (followUp && passed.length > 0)
    writeAtomic(file, formatMessage({ ...followUp, fields: new Map([...followUp.fields, ...passed]) }));
}
