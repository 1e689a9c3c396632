import { didYouMean, printable } from "../../os/text.ts";
import { orProblem, UserError } from "../../os/user-error.ts";
import { type Config, HOOKS } from "../../project/config/schema.ts";
import { type Project, shown } from "../../project/layout.ts";
import { readRoutineHeader } from "../../project/routines/header.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { activeRoutines, findRoutine, type Routine, requireRoutine } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { ExitCode, Invocation } from "../table.ts";
import { canAsk, cell, color, columns, joined, printWarnings } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<ExitCode> {
  const { json, print } = invocation;
  const project = projectToWorkIn();
  const { config, warnings } = loadSyncedConfig(project);
  printWarnings(warnings);
  const asks = !json && canAsk();

  let [name] = invocation.args;
  if (name === undefined) {
    const listed = activeRoutines(project, config).map((routine) => reportRoutine(project, config, routine));
    if (listed.length === 0) return print(listed, NO_ROUTINES);
    const rows = listed.map(({ name, description }) => [color.bold(cell(name)), cell(description, 1000)]);
    if (!asks) return print(listed, columns(rows));
    // Hook scripts come last, as they are seldom run by hand.
    const options = listed
      .sort((a, b) => a.hooks.length - b.hooks.length)
      .map((each) => ({ value: each.name, label: cell(each.name), hint: cell(each.description, 60) }));
    name = await (await import("../ask.ts")).pick("Which routine?", options);
  }

  const routine = routineNamed(project, config, name);
  const report = reportRoutine(project, config, routine);
  print(report, routineDetail(report));
  if (asks) return (await import("../run-by-hand.ts")).runByHand(project, config, routine, invocation);
}

export const NO_ROUTINES = "No routines found in .decree/routines/. `decree init` adds the standard ones.";

type RoutineReport = ReturnType<typeof reportRoutine>;

/** Describes a routine in the shape of `decree routine --json`. */
function reportRoutine(project: Project, config: Config, { name, path, shared }: Routine) {
  const { value: header, problem } = orProblem(() => readRoutineHeader(path));
  return {
    name,
    path: shown(project, path),
    shared,
    description: header ? header.description.join("\n") : `(${problem.cause})`,
    parameters: header?.parameters ?? [],
    has_pre_check: header?.hasPreCheck ?? false,
    /** The hooks that it is set as. */
    hooks: HOOKS.filter((hook) => config.hooks[hook].trim() === name),
  };
}

/** The active routine that a person means by `name`, or an error that helps them find it. */
function routineNamed(project: Project, config: Config, name: string): Routine {
  if (findRoutine(project, config, name)) return requireRoutine(project, config, name);
  const names = activeRoutines(project, config).map((routine) => routine.name);
  const available = names.length > 0 ? ["Available routines:", ...names].join("\n    ") : NO_ROUTINES;
  throw new UserError({ cause: `unknown routine '${name}'`, next: didYouMean(name, names) ?? available });
}

function routineDetail({ name, path, description, parameters }: RoutineReport): string {
  const parameterLines = parameters.map((each) => printable(`  ${each.name}: [default: "${each.default}"]`));
  const title = `${color.bold(cell(name))} (${cell(path, 1000)})`;
  const parameterList = parameters.length > 0 && ["Parameters:", ...parameterLines].join("\n");
  return joined([title, printable(description), parameterList], "\n\n");
}
