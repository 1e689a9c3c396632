import { closeSync, fstatSync, openSync } from "node:fs";
import { constants } from "node:os";
import { ifExists, inFolderOf, statOf, withFile } from "./files.ts";
import { lastErrno, libc } from "./libc.ts";
import { UserError } from "./user-error.ts";

const SHARED = 1;
const EXCLUSIVE = 2;
const NO_WAIT = 4;
const UNLOCK = 8;

/** A flock. The kernel drops it when its holder dies, so it never goes stale. */
export interface Lock extends Disposable {
  tryAcquire(): boolean;
  release(): void;
  /** False once the path has been deleted or replaced, after which this lock keeps nobody out. */
  isCurrent(): boolean;
}

/** Opens a lock on a folder, or on a file, which is made if missing. */
export function openLock(path: string): Lock {
  const fd = inFolderOf(path, () => openSync(path, statOf(path)?.isDirectory() ? "r" : "a"));
  const inode = fstatSync(fd).ino;
  return {
    tryAcquire: () => flock(fd, EXCLUSIVE | NO_WAIT, path),
    release: () => void flock(fd, UNLOCK, path),
    isCurrent: () => statOf(path)?.ino === inode,
    [Symbol.dispose]: () => closeSync(fd),
  };
}

/** Takes a lock until it is disposed of, or gives undefined if another process keeps it. */
export function lockIfFree(path: string): Lock | undefined {
  const lock = openLock(path);
  // `isLocked` holds a lock for an instant, so one refusal proves nothing.
  for (let tries = 0; tries < 5; tries++) {
    if (lock.tryAcquire()) return lock;
    Bun.sleepSync(2);
  }
  lock[Symbol.dispose]();
  return undefined;
}

export function isLocked(path: string): boolean {
  return ifExists(() => withFile(path, "r", (fd) => !flock(fd, SHARED | NO_WAIT, path))) ?? false;
}

/** Locks an open file until it is closed, waiting for its holder if need be. */
export function waitForLock(fd: number, path: string): void {
  while (!flock(fd, EXCLUSIVE, path));
}

const heldFolders = new Set<string>();

/** Holds a folder's lock around a few file operations, which may ask for the same lock again. */
export function withFolderLock<T>(dir: string, work: () => T): T {
  if (heldFolders.has(dir)) return work();
  return withFile(dir, "r", (fd) => {
    waitForLock(fd, dir);
    heldFolders.add(dir);
    try {
      return work();
    } finally {
      heldFolders.delete(dir);
    }
  });
}

/** False if another process has the lock, or a signal ended the wait. Any other failure would never pass. */
function flock(fd: number, operation: number, path: string): boolean {
  if (libc().flock(fd, operation) === 0) return true;
  const errno = lastErrno();
  if (errno === constants.errno.EWOULDBLOCK || errno === constants.errno.EINTR) return false;
  const name = Object.entries(constants.errno).find(([, number]) => number === errno)?.[0] ?? errno;
  throw new UserError({
    file: path,
    cause: `this file system gives no locks (${name}), and without them work could run twice`,
    next: "Move the project to a local disk, or mount it with locking turned on.",
  });
}
