// A person may save a file in the checkout while an attempt is at work. Only its time can show that: while the AI is
// thinking, with no edit or command under way, nothing of the run's writes.
import { appendFileSync } from "node:fs";
import { readText } from "../os/files.ts";
import { SECOND } from "../os/time.ts";
import { orProblem } from "../os/user-error.ts";
import type { Project } from "../project/layout.ts";
import type { RunState } from "../runs/state.ts";
import { privateFolder } from "./listing.ts";
import { splitLines } from "./repository.ts";

/** A stream tells of an action a little late, and a formatter may follow an edit. */
const MARGIN: number = SECOND;

const idleFile = (project: Project, id: string): string => `${privateFolder(project, id)}/watch/idle`;

/** The AI has been idle from `since` until now. */
export function noteIdleTime(project: Project, { id, current, origin, snapshots }: RunState, since: number): void {
  const [from, to] = [since + MARGIN, Date.now() - MARGIN];
  // Any other routine may work on beside its AI.
  const isAlone = current?.develops || origin.kind === "task";
  if (snapshots && isAlone && from < to) orProblem(() => appendFileSync(idleFile(project, id), `${from} ${to}\n`));
}

/** Gives the test for whether the run's AI was idle at a time. */
export function idleTest(project: Project, id: string): (time?: number) => boolean {
  const spans = splitLines(readText(idleFile(project, id)) ?? "").map((line) => line.split(" ").map(Number));
  return (time = 0) => spans.some(([from = 0, to = 0]) => from < time && time < to);
}
