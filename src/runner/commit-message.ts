import { maskSecrets } from "../os/secrets.ts";
import { cut, printable, printableLine } from "../os/text.ts";
import { titleOf } from "../project/messages/message.ts";
import { closingSummary, proposedSubject, recordsOfChain } from "../runs/chain.ts";
import { readRunMessage } from "../runs/folders.ts";
import { migrationOf } from "../runs/origin.ts";
import type { RunRecord } from "../runs/record.ts";
import { RUN_TRAILER } from "../workspace/landing.ts";
import { MIGRATION_TRAILER, UNDO_TRAILER } from "../workspace/revert.ts";
import { recordOf } from "./finish.ts";
import type { Run } from "./job.ts";

/** The records of the run's chain, with its own as it will be if it passes. */
export function recordsSoFar(run: Run): RunRecord[] {
  const earlier = run.seq > 0 ? recordsOfChain(run.runner.project, run.chain, run.seq) : [];
  return [...earlier, { ...recordOf(run), outcome: "done" }];
}

/** The message of the commit that has the chain's work so far. */
export function commitMessage(run: Run): string {
  const { project } = run.runner;
  const { origin, routine } = run.journal.state;
  const records = recordsSoFar(run);
  const steps = records
    .slice(records.findLastIndex(({ commit }) => commit) + 1)
    .filter(({ outcome }) => outcome === "done");
  const withAi = steps.filter(({ ai }) => ai);
  const first = steps.length > 1 ? readRunMessage(project, steps[0]?.message_id ?? "") : undefined;
  const migration = migrationOf(origin)?.name;
  const subject =
    withAi.map((record) => proposedSubject(project, record)).find(Boolean) ?? titleOf((first ?? run.message).body);
  const trailers = [`${RUN_TRAILER}: ${run.id}`, ...(migration ? [`${MIGRATION_TRAILER}: ${migration}`] : [])];
  if (origin.kind === "task") trailers.push(`Decree-Task: ${origin.task}`);
  if (run.job.work?.undoes) trailers.push(`${UNDO_TRAILER}: ${run.job.work.undoes.name}`);
  const paragraphs = [
    printableLine(cut(maskSecrets(subject || (migration ?? `Run ${routine}`)), 200)),
    asBody(withAi.map((record) => closingSummary(project, record)).join("\n\n")),
    trailers.join("\n"),
  ];
  const written = paragraphs.map((text) => printable(text).trim()).filter(Boolean);
  return `${written.join("\n\n")}\n`;
}

/** git reads no trailers below a line of three dashes, and one that the AI quotes must not count as this commit's. */
function asBody(summary: string): string {
  return cut(summary, 4000)
    .replace(/^---(?=\s|$)/gm, "***")
    .replace(/^ *(?=Decree-\w+: )/gm, "> ");
}
