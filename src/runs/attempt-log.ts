import { appendFileSync, closeSync, fstatSync, openSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { inFolderOf, KIB, MIB, readBytes, syncFile } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";

/** One attempt's log. However much is written, memory is constant and the file stays within twice the cap. */
export interface AttemptLog {
  write(chunk: Uint8Array): void;
  /** Writes one of decree's own lines, starting a new line if the output did not end one. */
  line(text: string): void;
  /** Brings the file up to date, making it again if a routine has deleted it. */
  flush(): void;
  close(sync: boolean): void;
}

const MOST_HELD = 4 * MIB;
const FLUSH_MS = 250;

export function openAttemptLog(path: string, cap: number): AttemptLog {
  let fd = inFolderOf(path, () => openSync(path, "a+"));
  let size = fstatSync(fd).size;
  let endsLine = true;
  // Past the cap, output gathers here first: in a flood, most is overwritten before it ever reaches the disk.
  let ring: Buffer | undefined;
  let held = 0;
  let timer: Timer | undefined;

  const append = (bytes: Uint8Array): void => {
    appendFileSync(fd, bytes);
    size += bytes.length;
  };
  /** Replaces the file with a heading and its last `keep` bytes. */
  const rewrite = (keep: number, heading = ""): void => {
    const temporary = `${dirname(path)}/.log.tmp`;
    const copy = inFolderOf(path, () => openSync(temporary, "w+"));
    appendFileSync(copy, heading);
    for (let at = size - keep; at < size; at += 256 * KIB) appendFileSync(copy, readBytes(fd, at, 256 * KIB));
    renameSync(temporary, path);
    closeSync(fd);
    fd = copy;
    size = fstatSync(fd).size;
  };
  const truncate = (): void => rewrite(cap, `[log truncated — showing last ${sizeText(cap)} of output]\n`);
  const drainRing = (): void => {
    clearTimeout(timer);
    timer = undefined;
    if (!ring || held === 0) return;
    const end = held % ring.length;
    const overwritten = held > ring.length;
    if (held >= ring.length) append(ring.subarray(end));
    append(ring.subarray(0, end));
    held = 0;
    if (overwritten || size > 2 * cap) truncate();
  };
  const hold = (chunk: Uint8Array): void => {
    ring ??= Buffer.allocUnsafe(Math.min(cap, MOST_HELD));
    for (let at = 0; at < chunk.length; ) {
      if (held === ring.length && cap > ring.length) drainRing();
      const part = chunk.subarray(at, at + ring.length - (held % ring.length));
      ring.set(part, held % ring.length);
      at += part.length;
      held += part.length;
    }
    // If this fails, the next write or the close fails too, where the error can be reported.
    timer ??= setTimeout(() => orProblem(drainRing), FLUSH_MS);
  };
  const write = (chunk: Uint8Array): void => {
    if (chunk.length === 0) return;
    endsLine = chunk.at(-1) === 10;
    if (cap === 0 || (!ring && size + chunk.length <= cap)) append(chunk);
    else hold(chunk);
  };
  const flush = (): void => {
    drainRing();
    if (fstatSync(fd).nlink === 0) rewrite(size);
  };
  return {
    write,
    line: (text) => write(Buffer.from(`${endsLine ? "" : "\n"}[decree] ${text}\n`)),
    flush,
    close(sync) {
      try {
        flush();
        if (ring) truncate();
        if (sync) syncFile(fd);
      } finally {
        closeSync(fd);
      }
    },
  };
}

function sizeText(bytes: number): string {
  if (bytes >= MIB) return `${Math.floor(bytes / MIB)}MB`;
  return bytes >= KIB ? `${Math.floor(bytes / KIB)}KB` : `${bytes}B`;
}
