import { closeSync, fstatSync, openSync } from "node:fs";
import { ifExists, statOf, withFile } from "./files.ts";
import { libc } from "./libc.ts";
import { inFolderOf } from "./writes.ts";

const SHARED = 1;
const EXCLUSIVE = 2;
const NO_WAIT = 4;
const UNLOCK = 8;

/** A flock. The kernel drops it when its holder dies, so it never goes stale. */
export interface Lock {
  tryAcquire(): boolean;
  release(): void;
  /** False once the path has been deleted or replaced, after which this lock keeps nobody out. */
  isCurrent(): boolean;
  close(): void;
}

/** Opens a lock on a folder, or on a file, which is made if missing. */
export function openLock(path: string): Lock {
  const fd = inFolderOf(path, () => openSync(path, statOf(path)?.isDirectory() ? "r" : "a"));
  const inode = fstatSync(fd).ino;
  return {
    tryAcquire: () => libc().flock(fd, EXCLUSIVE | NO_WAIT) === 0,
    release: () => void libc().flock(fd, UNLOCK),
    isCurrent: () => statOf(path)?.ino === inode,
    close: () => closeSync(fd),
  };
}

/** Takes a lock until it is closed, or gives undefined if another process keeps it. */
export function claimLock(path: string): Lock | undefined {
  const lock = openLock(path);
  // `isLocked` holds a lock for an instant, so one refusal proves nothing.
  for (let tries = 0; tries < 5; tries++) {
    if (lock.tryAcquire()) return lock;
    Bun.sleepSync(2);
  }
  lock.close();
  return undefined;
}

/** A lock on a file that a routine may delete, as `git clean -fdx` does. */
export interface KeptLock extends Disposable {
  /** Takes the lock again if its file has gone, and says whether it had to. */
  renew(): boolean;
}

/** `take` throws if another process has the lock. */
export function keepLock(take: () => Lock): KeptLock {
  let lock = take();
  return {
    renew() {
      if (lock.isCurrent()) return false;
      const lost = lock;
      lock = take();
      lost.close();
      return true;
    },
    [Symbol.dispose]: () => lock.close(),
  };
}

export function isLocked(path: string): boolean {
  return ifExists(() => withFile(path, "r", (fd) => libc().flock(fd, SHARED | NO_WAIT) !== 0)) ?? false;
}

/** Locks an open file until it is closed, waiting for its holder if need be. */
export function waitForLock(fd: number, _path: string): void {
  libc().flock(fd, EXCLUSIVE);
}

/** Holds a folder's lock around a few file operations, waiting for it if need be. */
export function withFolderLock<T>(dir: string, work: () => T): T {
  return withFile(dir, "r", (fd) => {
    libc().flock(fd, EXCLUSIVE);
    return work();
  });
}
