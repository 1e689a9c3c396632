import { type FSWatcher, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { statIfReadable } from "./files.ts";
import { type Clock, systemClock } from "./time.ts";

/** Start watching before the first look at the folders. They may be missing, and may come and go. */
export function watchFolders(dirs: readonly string[], clock: Clock = systemClock) {
  let changed = false;
  let sleeping: AbortController | undefined;
  const wake = (): void => sleeping?.abort();
  const onChange = (): void => {
    changed = true;
    wake();
  };
  const folders = dirs.map((dir) => followFolder(dir, onChange));
  for (const folder of folders) folder.attach();
  return {
    /** Counts as a change. */
    wake: onChange,
    /**
     * Sleeps until something directly inside one of the folders changes, the time passes or `signal` aborts. Returns at
     * once if there was a change since it last returned. Waking is only a hint: look at the folders again.
     */
    async wait(timeoutMs: number, signal?: AbortSignal): Promise<void> {
      // Whatever happened in a folder before its watcher was attached has gone unseen.
      for (const folder of folders) if (folder.attach()) changed = true;
      if (!changed && !signal?.aborted) {
        sleeping = new AbortController();
        signal?.addEventListener("abort", wake);
        await clock.sleep(Math.min(timeoutMs, LONGEST_TIMER_MS), sleeping.signal);
        signal?.removeEventListener("abort", wake);
        sleeping = undefined;
      }
      changed = false;
    },
    close() {
      for (const folder of folders) folder.detach();
    },
  };
}

/** A file may still be being written until it has been unchanged for this long. */
export const STILL_MS = 500;

/** A file that has only just changed may be half saved. This is when to look again, or undefined if it is still. */
export function settlesAt(path: string, now: number): number | undefined {
  const changedAt = statIfReadable(path)?.mtimeMs ?? 0;
  return Math.abs(now - changedAt) < STILL_MS ? changedAt + STILL_MS : undefined;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `attach` watches the folder, or while it is missing its nearest ancestor, and says whether that is a new watcher. */
function followFolder(dir: string, onChange: () => void): { attach(): boolean; detach(): void } {
  let watcher: FSWatcher | undefined;
  let attachedTo: string | undefined;
  const detach = (): void => watcher?.close();
  const onLost = (): void => {
    attachedTo = undefined;
    onChange();
  };
  const attach = (): boolean => {
    const { path, identity } = nearestFolder(dir);
    if (identity === attachedTo) return false;
    detach();
    attachedTo = identity;
    try {
      watcher = watch(path, (_, name) => {
        // A watcher goes silent for good once its own folder is deleted, and a new folder may get the same inode.
        if (!name || name === basename(path)) onLost();
        else if (path === dir || `${dir}/`.startsWith(`${path}/${name}/`)) onChange();
      }).on("error", onLost);
    } catch {
      // The system is out of watches, or the folder has just gone. The timeout covers both.
    }
    return true;
  };
  return { attach, detach };
}

function nearestFolder(path: string): { path: string; identity: string } {
  const stat = statIfReadable(path);
  if (!stat?.isDirectory() && path !== dirname(path)) return nearestFolder(dirname(path));
  return { path, identity: `${path} ${stat?.ino} ${stat?.birthtimeMs}` };
}
