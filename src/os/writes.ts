import {
  existsSync,
  fchmodSync,
  fsyncSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { ifExists, readText, statOf, withFile } from "./files.ts";
import { errorCode } from "./user-error.ts";

interface WriteOptions {
  /** Also survive a power cut. */
  sync?: boolean;
  mode?: number;
}

/** Readers see the old content or the new, never part of either. */
export function writeAtomic(path: string, data: string | Uint8Array, { sync, mode }: WriteOptions = {}): void {
  const temporary = `${dirname(path)}/.decree-${process.pid}.tmp`;
  try {
    inFolderOf(path, () =>
      withFile(temporary, "w", (fd) => {
        writeFileSync(fd, data);
        if (mode !== undefined) fchmodSync(fd, mode);
        if (sync) fsyncSync(fd);
      }),
    );
    renameSync(temporary, path);
  } catch (error) {
    if (statOf(temporary)) rmSync(temporary);
    throw Object.assign(error as Error, { path });
  }
  if (sync) syncPath(dirname(path));
}

/** Replacing a file can stall on the disk for milliseconds, and reading one does not. */
export function writeIfChanged(path: string, text: string): void {
  if (readText(path) !== text) writeAtomic(path, text);
}

/** Replaces a user's file atomically, keeping its mode and any link that leads to it. */
export function rewriteUserFile(path: string, text: string): void {
  const target = ifExists(() => realpathSync(path)) ?? path;
  const mode = statOf(target)?.mode;
  writeAtomic(target, text, { sync: true, mode: mode === undefined ? undefined : mode & 0o777 });
}

export function syncPath(path: string): void {
  ifExists(() => withFile(path, "r", fsyncSync));
}

export function moveFile(from: string, to: string): void {
  try {
    inFolderOf(to, () => renameSync(from, to));
  } catch (error) {
    // One of the folders is a volume of its own, or a link to another disk.
    if (errorCode(error) !== "EXDEV") throw error;
    writeAtomic(to, readFileSync(from), { sync: true });
    unlinkSync(from);
  }
}

export function removeFile(path: string): void {
  ifExists(() => unlinkSync(path));
}

/** Moves a file into a folder without overwriting another, and returns the name that it got. */
export function moveInto(from: string, folder: string, name: string): string {
  const [stem, ending] = [name.replace(/\.[^.]*$/, ""), /\.[^.]*$/.exec(name)?.[0] ?? ""];
  let free = name;
  for (let copy = 2; existsSync(`${folder}/${free}`); copy++) free = `${stem.slice(0, 200)}.${copy}${ending}`;
  moveFile(from, `${folder}/${free}`);
  return free;
}

/** Runs `write`, making the folder of `path` if it is missing. A routine may delete folders at any time. */
export function inFolderOf<T>(path: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
    mkdirSync(dirname(path), { recursive: true });
    return write();
  }
}
