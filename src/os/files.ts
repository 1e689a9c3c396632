import {
  closeSync,
  existsSync,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  type Stats,
  statSync,
} from "node:fs";
import { errorCode, orProblem } from "./user-error.ts";

export const KIB = 1024;
export const MIB: number = 1024 * KIB;

/** Runs `read`, with undefined for a path that does not exist. */
export function ifExists<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

export function statOf(path: string): Stats | undefined {
  return ifExists(() => statSync(path, { throwIfNoEntry: false }));
}

/** Undefined too for a path that cannot be looked at, such as a link that loops. */
export function statIfReadable(path: string): Stats | undefined {
  return orProblem(() => statOf(path)).value;
}

/** A value that changes whenever the file does, and is empty if there is none. */
export function fingerprint(path: string): string {
  const stat = statOf(path);
  return stat ? `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` : "";
}

export function readText(path: string): string | undefined {
  return ifExists(() => readFileSync(path, "utf8"));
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
  const start = position < 0 ? Math.max(0, fstatSync(fd).size + position) : position;
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(fd, buffer, 0, length, start));
}

export function readHead(path: string, bytes: number): Buffer {
  return withFile(path, "r", (fd) => readBytes(fd, 0, bytes));
}

export function readTail(path: string, bytes: number): string {
  return ifExists(() => withFile(path, "r", (fd) => readBytes(fd, -bytes, bytes).toString())) ?? "";
}

export function withFile<T>(path: string, flags: string, use: (fd: number) => T): T {
  const fd = openSync(path, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

export function listNames(dir: string): string[] {
  // Asking first is far cheaper than an exception.
  return (existsSync(dir) && ifExists(() => readdirSync(dir))) || [];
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
