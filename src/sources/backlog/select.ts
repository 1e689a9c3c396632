import { relative } from "node:path";
import { shellWord } from "../../os/text.ts";
import { describeOnOneLine } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { dependenciesOf } from "./blockers.ts";
import { type Claim, isAgentRunning, listClaims } from "./claims.ts";
import { type GivenUp, listGivenUp, wasEditedSince } from "./give-up.ts";
import { inRunOrder } from "./order.ts";
import type { Task, Tasks } from "./tasks.ts";
import type { Worker } from "./worker.ts";

/** An unfinished run, whose task may have left the board, or a task to begin. */
export type Candidate = { id: string; title: string } & (
  | { claim: Claim; task?: Task }
  | { claim?: undefined; task: Task }
);

export interface Selection {
  /** In run order. */
  ready: Candidate[];
  skipped: { id: string; reason: string }[];
  /** How many of its tasks are open, ready or not. */
  left: number;
  givenUp: GivenUp[];
}

/** What an agent would work on now, and why not the rest of its tasks. Changes nothing. */
export function select(project: Project, worker: Worker, tasks: Tasks): Selection {
  const { name } = worker.agent;
  // Before the inbox, so that a letter which `retry` is moving there is seen in one of the two.
  const givenUp = listGivenUp(project, name);
  const claims = listClaims(project, project.inbox);
  const claimOf = new Map(claims.map((claim) => [claim.key, claim]));
  const abandoned = new Map(givenUp.filter((each) => !wasEditedSince(each, tasks)).map((each) => [each.key, each]));
  const { isDone, waitsFor, whyBlocked } = dependenciesOf(tasks, claimOf);

  const whyNot = (task: Task): string | undefined => {
    const namesakes = tasks.byKey.get(task.key) ?? [];
    if (namesakes.length > 1) {
      return `more than one file has this id: ${namesakes.map(({ path }) => relative(tasks.board.root, path)).join(", ")}`;
    }
    if (worker.hasFinished(task)) return `its status, ${task.status}, has reached done_status`;
    const claim = claimOf.get(task.key);
    if (claim) return claimedBy(project, claim);
    const letter = abandoned.get(task.key);
    if (letter) return `${letter.skipped ? "skipped" : "given up"}; edit the task, or run \`decree retry ${task.id}\``;
    return whyBlocked(task);
  };

  const unfinished = claims.filter((claim) => claim.agent === name);
  const ready: Candidate[] = unfinished.map((claim) => {
    const task = tasks.byKey.get(claim.key)?.[0];
    return { id: claim.task, title: task?.title ?? "", claim, task };
  });
  const begun = new Set(unfinished.map(({ key }) => key));
  const own = [...tasks.byKey.values()]
    .flat()
    .filter((task) => (worker.owns(task) || worker.wants(task)) && !isDone(task) && !begun.has(task.key));
  const open = own.filter((task) => !worker.hasFinished(task));
  const skipped: Selection["skipped"] = [];
  for (const task of new Set([...inRunOrder(tasks.board, open, waitsFor), ...own])) {
    const reason = whyNot(task);
    if (reason) skipped.push({ id: task.id, reason });
    else ready.push({ id: task.id, title: task.title, task });
  }
  for (const { id, problem } of tasks.unreadable) {
    skipped.push({ id, reason: `cannot be read: ${describeOnOneLine(problem)}` });
  }
  return { ready, skipped, left: open.length + unfinished.length, givenUp };
}

function claimedBy(project: Project, { agent }: Claim): string {
  if (isAgentRunning(project, agent)) return `claimed by ${agent}`;
  return `claimed by ${agent}, whose run is unfinished; \`decree agent ${shellWord(agent)} --once\` finishes it`;
}
