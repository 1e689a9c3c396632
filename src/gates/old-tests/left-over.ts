// A checkout run that dies or is given up may leave a weakened test, which the next would take for the old version. So
// the old text is remembered, and the next run of the same work answers for the change as a further attempt would.
import { readJson, readText, removeFile, writeAtomic } from "../../os/files.ts";
import { shortSum } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import type { Project } from "../../project/layout.ts";
import { migrationOf } from "../../runs/origin.ts";
import type { RunState } from "../../runs/state.ts";
import type { Edits } from "../../workspace/edits.ts";
import type { Versions } from "./changes.ts";

function fileOf(project: Project, { origin, chain }: RunState): string {
  const work =
    migrationOf(origin)?.name ?? (origin.kind === "task" ? origin.task : origin.kind === "cron" ? origin.name : chain);
  return `${project.state}/left-tests/${shortSum(work)}.json`;
}

const readLeftOver = (project: Project, state: RunState): Versions[] =>
  orProblem(() => readJson<Versions[]>(fileOf(project, state))).value ?? [];

export const forgetLeftOver = (project: Project, state: RunState): void => removeFile(fileOf(project, state));

/** Earlier versions are kept too, since a run that was only stopped goes on from one of those. */
export function rememberLeftOver(project: Project, state: RunState, changes: Versions[]): void {
  const versions = changes.map(({ path, before, after }) => ({ path, before, after }));
  if (versions.length === 0) return;
  const differs = (old: Versions): boolean =>
    !versions.some(({ path, after }) => path === old.path && after === old.after);
  writeAtomic(fileOf(project, state), JSON.stringify([...versions, ...readLeftOver(project, state).filter(differs)]));
}

/** The run's edits, counted from before the failed runs. A file that someone has changed since is theirs. */
export function withLeftOver(project: Project, state: RunState, edits: Edits): Edits & { leftOver: Versions[] } {
  const textOf = (path: string, side: "before" | "after"): string | undefined => {
    const edit = edits.files.find((each) => each.path === path);
    return edit ? edits.read([edit])[0]?.[side] : orProblem(() => readText(`${project.root}/${path}`)).value;
  };
  const stored = state.worktree ? [] : readLeftOver(project, state);
  const isSame = (a?: string, b?: string): boolean => a?.replace(/^\uFEFF|\r/g, "") === b?.replace(/^\uFEFF|\r/g, "");
  const leftOver = stored
    .filter(({ path, after }) => isSame(textOf(path, "before"), after))
    .map(({ path, before }) => ({ path, before, after: textOf(path, "after") }));
  const leftAt = (path: string): Versions | undefined => leftOver.find((each) => each.path === path);
  const asEdit = ({ path, before, after }: Versions) => ({
    path,
    before: before === undefined ? "" : "old",
    after: after === undefined ? "" : "new",
  });
  return {
    ...edits,
    leftOver,
    files: [
      ...edits.files.filter(({ path }) => !leftAt(path)),
      ...leftOver.filter(({ before, after }) => before !== after).map(asEdit),
    ],
    read: (some) => [
      ...edits.read(some.filter(({ path }) => !leftAt(path))),
      ...some.flatMap(({ path }) => leftAt(path) ?? []),
    ],
  };
}
