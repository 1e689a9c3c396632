import * as fs from "node:fs";
import { dirname } from "node:path";
import { libc } from "./libc.ts";
import { errorCode, orProblem } from "./user-error.ts";

export const KIB = 1024;
export const MIB: number = 1024 * KIB;
/** A file's time may lag the clock by one tick of the kernel. */
export const TICK_MS = 5;

/** Runs `read`, with undefined for a path that does not exist. */
export function ifExists<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

export function statOf(path: string): fs.Stats | undefined {
  return ifExists(() => fs.statSync(path, { throwIfNoEntry: false }));
}

/** Undefined too for a path that cannot be looked at, such as a link that loops. */
export function statIfReadable(path: string): fs.Stats | undefined {
  return orProblem(() => statOf(path)).value;
}

/** A value that changes whenever the file does, and is empty if there is none. */
export function fingerprint(path: string): string {
  const stat = statOf(path);
  return stat ? `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` : "";
}

export function readText(path: string): string | undefined {
  return ifExists(() => fs.readFileSync(path, "utf8"));
}

/** Reads a file of our own. One that is missing, or was torn by a power cut, is undefined. */
export function readJson<T extends object>(path: string): T | undefined {
  const text = readText(path);
  return text ? parseJson<T>(text) : undefined;
}

export function parseJson<T extends object>(text: string): T | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

/** Up to `length` bytes from `position` on; a negative position counts from the end. */
export function readBytes(fd: number, position: number, length: number): Buffer {
  const start = position < 0 ? Math.max(0, fs.fstatSync(fd).size + position) : position;
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, fs.readSync(fd, buffer, 0, length, start));
}

export function readHead(path: string, bytes: number): Buffer {
  return withFile(path, "r", (fd) => readBytes(fd, 0, bytes));
}

export function readTail(path: string, bytes: number): string {
  return ifExists(() => withFile(path, "r", (fd) => readBytes(fd, -bytes, bytes).toString())) ?? "";
}

export function withFile<T>(path: fs.PathLike, flags: string | number, use: (fd: number) => T, mode?: number): T {
  const fd = fs.openSync(path, flags, mode);
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

export function listNames(dir: string): string[] {
  // Asking first is far cheaper than an exception.
  return (fs.existsSync(dir) && ifExists(() => fs.readdirSync(dir))) || [];
}

/** Empty too for a folder that cannot be read. */
export function namesIfReadable(dir: string): string[] {
  return orProblem(() => listNames(dir)).value ?? [];
}

/** Byte order of the UTF-8 names, whatever the locale. */
export function sortByBytes(names: string[]): string[] {
  // Only surrogate pairs sort differently as UTF-16, and the default sort is many times faster.
  const astral = /[\ud800-\udfff]/.test(names.join(""));
  return astral ? names.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))) : names.sort();
}

/** Wraps a reader of one path, so that it runs again only when that may have changed. */
export function untilChanged<T>(read: (path: string) => T): (path: string) => T {
  let last: { seen: string; value: T } | undefined;
  return (path) => {
    const seen = fingerprint(path);
    if (last?.seen === seen) return last.value;
    // A second change within one tick of the file system's clock would leave the fingerprint as it is.
    const settled = !mayBeAfter(statOf(path)?.ctimeMs, Date.now());
    const value = read(path);
    last = settled ? { seen, value } : undefined;
    return value;
  };
}

/** A file's time lags by up to a clock tick or, where only whole seconds are kept, by up to two. */
export function mayBeAfter(fileTime: number | undefined, moment: number): boolean {
  return fileTime === undefined || fileTime + (fileTime % 1000 === 0 ? 2000 : 20) >= moment;
}

/** A kill leaves only a start of `data`. Given a path, Bun would truncate after writing, and leave the old tail too. */
export function writeInPlace(path: fs.PathLike, data: string | Uint8Array, mode?: number): void {
  withFile(path, "w", (fd) => fs.writeFileSync(fd, data), mode);
}

interface WriteOptions {
  /** Also survive a power cut. */
  sync?: boolean;
  mode?: number;
  /** A lock keeps other writers out of the folder, so the next write takes up the temporary file that a kill left. */
  locked?: boolean;
}

/** Readers see the old content or the new, never part of either. */
export function writeAtomic(path: string, data: string | Uint8Array, { sync, mode, locked }: WriteOptions = {}): void {
  const temporary = `${dirname(path)}/.decree-${locked ? 0 : process.pid}.tmp`;
  try {
    inFolderOf(path, () =>
      withFile(temporary, "w", (fd) => {
        fs.writeFileSync(fd, data);
        if (mode !== undefined) fs.fchmodSync(fd, mode);
        if (sync) syncFile(fd);
      }),
    );
    fs.renameSync(temporary, path);
  } catch (error) {
    if (statOf(temporary)) fs.rmSync(temporary);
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
  const target = ifExists(() => fs.realpathSync(path)) ?? path;
  const mode = statOf(target)?.mode;
  writeAtomic(target, text, { sync: true, mode: mode === undefined ? undefined : mode & 0o777 });
}

const F_FULLFSYNC = 51;

/** On a Mac, `fsync` leaves the data in the drive's own cache. Some file systems there refuse the full flush. */
export function syncFile(fd: number): void {
  if (process.platform !== "darwin" || libc().fcntl(fd, F_FULLFSYNC) !== 0) fs.fsyncSync(fd);
}

export function syncPath(path: string): void {
  ifExists(() => withFile(path, "r", syncFile));
}

export function moveFile(from: string, to: string): void {
  try {
    inFolderOf(to, () => fs.renameSync(from, to));
  } catch (error) {
    // One of the folders is a volume of its own, or a link to another disk.
    if (errorCode(error) !== "EXDEV") throw error;
    writeAtomic(to, fs.readFileSync(from), { sync: true });
    fs.unlinkSync(from);
  }
}

export function removeFile(path: string): void {
  ifExists(() => fs.unlinkSync(path));
}

/** Moves a file into a folder without overwriting another, and returns the name that it got. */
export function moveInto(from: string, folder: string, name: string): string {
  const [stem, ending] = [name.replace(/\.[^.]*$/, ""), /\.[^.]*$/.exec(name)?.[0] ?? ""];
  let free = name;
  for (let copy = 2; fs.existsSync(`${folder}/${free}`); copy++) free = `${stem.slice(0, 200)}.${copy}${ending}`;
  moveFile(from, `${folder}/${free}`);
  return free;
}

/** Runs `write`, making the folder of `path` if it is missing. A routine may delete folders at any time. */
export function inFolderOf<T>(path: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
    fs.mkdirSync(dirname(path), { recursive: true });
    return write();
  }
}
