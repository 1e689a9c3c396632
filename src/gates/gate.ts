import type { ChildResult, Env } from "../os/child.ts";
import type { Failure, Plan, RunState } from "../runs/state.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** An attempt whose routine has exited 0, as a gate sees it. */
export interface Attempt {
  state: RunState;
  plan: Plan;
  workspace: Workspace;
  /** Runs a shell command in the workspace, with the run's variables and into its log. */
  runCheck(command: string, options: { env: Env; timeoutMs: number }): Promise<ChildResult>;
}

/** Something that must pass before the work counts. Its failure is the attempt's. */
export type Gate = (attempt: Attempt) => Promise<Failure | undefined>;
