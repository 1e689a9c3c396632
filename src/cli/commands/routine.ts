import { EXIT } from "../../os/user-error.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { activeRoutines } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import { cell } from "../render/run-text.ts";
import { reportRoutine, routineDetail, routineList, routineNamed } from "../routine/text.ts";
import type { Invocation } from "../table.ts";
import { canAsk, printJson, printProblem } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<number> {
  const { json } = invocation;
  const project = projectToWorkIn();
  const { config, warnings } = loadSyncedConfig(project);
  for (const warning of warnings) printProblem("warning", warning);
  const asks = !json && canAsk();

  let [name] = invocation.args;
  if (name === undefined) {
    const listed = activeRoutines(project, config).map((routine) => reportRoutine(project, config, routine));
    if (!asks || listed.length === 0) {
      if (json) printJson(listed);
      else console.log("%s", routineList(listed));
      return EXIT.ok;
    }
    // Hook scripts come last, as they are seldom run by hand.
    const options = listed
      .sort((a, b) => a.hooks.length - b.hooks.length)
      .map((each) => ({ value: each.name, label: cell(each.name), hint: cell(each.description, 60) }));
    name = await (await import("../ask.ts")).pick("Which routine?", options);
  }

  const routine = routineNamed(project, config, name);
  const report = reportRoutine(project, config, routine);
  if (json) printJson(report);
  else console.log("%s", routineDetail(report));
  if (!asks) return EXIT.ok;
  return (await import("../routine/run.ts")).runByHand(project, config, routine, invocation);
}
