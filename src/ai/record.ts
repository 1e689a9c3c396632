import { appendFileSync, closeSync, openSync } from "node:fs";
import { keepTail } from "../os/tail.ts";
import { errorCode, orProblem } from "../os/user-error.ts";
import { inFolderOf, writeAtomic } from "../os/writes.ts";
import { type AiCall, aiCallNumbers, aiFolder } from "../runs/calls.ts";
import type { Journal } from "../runs/journal.ts";

/** One call's files in the run folder, and its entries in the journal. Outside a run, nothing is kept. */
export interface CallFiles {
  /** Both keep the record up to date, so that a call that is killed has still left what it knew. */
  saveSoon(call: AiCall): void;
  saveNow(call: AiCall): void;
  addToStream(chunk: Uint8Array): void;
  finish(call: AiCall, answer: string): void;
}

const SAVE_MS = 500;

/** Of a stream of over `streamLimit` bytes (0 for no limit), the start and the end are kept. */
export function openCallFiles(
  runDir: string | undefined,
  journal: Journal | undefined,
  prompt: string,
  streamLimit: number,
): CallFiles {
  if (!runDir) return { saveSoon() {}, saveNow() {}, addToStream() {}, finish() {} };
  const number = reserveNumber(runDir);
  const stem = `${aiFolder(runDir)}/${number}`;
  writeAtomic(`${stem}.prompt.md`, prompt);
  const stream = boundedStream(`${stem}.stream.jsonl`, streamLimit || Number.POSITIVE_INFINITY);
  const record = recordSaver(`${stem}.json`, number, journal);
  return {
    ...record,
    addToStream: stream.add,
    finish(call, answer) {
      stream.end();
      writeAtomic(`${stem}.answer.md`, answer && `${answer}\n`);
      record.saveNow(call);
    },
  };
}

/** The counts change with nearly every event. Only a new session, which a restart needs, is saved at once. */
function recordSaver(path: string, number: number, journal?: Journal): Pick<CallFiles, "saveSoon" | "saveNow"> {
  const id = `${Date.now()}-${process.pid}`;
  let sessions: number | undefined;
  let saved: string | undefined;
  let timer: Timer | undefined;
  const saveNow = (call: AiCall): void => {
    clearTimeout(timer);
    timer = undefined;
    const json = `${JSON.stringify({ id, ...call }, null, 2)}\n`;
    if (json === saved) return;
    journal?.append({ type: "call", call: { id, number, ...call } });
    if (saved === undefined) appendFileSync(path, json);
    else writeAtomic(path, json);
    saved = json;
    sessions = call.sessions.length;
  };
  const saveSoon = (call: AiCall): void => {
    if (call.sessions.length !== sessions) saveNow(call);
    // If this fails, the last save fails too, where the error can be reported.
    else timer ??= setTimeout(() => orProblem(() => saveNow(call)), SAVE_MS).unref();
  };
  return { saveSoon, saveNow };
}

/** A routine may start several calls at once; creating the record is what reserves a number. */
function reserveNumber(runDir: string): number {
  for (let number = (aiCallNumbers(runDir).at(-1) ?? 0) + 1; ; number++) {
    const stem = `${aiFolder(runDir)}/${number}`;
    try {
      closeSync(inFolderOf(stem, () => openSync(`${stem}.json`, "wx")));
      return number;
    } catch (error) {
      if (errorCode(error) !== "EEXIST" || !(error as NodeJS.ErrnoException).path?.endsWith(".json")) throw error;
    }
  }
}

function boundedStream(path: string, limit: number): { add(chunk: Uint8Array): void; end(): void } {
  const append = (data: string | Uint8Array): void => inFolderOf(path, () => appendFileSync(path, data));
  const half = Math.ceil(limit / 2);
  const tail = keepTail(half);
  let size = 0;
  return {
    add(chunk) {
      const room = Math.max(0, half - size);
      if (room > 0) append(chunk.subarray(0, room));
      if (chunk.length > room) tail.add(chunk.subarray(room));
      size += chunk.length;
    },
    end: () => append(size <= 2 * half ? tail.text() : `\n{"type":"decree.cut"}\n${tail.text().replace(/^.*\n/, "")}`),
  };
}
