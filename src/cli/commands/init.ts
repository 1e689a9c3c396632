import { existsSync, rmSync } from "node:fs";
import { ADAPTERS, toolIn } from "../../ai/tools.ts";
import { count, printable, someOf } from "../../os/text.ts";
import { orProblem, type Problem, usageError } from "../../os/user-error.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import { CONFIG_FILE, loadConfig } from "../../project/config/load.ts";
import { GIT_HOOKS } from "../../project/config/schema.ts";
import { findProject, type Project, projectAt } from "../../project/layout.ts";
import { loadSyncedConfig } from "../../project/routines/registry.ts";
import { scaffold, starterFiles } from "../setup/scaffold.ts";
import { type Choices, defaultChoices, EMPTY_FOLDER_ADVICE, type Survey, surveyFolder } from "../setup/survey.ts";
import type { Invocation } from "../table.ts";
import { canAsk, color, columns, joined, type Part, printProblem, wrap } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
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
  // Leave rust-develop out where it does not apply, since an existing config cannot be edited to disable it.
  if (hasConfig && survey.isOtherThanRust) delete files[".decree/routines/rust-develop.sh"];
  const created = [...copied, ...scaffold(project, files)];
  // Otherwise the first run would register the example's routines, and so change a file that has been committed.
  if (exampleFiles && !hasConfig) loadSyncedConfig(project);
  if (!hasConfig && !survey.installed.includes(choices.tool)) printProblem("warning", notInstalled(choices, survey));
  if (choices.firstCommit) {
    const problem = await (await import("../setup/first-commit.ts")).makeFirstCommit(project.root);
    if (problem) printProblem("warning", problem);
    choices.firstCommit = !problem;
  }
  const result = { root: project.root, already, example, created, kept, choices: hasConfig ? undefined : choices };
  invocation.print(result, describeInit(result, survey, asks));
}

async function filesOfExample(name: string): Promise<Record<string, string>> {
  const { EXAMPLES } = await import("../examples.ts");
  const found = Object.entries(EXAMPLES).find(([each]) => each === name.toLowerCase());
  if (found) return found[1].files;
  const list = Object.entries(EXAMPLES).map(([each, { summary }]) => `\n    ${each}: ${summary}`);
  throw usageError(`unknown example '${name}'`, `The examples are:${list.join("")}`);
}

/** Takes the choices from an existing config, so that the added files agree with it. */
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

interface InitResult {
  root: string;
  /** Whether the project had its `config.yml` before. */
  already: boolean;
  example?: string;
  created: string[];
  /** The example's files that were there already, and were left alone. */
  kept: string[];
  /** Absent when `config.yml` was not ours to write. */
  choices?: Choices;
}

/** What was set up, what was chosen on the user's behalf, and what to do next. */
function describeInit(result: InitResult, survey: Survey, wasAsked: boolean): string {
  const { already, example, created, kept, choices } = result;
  const added = created.length === 0 ? "Nothing was missing." : `Added ${someOf(created, 12)}.`;
  const paragraphs = [
    already ? wrap(`Decree is already set up here. ${added}`, 0) : color.green("Decree initialized successfully."),
    example && `Copied the example ${example}.`,
    kept.length > 0 && wrap(`Kept your ${count(kept.length, "file")} in place of the example's: ${someOf(kept)}.`, 0),
    choices && describeChoices(choices, survey),
    ...(choices && !wasAsked ? notesOn(choices, survey).map((note) => note && wrap(note, 0)) : []),
    choices?.worktree && wrap(noteOnWorktrees(result, survey), 0),
    `Next:\n${columns(nextSteps(result))}`,
  ];
  return joined(paragraphs, "\n\n");
}

function noteOnWorktrees({ choices, example }: InitResult, { hasCommit }: Survey): string {
  if (choices?.firstCommit) return "Made the first commit.";
  if (!hasCommit) return "There is no commit yet, so runs work in the checkout and commit nothing until you make one.";
  if (example) return "A worktree has only what is committed, so commit the example's files before you run it.";
  return "To have runs change your checkout and commit nothing, set each `workspace` there to `checkout`.";
}

function describeChoices({ sandbox, tool, allow, check, review, worktree, gitHooks }: Choices, survey: Survey): string {
  const others = survey.installed.filter((each) => each !== tool);
  return `Settings, in .decree/config.yml:\n${columns([
    ["AI tool", tool + (others.length > 0 ? color.dim(` (also found: ${others.join(", ")})`) : "")],
    ["Allowed to", printable(describeAllow(allow))],
    ["Check", printable(check) || "none, so only an AI judges the work"],
    ["Review", review ? "on; a second AI session judges each change" : "only of changes to old tests"],
    ["Workspace", worktree ? "a worktree; each migration lands on your branch as one commit" : "your checkout"],
    ...(sandbox ? [["Sandbox", "on"]] : []),
    ["Git hooks", gitHooks ? "on" : survey.inGit ? "off" : "off (not a git repository)"],
  ])}`;
}

function describeAllow(allow: string[]): string {
  if (allow.includes("all")) return "edit files, run any command and use the web";
  const commands = allow.filter((word) => word !== "web");
  const running = commands.length > 0 && `run ${commands.join(", ")}`;
  return joined(["edit files", running, allow.includes("web") && "use the web"], "; ");
}

/** Notes for a set-up without questions, which say what the questions would have explained. */
function notesOn({ tool, check }: Choices, survey: Survey): Part[] {
  const toSet = "List them under ai.allow, such as [npm, node]. Also set the `check` that its tests will have";
  return [
    ADAPTERS[tool].allowNote,
    survey.isEmpty && `${EMPTY_FOLDER_ADVICE} ${toSet}, such as \`npm test\`.`,
    !survey.inGit && "To have each migration land as a commit, run `git init` and set `workspace: worktree`.",
    check && `Run \`${check}\` once yourself: if it fails already, the first migration must mend it too.`,
  ];
}

function nextSteps({ example, created, choices }: InitResult): string[][] {
  const readme = created.find((name) => /^README\b/i.test(name));
  const steps = example
    ? [...(readme ? [[`cat ${readme}`, "how to run this example"]] : []), ["decree status", "see what is pending"]]
    : [
        ['decree plan "What you want"', "have the AI write migrations"],
        ['decree new "Your first change"', "or write one yourself"],
      ];
  if (example && choices?.worktree) steps.push(["git add -A && git commit", "commit the example"]);
  const isTeam = created.some((name) => name.startsWith("agents/"));
  const start = isTeam ? ["decree agent --all", "start the agents"] : ["decree process", "run what is pending"];
  steps.push(["decree doctor", "check the set-up"], start);
  return steps.map(([command = "", purpose = ""]) => [color.cyan(command), purpose]);
}
