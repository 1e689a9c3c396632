import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { moveInto, writeAtomic } from "../os/files.ts";
import { someOf } from "../os/text.ts";
import { gateSettingsIn } from "../project/config/gate-settings.ts";
import type { Project } from "../project/layout.ts";
import { fieldText, messageIfReadable } from "../project/messages/message.ts";
import { failureAt, type Plan } from "../runs/entries.ts";
import type { RunState } from "../runs/state.ts";
import type { Edit } from "../workspace/edits.ts";
import { RUNS_AND_QUEUES, readVersion } from "../workspace/listing.ts";
import { pathsOf } from "../workspace/repository.ts";
import { type Attempt, type Gate, hasEdited, matchesAny, placeIn } from "./gate.ts";

export const STEERING = "Files that steer decree were added or changed during the run";

/** What the AI CLIs take permissions and hooks from, and the commit hooks. A change holds for every later run. */
const TOOL_SETTINGS =
  /(^|\/)(\.(claude|gemini|pi)\/settings[\w.]*\.json|\.codex\/config\.toml|opencode\.jsonc?|\.mcp\.json|\.(husky|githooks)\/[^/]+|\.pre-commit-config\.yaml|\.?lefthook\.ya?ml)$/;

const MESSAGE = /^(\.decree\/(inbox|outbox|migrations|cron)|agents)\/[^/]+\.md$/i;

export const isLedger = (path: string): boolean => /^\.decree\/(processed\.(md|sum)$|receipts\/)/.test(path);

/** The files that say what runs and how it is judged: those of `.decree/`, and the agents' own. */
export function isDecreesFile(path: string): boolean {
  return /^\.decree\/|^agents\/(?!readme\.md$)[^/]+\.md$/i.test(path) && !RUNS_AND_QUEUES.test(path);
}

/** A new file of decree's, such as a routine, is allowed. */
export function isProtected(path: string, existed: boolean, { protect, mayChange }: Partial<Plan>): boolean {
  if (isLedger(path)) return true;
  if (matchesAny(mayChange, path)) return false;
  return matchesAny(protect, path) || (isDecreesFile(path) && (existed || path.startsWith(".decree/instructions/")));
}

export const OWN_GATES = "a message of the AI's cannot set check, review, protect, may_change, sandbox or workspace";

/** Whether a file, at this path from `dir`, is a message that would run under other gates than this run's. */
export function setsOwnGates(project: Project, { plan, worktree }: RunState, dir: string, path: string): boolean {
  if (!MESSAGE.test(path) || matchesAny(plan?.mayChange, path)) return false;
  const message = messageIfReadable(project, `${dir}/${path}`);
  if (!message) return false;
  const own = gateSettingsIn(message, () => {});
  const differs = (key: keyof typeof own): boolean => own[key] !== undefined && !Bun.deepEquals(own[key], plan?.[key]);
  const leavesWorktree = !!worktree && fieldText(message, "workspace")?.toLowerCase() === "checkout";
  const leavesSandbox = !!plan?.sandbox && own.sandbox !== true && differs("sandbox");
  const skipsReview = own.review === false && differs("review");
  return leavesWorktree || leavesSandbox || skipsReview || (["check", "protect", "mayChange"] as const).some(differs);
}

/** Whether a new file of decree's is one of these under another name, or lies in the place of its folder. */
export function isMovedFrom(touched: Edit[], { path, before, after }: Edit): boolean {
  const isFrom = (old: Edit): boolean => !old.after && (old.before === after || old.path.startsWith(`${path}/`));
  return !before && isDecreesFile(path) && touched.some(isFrom);
}

/** Keeps the AI's version of a file in the run's folder, before its change is undone. */
export function keepUndone(runDir: string, attempt: number, dir: string, path: string): void {
  const bytes = readVersion(`${dir}/${path}`)?.bytes;
  const copy = placeIn(`${runDir}/undone/${attempt}`, path);
  if (!bytes) return;
  writeAtomic(`${runDir}/undone/new`, bytes, { mode: 0o600 });
  moveInto(`${runDir}/undone/new`, dirname(copy), basename(copy));
}

/** Takes these files out of the run's work. */
export async function undo({ edits, runDir, state, workspace }: Attempt, paths: string[]): Promise<void> {
  for (const path of paths) keepUndone(runDir, state.current?.number ?? 0, workspace.dir, path);
  if (paths.length > 0) await (await edits()).undo(paths);
}

/** The AI must leave alone what judges it. Its changes to the checkout's own files were undone as each call ended. */
export const protectedGate: Gate = async (attempt) => {
  const { plan, project, state, worktree, runDir } = attempt;
  if (!(worktree ? hasEdited(attempt) : attempt.edited)) return undefined;
  const { files, unread, uncommitted = [] } = await attempt.edits();
  // A worktree lacks the checkout's uncommitted files, and has those that its chain's earlier steps made.
  const existed = (path: string, before: string): boolean =>
    worktree ? existsSync(`${project.root}/${path}`) || (before !== "" && !worktree.state.earlier) : before !== "";
  const touched = files.filter(({ path, before }) => isProtected(path, existed(path, before), plan));
  const paths = pathsOf(touched);
  // In the checkout a person may have written one, so only the guard of the call can tell.
  const messages = pathsOf(files).filter(
    (path) =>
      worktree && !paths.includes(path) && isDecreesFile(path) && setsOwnGates(project, state, worktree.dir, path),
  );
  const moved = pathsOf(files.filter((file) => isMovedFrom(touched, file)));
  await undo(attempt, [...new Set([...moved, ...paths, ...messages])]);
  const undone = [
    ...new Set([...(state.current?.undone ?? []), ...paths, ...messages.map((path) => `${path} (${OWN_GATES})`)]),
  ];
  if (undone.length > 0) {
    const kept = `${runDir.slice(project.root.length + 1)}/undone`;
    const lift = undone.every(isLedger) ? "" : " Only a person can allow it, with `may_change`.";
    const reason = `the AI changed protected files: ${someOf(undone, 10)}. That was undone, and is kept in ${kept}.${lift}`;
    return failureAt("protected", reason);
  }
  const flagFiles = (kind: string, text: string, names: string[]): void => {
    if (names.length > 0) attempt.flag(kind, `${text}: ${someOf(names, 10)}`);
  };
  if (worktree) flagFiles("decree_files", STEERING, pathsOf(files).filter(isDecreesFile));
  const settings = pathsOf(files).filter((path) => TOOL_SETTINGS.test(path) && !matchesAny(plan.mayChange, path));
  flagFiles("tool_settings", "An AI tool's settings or the commit hooks were changed, for later runs too", settings);
  flagFiles("uncommitted_work", "The run changed or deleted files that held your uncommitted work", uncommitted);
  const outOfReach = unread.filter((path) => isProtected(path, true, plan));
  flagFiles(
    "protected_files",
    "Protected files changed during the run, and decree could not put them back",
    outOfReach,
  );
  return undefined;
};
