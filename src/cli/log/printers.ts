import { writeSync } from "node:fs";
import { errorCode } from "../../os/user-error.ts";
import { attemptLogNumber } from "../../runs/folders.ts";
import type { RunOverview } from "../../runs/overview.ts";
import { cell, color } from "../terminal.ts";

/** Where `log` sends files, a piece at a time. Every call throws `ReaderGone` once nobody reads. */
export interface LogPrinter {
  /** `alone` is true for a run's only file. */
  startFile(id: string, file: string, alone: boolean): void;
  write(bytes: Uint8Array): void;
  /** After the run's last file, if it has any. */
  endRun(run: RunOverview, hadFiles: boolean): void;
  close?(): void;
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
