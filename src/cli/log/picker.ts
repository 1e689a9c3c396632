import type { Project } from "../../project/layout.ts";
import { chainOf } from "../../project/queue/ids.ts";
import { runReporter } from "../../runs/report.ts";
import { pick } from "../ask.ts";
import { cell, subjectOf } from "../render/run-text.ts";

/** Asks which of the runs to show, newest first. Matches of a word are offered by chain, and all together. */
export async function pickRuns(project: Project, ids: string[], areMatches: boolean, most: number): Promise<string[]> {
  const report = runReporter(project);
  const groups = Map.groupBy(ids, (id) => (areMatches ? chainOf(id) : id));
  const options = [...groups].slice(-most).map(([value, members]) => {
    const last = report(members.at(-1) ?? "");
    return { value, label: `${cell(value)}  ${last.state}`, hint: subjectOf(report(members[0] ?? "")) };
  });
  const all = areMatches ? [{ value: "", label: `All ${ids.length} runs` }] : [];
  return groups.get(await pick("Which run?", [...options.reverse(), ...all])) ?? ids;
}
