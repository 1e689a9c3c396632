import type { ChildOptions, ChildResult } from "../os/child.ts";

/** Where a run's files change. All that it must remember is in the run's journal, so any process can open it. */
export interface Workspace {
  /** The project's folder, as the run sees it. */
  readonly dir: string;
  readonly outbox: string;
  exec(command: Omit<ChildOptions, "cwd">): Promise<ChildResult>;
  /** The run is about to work: what changes from here on is its own. */
  startWork(): Promise<void>;
  /** The run has stopped working, for now or for good. With a label, the files as they are now are kept under it. */
  stopWork(label?: string): Promise<void>;
  /** The run was at work when decree was killed, so there is no telling when it stopped. */
  recover(): Promise<void>;
  /** Takes the run's work out, and keeps it under this name. */
  reset(name: string): Promise<void>;
}
