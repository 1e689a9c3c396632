import { readJson } from "../os/files.ts";
import { removeFile, writeAtomic } from "../os/writes.ts";

/**
 * A wait in progress: `waiting.json` in the run folder. Whoever waits (`decree ai` or the runner) writes it, and
 * removes it when the wait is over. If the wait is cut short or refused, the file stays and the next start takes it up,
 * unless it is only the delay between two attempts.
 */
export interface Pause {
  kind: "limit" | "outage" | "retry";
  /** The tool's own words, or why the last attempt failed, on one line. */
  reason: string;
  /** When to try again, in ISO 8601. */
  until: string;
  /** The session to resume, and a hash of the prompt that it belongs to. */
  session?: string;
  prompt_sum?: string;
  /** The git branch when the wait began. */
  branch?: string;
  /** It was too long, so nobody is waiting it out. */
  refused?: true;
}

const pauseFile = (runDir: string): string => `${runDir}/waiting.json`;

export function readPause(runDir: string): Pause | undefined {
  return readJson<Pause>(pauseFile(runDir));
}

export function savePause(runDir: string, pause: Pause): void {
  writeAtomic(pauseFile(runDir), JSON.stringify(pause), { sync: true });
}

export function clearPause(runDir: string): void {
  removeFile(pauseFile(runDir));
}
