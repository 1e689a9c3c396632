import { checkoutOfRun, projectAt } from "../project/layout.ts";
import type { Journal } from "../runs/journal.ts";
import { ensureBaseline } from "../workspace/checkout.ts";
import { boardFolders } from "../workspace/snapshot.ts";
import { endWatch, startWatch } from "../workspace/watch.ts";

/** Watches the checkout while an editing AI call works. It is ended for a wait, and started again after it. */
export interface CallWatch {
  start(): void;
  end(): void;
}

export async function watchCall(journal: Journal): Promise<CallWatch | undefined> {
  const project = projectAt(checkoutOfRun() ?? "");
  const { id, worktree, holder } = journal.state;
  if (worktree || holder.parallel) return undefined;
  const roots = (await ensureBaseline(project, journal)) ? [".decree", ...boardFolders(project.root)] : ["."];
  const start = (): void => startWatch(project, id, roots, []);
  start();
  return { start, end: () => endWatch(project, id, false, (changes) => changes) };
}
