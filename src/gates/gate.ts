import type { ChildResult, Env } from "../os/child.ts";
import type { Project } from "../project/layout.ts";
import type { Message } from "../project/messages/message.ts";
import type { AiCall } from "../runs/calls.ts";
import type { Failure, Plan, RunState } from "../runs/state.ts";
import type { Edits } from "../workspace/edits.ts";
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
  /** What the run has changed so far, in any of its attempts, as of the first time that a gate asks. */
  edits(): Promise<Edits>;
  /** Notes something that passes, and that a person should look at. */
  flag(kind: string, text: string): void;
  /** Runs a shell command in the workspace, with the run's variables and into its log. */
  runCheck(command: string, options: { env: Env; timeoutMs: number }): Promise<ChildResult>;
}

/** Something that must pass before the work counts. Its failure is the attempt's. */
export type Gate = (attempt: Attempt) => Promise<Failure | undefined>;

/** Whether a glob names this path from the project's root, or a folder above it. With no slash it may lie at any depth. */
export function matchesAny(globs: string[] | undefined, path: string): boolean {
  return (globs ?? []).some((typed) => {
    const glob = typed
      .trim()
      .normalize()
      .replace(/^\.?\/|\/$/g, "");
    const depths = /\/./.test(typed.trim()) ? [glob] : [glob, `**/${glob}`];
    const isLiteral = `${path.normalize()}/`.startsWith(`${glob}/`);
    return (
      isLiteral || depths.some((each) => [each, `${each}/**`].some((one) => new Bun.Glob(one).match(path.normalize())))
    );
  });
}
