import { closeSync, fstatSync, openSync, readSync, writeSync } from "node:fs";
import { ifExists, KIB, readBytes, statOf } from "../os/files.ts";
import { errorCode } from "../os/user-error.ts";
import { attemptLogNumber } from "../runs/folders.ts";
import type { RunReport } from "../runs/report.ts";
import { cell } from "./render/run-text.ts";
import { color } from "./terminal.ts";

/** Where `log` sends files, a piece at a time. Every call throws `ReaderGone` once nobody reads. */
export interface LogPrinter {
  /** `alone` is true for a run's only file. */
  startFile(id: string, file: string, alone: boolean): void;
  write(bytes: Uint8Array): void;
  /** After the run's last file, if it has any. */
  endRun(run: RunReport, hadFiles: boolean): void;
  close(): void;
}

export class ReaderGone extends Error {}

/** Bytes pass unchanged. Without `headings`, nothing else is printed. */
export function plainPrinter(headings: boolean): LogPrinter {
  let gap = "";
  const heading = (text: string): void => {
    if (headings) writeOut(`${gap}${color.bold(`=== ${text} ===`)}\n`);
    gap = "\n";
  };
  return {
    startFile(id, file, alone) {
      const attempt = attemptLogNumber(file);
      const label = attempt === undefined ? cell(file) : `Attempt ${attempt} (${file})`;
      heading(alone ? cell(id) : `${cell(id)} — ${label}`);
    },
    write(bytes) {
      writeOut(bytes);
      gap = bytes.at(-1) === 10 ? "\n" : "\n\n";
    },
    endRun({ message_id, state, reason }, hadFiles) {
      if (hadFiles) return;
      heading(cell(message_id));
      writeOut(`No log. This run is ${state}${reason ? `: ${cell(reason, 2000)}` : "."}\n`);
    },
    close() {},
  };
}

/** One array, with each run's report and its `logs`. It is written in pieces, since a log may be of any size. */
export function jsonPrinter(): LogPrinter {
  const decoder = new TextDecoder();
  let [runs, files] = [0, 0];
  const openRun = (): string => `${runs++ === 0 ? "[" : ","}\n{"logs":[`;
  const closeFile = (): string => `${JSON.stringify(decoder.decode()).slice(1)}}`;
  return {
    startFile(_, file) {
      const fields = JSON.stringify({ file, attempt: attemptLogNumber(file) ?? null, text: "" }).slice(0, -2);
      writeOut((files++ === 0 ? openRun() : `${closeFile()},`) + fields);
    },
    write: (bytes) => writeOut(JSON.stringify(decoder.decode(bytes, { stream: true })).slice(1, -1)),
    endRun(run) {
      writeOut(`${files === 0 ? openRun() : closeFile()}],${JSON.stringify(run).slice(1)}`);
      files = 0;
    },
    close: () => writeOut(runs === 0 ? "[]\n" : "\n]\n"),
  };
}

/** One event a line, for a reader that cannot wait for the end. */
export function eventPrinter(): LogPrinter {
  const decoder = new TextDecoder();
  let source = {};
  const emit = (event: object): void => writeOut(`${JSON.stringify(event)}\n`);
  return {
    startFile(id, file) {
      source = { id, file };
    },
    write: (bytes) => emit({ type: "output", ...source, text: decoder.decode(bytes, { stream: true }) }),
    endRun: (run) => emit({ type: "run", ...run }),
    close() {},
  };
}

/** Blocks until all is written, which is what keeps memory constant behind a slow reader. */
function writeOut(data: string | Uint8Array): void {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  for (let at = 0; at < bytes.length; ) {
    try {
      at += writeSync(1, bytes, at);
    } catch (error) {
      if (errorCode(error) === "EPIPE") throw new ReaderGone();
      if (errorCode(error) !== "EAGAIN") throw error;
      Bun.sleepSync(2);
    }
  }
}

/** Reads a file that may grow, or be replaced by its own tail when it passes `max_log_size`. */
export interface LogReader {
  /** Hands over what is new since the last call. The bytes are valid only during `take`. */
  drain(take: (bytes: Uint8Array) => void): void;
  close(): void;
}

const CHUNK = 256 * KIB;
const buffer = Buffer.allocUnsafe(CHUNK);

/** Undefined unless `path` is a plain file: opening a FIFO would block. */
export function openLogReader(path: string): LogReader | undefined {
  const open = (): number | undefined => (statOf(path)?.isFile() ? ifExists(() => openSync(path, "r")) : undefined);
  const first = open();
  if (first === undefined) return undefined;
  let [fd, position] = [first, 0];
  const readOn = (take: (bytes: Uint8Array) => void): void => {
    for (let length = CHUNK; length === CHUNK; position += length) {
      length = readSync(fd, buffer, 0, CHUNK, position);
      if (length > 0) take(buffer.subarray(0, length));
    }
  };
  return {
    drain(take) {
      // Look for a replacement before reading: once replaced, the old file is complete.
      const { ino, size } = fstatSync(fd);
      const replacement = statOf(path)?.ino === ino ? undefined : open();
      if (size < position) position = 0;
      readOn(take);
      if (replacement === undefined) return;
      const seen = readBytes(fd, -4 * KIB, 4 * KIB);
      closeSync(fd);
      [fd, position] = [replacement, endOfOverlap(replacement, seen)];
      readOn(take);
    },
    close: () => closeSync(fd),
  };
}

/** Where the bytes last `seen` end in a truncated log, or 0 if they have already been cut away. */
function endOfOverlap(fd: number, seen: Buffer): number {
  const head = readBytes(fd, 0, 100).toString("latin1");
  const bodyStart = head.startsWith("[log truncated") ? head.indexOf("\n") + 1 : 0;
  const anchor = seen.subarray(-32);
  for (let end = fstatSync(fd).size; anchor.length > 0 && end > bodyStart; end -= CHUNK) {
    const start = Math.max(bodyStart, end - CHUNK - seen.length);
    const window = readBytes(fd, start, end - start);
    const lowest = start === bodyStart ? 0 : seen.length - anchor.length;
    for (let at = window.lastIndexOf(anchor); at >= lowest; at = at === 0 ? -1 : window.lastIndexOf(anchor, at - 1)) {
      const before = window.subarray(0, at + anchor.length).subarray(-seen.length);
      if (before.equals(seen.subarray(-before.length))) return start + at + anchor.length;
    }
  }
  return 0;
}
