import { hasAnyCommit } from "../../os/git.ts";
import { describeCause, orProblem, type Problem, UserError } from "../../os/user-error.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import { fieldVariables } from "../../project/messages/field-variables.ts";
import { fieldText } from "../../project/messages/message.ts";
import { listInbox } from "../../project/queue/inbox.ts";
import { defaultRoutine, requireRoutine } from "../../project/routines/routines.ts";
import type { PreCheck, Readiness } from "../../runner/environment.ts";
import { workspaceOf } from "../../runner/plan.ts";
import { routeWithoutAsking } from "../../runner/routing.ts";
import { listJournalIds } from "../../runs/journal.ts";
import { migrationOf } from "../../runs/origin.ts";
import { readQueued } from "../../runs/queue.ts";
import type { Selection } from "./needs.ts";
import { listHolds, stopsOutOfOrder, surveyMigrations, warningsOf } from "./survey.ts";

export interface PreviewItem extends Readiness {
  file: string;
  routine: string;
  /** The routine shown is only the fallback: the router will choose. */
  routed: boolean;
  workspace: "worktree" | "checkout";
  /** Why `process` would not start it. */
  stop?: Problem;
}

/** What `process` would do. Nothing runs but each routine's pre-check, once. A broken migration throws. */
export async function previewQueue(
  project: Project,
  config: Config,
  preCheck: PreCheck,
  { only, keepGoing }: Selection,
) {
  const survey = surveyMigrations(project);
  const { ledger, read, broken, stopOf } = survey;
  if (broken[0]) throw new UserError(broken[0]);
  const warnings = [...warningsOf(survey), ...listHolds(project).map(({ stop }) => stop.problem)];
  const unasked = routeWithoutAsking(project, config);
  let hasCommit: boolean | undefined;
  const itemOf = (file: string, job: Parameters<typeof workspaceOf>[1]): PreviewItem => {
    const { message } = job;
    warnings.push(...message.warnings, ...fieldVariables(message).warnings);
    const named = fieldText(message, "routine");
    const routine = named ?? unasked ?? defaultRoutine(config);
    const entry = orProblem(() => requireRoutine(project, config, routine)).value?.entry;
    const asked = workspaceOf({ project, config, warnOnce: (problem) => warnings.push(problem) }, job, entry ?? {});
    if (asked === "worktree") hasCommit ??= hasAnyCommit(project.root);
    const workspace = asked === "worktree" && hasCommit ? asked : "checkout";
    return { file, routine, routed: !named && unasked === undefined, workspace };
  };
  const wanted = (name = ""): boolean => only?.has(name) ?? true;
  const stops = only || keepGoing ? stopsOutOfOrder(survey, wanted) : undefined;
  const migrations = read
    .filter(({ name }) => wanted(name))
    .map(
      (each): PreviewItem => ({
        ...itemOf(each.name, { ...each, origin: { kind: "migration", name: each.name } }),
        stop: stops ? stops.get(each.name) : stopOf(each),
      }),
    );
  const inbox = listInbox(project, listJournalIds).flatMap((name): PreviewItem | [] => {
    const file = readQueued(project, project.inbox, name);
    if (!file || file.origin.kind === "task" || (file.origin.kind === "migration" && !ledger.has(file.origin.name)))
      return [];
    if (!wanted(migrationOf(file.origin)?.name)) return [];
    return { ...itemOf(name, file), failure: file.broken && describeCause(file.broken) };
  });
  const waiting = [...inbox, ...migrations].filter((item) => item.failure === undefined);
  for (const [name, items] of Map.groupBy(waiting, (item) => item.routine)) {
    const { value: routine, problem } = orProblem(() => requireRoutine(project, config, name));
    const readiness = routine ? await preCheck(routine.path) : { failure: problem.cause };
    for (const item of items) Object.assign(item, readiness);
  }
  return { inbox, migrations, warnings };
}
