import { singleSpaced, someOf } from "../os/text.ts";
import { type Failure, failureAt } from "../runs/entries.ts";
import { pathsOf } from "../workspace/repository.ts";
import { type Attempt, type Gate, matchesAny, type TaskView } from "./gate.ts";
import { undo } from "./protected.ts";

const failure = (reason: string): Failure => failureAt("task", reason);

/** The task must be finished with all its criteria ticked, or else have been handed on. */
export const taskGate: Gate = async ({ task, edited, flag }) => {
  const now = await task?.lookUp();
  if (!task || !now) return undefined;
  if (typeof now === "string") return failure(now);
  const { id, doneStatus } = task;
  const is = `${id} is ${now.status || "without a status"}`;
  if (!now.finished && !now.handedOn)
    return failure(`${is}: it has not reached ${doneStatus}, nor been handed to someone else`);
  if (!edited) return undefined;
  if (now.tooFar) return failure(`${is}, which is past ${doneStatus}, where this agent's part ends`);
  const open = now.finished ? criteriaOf(now.text).filter(({ ticked }) => !ticked) : [];
  if (open.length > 0) return failure(`${is}, but these of its criteria are not ticked: ${quote(open)}`);
  if (now.openSubtasks.length > 0) flag("open_subtasks", `${is}, with open subtasks: ${someOf(now.openSubtasks)}`);
  if (now.strangers.length > 0)
    flag("unknown_assignee", `${id} was handed to ${someOf(now.strangers)}, and no agent has that name.`);
  return undefined;
};

/** The task gate's other half, which undoes what it finds, and so is also run after a routine that has failed. */
export const boardGate: Gate = async (attempt) => {
  const { task, plan, edited } = attempt;
  if (!task || !edited) return undefined;
  const reasons: string[] = [];
  for (const [id, versions] of Map.groupBy(await tasksChanged(attempt, task), (each) => each.id)) {
    const before = versions.find(({ side }) => side === "before");
    const after = versions.find(({ side }) => side === "after");
    const paths = [...new Set(pathsOf(versions))];
    if (!before || [id, id.toLowerCase(), ...paths].some((name) => matchesAny(plan.mayChange, name))) continue;
    const isOwn = task.isOwnFile(before.path);
    const reason = isOwn
      ? after && (await removedCriteria(task, before.text, after.text))
      : !before.closed && after?.closed && `the AI set ${id}, which is not its task, to Done`;
    if (!isOwn && !before.closed && !after)
      attempt.flag("task_removed", `The run took ${id}, which was open, off the board.`);
    if (!reason) continue;
    reasons.push(reason);
    await undo(attempt, paths);
  }
  return reasons.length > 0 ? failure(`${reasons.join("; ")}. That was undone`) : undefined;
};

type TaskVersion = { id: string; closed: boolean; side: "before" | "after"; text: string; path: string };

/** Each side of each task file that the run has changed. */
async function tasksChanged({ edits }: Attempt, { taskIn }: TaskView): Promise<TaskVersion[]> {
  const { files, read } = await edits();
  return read(files.filter(({ path }) => /(^|\/)(tasks|completed)\/[^/]+\.md$/.test(path))).flatMap((file) =>
    (["before", "after"] as const).flatMap((side) => {
      const text = file[side];
      const task = text === undefined ? undefined : taskIn(file.path, text);
      return task && text ? { ...task, side, text, path: file.path } : [];
    }),
  );
}

/** An agent that hands a task on unfinished, as an analyst does, may rewrite its criteria. */
async function removedCriteria(task: TaskView, before: string, after: string): Promise<string | undefined> {
  const kept = new Set(criteriaOf(after).map(({ text }) => text));
  const removed = criteriaOf(before).filter(({ text }) => !kept.has(text));
  const now = removed.length > 0 && (await task.lookUp());
  if (!now || (typeof now !== "string" && now.handedOn && !now.finished)) return undefined;
  return `the AI removed or reworded criteria of ${task.id}: ${quote(removed)}`;
}

type Criterion = { text: string; ticked: boolean };
const quote = (criteria: Criterion[]): string => someOf(criteria.map(({ text }) => `"${text}"`));

/** The CLI numbers criteria again when one goes, so they are known by their words. */
export function criteriaOf(task: string): Criterion[] {
  const section =
    /<!-- AC:BEGIN -->(.*?)<!-- AC:END -->/s.exec(task)?.[1] ??
    /^#{1,3} +Acceptance Criteria\b(.*?)(?=^#{1,2} |$(?!.))/ims.exec(task)?.[1];
  const items = [...(section ?? "").matchAll(/^[ \t]*[-*+] \[([ xX])\][ \t]*(?:#\d+[ \t]+)?(.*)/gm)];
  return items.map(([, tick, text = ""]) => ({ text: singleSpaced(text.trim()), ticked: tick !== " " }));
}

/** The words of a task that are not its status, its ticks, or the layout and dates that the CLI writes by itself. */
export function withoutProgress(task: string): string {
  return task
    .replace(
      /^(status|created_date|updated_date|ordinal):.*|^\w+: *(\[\]|''|"")?\r?$|^#+ .*|<!--.*?-->|\[[ xX]\]( #\d+)?/gm,
      "",
    )
    .replace(/^\w+:/gm, "")
    .toLowerCase()
    .split(/[^\p{L}\p{N}]+/u)
    .filter(Boolean)
    .sort()
    .join(" ");
}
