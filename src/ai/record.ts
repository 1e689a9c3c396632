import { appendFileSync, closeSync, openSync } from "node:fs";
import { keepTail } from "../os/child.ts";
import { inFolderOf, writeAtomic } from "../os/files.ts";
import { errorCode } from "../os/user-error.ts";
import { type AiCall, aiFolder, lastAiCallNumber } from "../project/ai-calls.ts";

/** `read_only` tells a router's call, whose progress nobody sees, from those that do the work. */
export type CallRecord = AiCall & { read_only?: true };

/** One call's files in the run folder. Outside a run, nothing is kept. */
export interface CallFiles {
  /** Writes the record if it has changed, so that a call that is killed has still left what it knew. */
  save(call: AiCall): void;
  addToStream(chunk: Uint8Array): void;
  finish(call: AiCall, answer: string): void;
}

/** Of a stream of over `streamLimit` bytes (0 for no limit), the start and the end are kept. */
export function openCallFiles(runDir: string | undefined, prompt: string, streamLimit: number): CallFiles {
  if (!runDir) return { save() {}, addToStream() {}, finish() {} };
  const stem = claimNumber(runDir);
  writeAtomic(`${stem}.prompt.md`, prompt);
  const stream = boundedStream(`${stem}.stream.jsonl`, streamLimit || Number.POSITIVE_INFINITY);
  let saved = "";
  const save = (call: AiCall): void => {
    const json = `${JSON.stringify(call, null, 2)}\n`;
    if (json !== saved) writeAtomic(`${stem}.json`, json);
    saved = json;
  };
  return {
    save,
    addToStream: stream.add,
    finish(call, answer) {
      stream.end();
      writeAtomic(`${stem}.answer.md`, answer && `${answer}\n`);
      saved = ""; // The AI may have deleted the run folder.
      save(call);
    },
  };
}

/** A routine may start several calls at once; creating the record is what claims a number. */
function claimNumber(runDir: string): string {
  for (let number = lastAiCallNumber(runDir) + 1; ; number++) {
    const stem = `${aiFolder(runDir)}/${number}`;
    try {
      closeSync(inFolderOf(stem, () => openSync(`${stem}.json`, "wx")));
      return stem;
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
