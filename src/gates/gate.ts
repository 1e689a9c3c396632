import type { Evidence } from "../ai/review-prompt.ts";
import type { ChildResult, Env } from "../os/child.ts";
import type { Problem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import type { AiCall } from "../runs/calls.ts";
import type { Failure, Plan } from "../runs/entries.ts";
import type { RunState } from "../runs/state.ts";
import type { Edits } from "../workspace/edits.ts";
import { isWithin } from "../workspace/repository.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Worktree } from "../workspace/worktree.ts";

/** An attempt whose routine has exited 0, as a gate sees it. */
export interface Attempt {
  project: Project;
  runDir: string;
  message: Message;
  readonly state: RunState;
  plan: Plan;
  workspace: Workspace;
  /** The same as `workspace`, if that is a worktree. */
  worktree?: Worktree;
  /** The routine's AI calls. Unless one could edit, only the check applies. */
  calls: AiCall[];
  edited: boolean;
  /** For an agent's run. */
  task?: TaskView;
  /** The ignored files that were taken out of the worktree before the check. */
  movedAway?: string[];
  /** What the run has changed so far, in any of its attempts, as of the first time that a gate asks. */
  edits(): Promise<Edits>;
  /** Notes something that a person should look at. It is kept only if all the gates pass. */
  flag(kind: string, text: string): void;
  /** Notes that the gates which judge what the routine did have passed, so that a stop does not repeat the routine. */
  leaveRoutine(): void;
  /** Runs a shell command in the workspace, with the run's variables and into its log. `mayFail` hides a failure. */
  runCheck(command: string, options: { env: Env; timeoutMs: number; mayFail?: boolean }): Promise<ChildResult>;
  /** The end of what the latest of those commands printed. */
  lastOutput?: string;
  /** What the old-tests gate has found, for the review. */
  evidence?: Evidence;
  /** Makes one read-only AI call. `failure` says why it came to no answer. */
  askReviewer(prompt: string): Promise<{ answer: string; failure?: string }>;
  note(text: string): void;
  /** Stops decree for something that says nothing about the work, and so costs no attempt. */
  stop(problem: Problem): never;
}

/** Whether the run has made an editing call. An earlier attempt's edits may be there, even if this one made none. */
export const hasEdited = ({ state }: Attempt): boolean => state.calls.some((call) => !call.read_only);

/** Something that must pass before the work counts. Its failure is the attempt's. */
export type Gate = (attempt: Attempt) => Promise<Failure | undefined>;

/** Whether a glob names this path from the project's root, or a folder above it; with no slash, at any depth. */
export function matchesAny(globs: string[] | undefined, path: string): boolean {
  const name = path.normalize();
  const matches = (glob: string): boolean => new Bun.Glob(glob.replace(/^!/, "\\!")).match(name);
  return (globs ?? []).some((typed) => {
    const tidy = typed.trim().normalize();
    const glob = tidy.replace(/^\.?\/|\/$/g, "");
    const depths = /\/./.test(tidy) ? [glob] : [glob, `**/${glob}`];
    return isWithin(name, glob) || depths.some((each) => matches(each) || matches(`${each}/**`));
  });
}

/** Where a copy of a project's file goes in one of the run's folders, even if the file lies above the project. */
export const placeIn = (folder: string, path: string): string => `${folder}/${path.replaceAll("../", "")}`;

/** An agent's task and its board, as the gates see them. Paths are from the project's root. */
export interface TaskView {
  id: string;
  doneStatus: string;
  isOwnFile(path: string): boolean;
  /** The id in this file, and whether it meets a dependency. Undefined for a file that is no task. */
  taskIn(path: string, text: string): { id: string; closed: boolean } | undefined;
  /** How the task stands now, or why it cannot be found. */
  lookUp(): Promise<Standing | string>;
}

export interface Standing {
  text: string;
  status: string;
  finished: boolean;
  /** Its status comes after the agent's `done_status`. */
  tooFar: boolean;
  handedOn: boolean;
  /** Those of its new assignees that no agent is. */
  strangers: string[];
  openSubtasks: string[];
}
