import { appendFileSync, closeSync, openSync } from "node:fs";
import { inFolderOf, writeAtomic } from "../os/files.ts";
import { maskSecrets } from "../os/secrets.ts";
import { keepTail } from "../os/tail.ts";
import { errorCode, orProblem } from "../os/user-error.ts";
import { type AiCall, aiCallNumbers, aiFolder } from "../runs/calls.ts";
import type { Journal } from "../runs/journal.ts";
import type { CallRequest } from "./request.ts";

/** One call's files in the run folder, and its entries in the journal. Outside a run, nothing is kept. */
export interface CallFiles {
  /** Both save the call's record, so that a call that is killed leaves what was known of it. */
  saveSoon(): void;
  saveNow(): void;
  addToStream(chunk: Uint8Array): void;
  saveHandOver(note: string): void;
  finish(answer: string): void;
}

const SAVE_MS = 500;

export function openCallFiles(call: AiCall, prompt: string, request: CallRequest, journal?: Journal): CallFiles {
  const { runDir, config } = request;
  if (!runDir) return { saveSoon() {}, saveNow() {}, addToStream() {}, saveHandOver() {}, finish() {} };
  const number = reserveNumber(runDir);
  const id = `${Date.now()}-${process.pid}-${number}`;
  const stem = `${aiFolder(runDir)}/${number}`;
  writeAtomic(`${stem}.prompt.md`, prompt);
  const stream = boundedStream(`${stem}.stream.jsonl`, config.max_log_size || Number.POSITIVE_INFINITY);
  let saved: { json: string; sessions: number } | undefined;
  let timer: Timer | undefined;

  const saveNow = (): void => {
    clearTimeout(timer);
    timer = undefined;
    const json = `${JSON.stringify({ id, ...call }, null, 2)}\n`;
    if (json === saved?.json) return;
    journal?.append({ type: "call", call: { id, number, ...call } });
    if (saved) writeAtomic(`${stem}.json`, json);
    else appendFileSync(`${stem}.json`, json);
    saved = { json, sessions: call.sessions.length };
  };
  // The counts change with nearly every event. Only a new session, which a restart needs, is saved at once.
  const saveSoon = (): void => {
    if (call.sessions.length !== saved?.sessions) saveNow();
    // If this fails, the last save fails too, where the error can be reported.
    else timer ??= setTimeout(() => orProblem(saveNow), SAVE_MS).unref();
  };
  const finish = (answer: string): void => {
    stream.end();
    writeAtomic(`${stem}.answer.md`, answer && `${maskSecrets(answer)}\n`);
    saveNow();
  };
  const saveHandOver = (note: string): void => writeAtomic(`${stem}.hand-over.md`, note);
  return { saveSoon, saveNow, addToStream: stream.add, saveHandOver, finish };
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

/** Writes a stream to a file. Of one that is over `limit` bytes, the start and the end are kept. */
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
