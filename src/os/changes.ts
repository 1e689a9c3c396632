import { fingerprint, statOf } from "./files.ts";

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
