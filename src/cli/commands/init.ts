import { existsSync, rmSync } from "node:fs";
import { ADAPTERS, toolIn } from "../../ai/tools.ts";
import { EXIT, orProblem, type Problem, usageError } from "../../os/user-error.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE, loadConfig } from "../../project/config/load.ts";
import { GIT_HOOKS } from "../../project/config/schema.ts";
import { findProject, type Project, projectAt } from "../../project/layout.ts";
import { type Choices, defaultChoices } from "../setup/choices.ts";
import { describeInit } from "../setup/init-report.ts";
import { scaffold } from "../setup/scaffold.ts";
import { starterFiles } from "../setup/starter-files.ts";
import { type Survey, surveyFolder } from "../setup/survey.ts";
import type { Invocation } from "../table.ts";
import { canAsk, printJson, printProblem } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectAt(process.cwd());
  const named = invocation.value("ai") as AiTool | undefined;
  const example = invocation.value("example");
  const already = existsSync(project.config);
  // An earlier project at this path may have left private state.
  if (!existsSync(project.dir)) rmSync(project.state, { recursive: true, force: true });
  const outer = findProject();
  if (outer && outer.root !== project.root) printProblem("warning", insideAnother(outer));

  // The example comes first, so that the proposals fit the project that it brings.
  const exampleFiles = example === undefined ? undefined : await filesOfExample(example);
  const copied = exampleFiles ? scaffold(project, exampleFiles) : [];
  const kept = Object.keys(exampleFiles ?? {}).filter((name) => !copied.includes(name));

  const survey = surveyFolder(project.root);
  const hasConfig = existsSync(project.config);
  const asks = !hasConfig && !named && !exampleFiles && !invocation.json && canAsk();
  let choices = defaultChoices(survey, named);
  if (hasConfig) choices = followConfig(project, choices, named);
  else if (asks) choices = await (await import("../setup/guide.ts")).askChoices(project.root, survey);

  const files = starterFiles(choices, survey);
  // A config that is already there cannot be told to start it disabled.
  if (hasConfig && survey.isOtherThanRust) delete files[".decree/routines/rust-develop.sh"];
  const created = [...copied, ...scaffold(project, files)];
  if (!hasConfig && !survey.installed.includes(choices.tool)) printProblem("warning", notInstalled(choices, survey));
  const result = { root: project.root, already, example, created, kept, choices: hasConfig ? undefined : choices };
  if (invocation.json) printJson(result);
  else console.log(describeInit(result, survey, asks));
  return EXIT.ok;
}

async function filesOfExample(name: string): Promise<Record<string, string>> {
  const { EXAMPLES } = await import("../examples.ts");
  const found = Object.entries(EXAMPLES).find(([each]) => each === name.toLowerCase());
  if (found) return found[1].files;
  const list = Object.entries(EXAMPLES).map(([each, { summary }]) => `\n    ${each}: ${summary}`);
  throw usageError(`unknown example '${name}'`, `The examples are:${list.join("")}`);
}

/** Files added to a project must agree with the settings that it has. */
function followConfig(project: Project, proposed: Choices, named: AiTool | undefined): Choices {
  const { value, problem } = orProblem(() => loadConfig(project).config);
  if (!value) {
    printProblem("warning", problem);
    return { ...proposed, gitHooks: false };
  }
  const tool = value.ai.tool ?? toolIn(value.commands.ai_interactive);
  if (named && named !== tool) {
    const cause = `--ai ${named} changes nothing, since init never overwrites this file`;
    printProblem("warning", { file: CONFIG_FILE, cause, next: `To switch, set \`tool: ${named}\` under \`ai:\`.` });
  }
  const gitHooks = Object.values(GIT_HOOKS).some((name) => Object.values(value.hooks).includes(name));
  return { ...proposed, tool: tool ?? proposed.tool, gitHooks };
}

function insideAnother(outer: Project): Problem {
  return {
    cause: `this folder is inside the decree project ${outer.root}, and becomes a separate one`,
    next: "Commands run here will not see that project's work. If you meant that one, delete the .decree/ made here.",
  };
}

function notInstalled({ tool }: Choices, { installed }: Survey): Problem {
  const cause = installed.length === 0 ? `No AI tool found on PATH; using ${tool}` : `${tool} is not on PATH`;
  return { cause, next: `Routines of plain shell need none. To install it: ${ADAPTERS[tool].install}` };
}
