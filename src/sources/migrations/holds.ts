import { otherBranch } from "../../ai/wait.ts";
import { type Project, stemOf } from "../../project/layout.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { chainOfFile, isSentFile } from "../../project/queue/inbox.ts";
import { heldByFollowUp, type Stop } from "../../runner/events.ts";
import { listUnfinished } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { listDeadLetters, listQueued, type QueuedFile } from "../../runs/queue.ts";

/** A chain that cannot go on until a person acts. */
export interface Hold {
  /** A step of it is a dead letter, or was refused, or the chain belongs on another git branch. */
  kind: "dead" | "refused" | "branch";
  chain?: string;
  migration?: string;
  stop: Stop;
}

export function listHolds(project: Project, letters: QueuedFile[] = listDeadLetters(project)): Hold[] {
  const begun = [
    ...listQueued(project, project.inbox, (name) => !isSentFile(name) && chainOfFile(name) !== undefined),
    ...listUnfinished(project).filter(({ live }) => !live),
  ];
  const byBranch = begun.flatMap(({ origin, branch, chain, id }): Hold[] => {
    const migration = migrationOf(origin)?.name;
    const problem = origin.kind === "task" ? undefined : otherBranch(project.root, branch, migration ?? chain ?? id);
    return problem ? [{ kind: "branch", chain, migration, stop: { kind: "pending", problem } }] : [];
  });
  const oneForEachChain = new Map(byBranch.map((hold) => [hold.chain, hold]));
  return [...letters.flatMap((letter) => holdOfLetter(project, letter) ?? []), ...oneForEachChain.values()];
}

export function holdOfLetter(project: Project, { name, chain, origin, refusal }: QueuedFile): Hold | undefined {
  const migration = origin.kind === "follow-up" ? origin.migration?.name : undefined;
  // A refused step has no steps behind it, so it holds only its migration.
  if (!migration || (refusal && readLedger(project).has(migration))) return undefined;
  return {
    kind: refusal ? "refused" : "dead",
    chain,
    migration,
    stop: heldByFollowUp(stemOf(name), migration, refusal?.parent),
  };
}
