import { cut, printable } from "../../os/text.ts";
import { EXIT, orProblem } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import type { Project } from "../../project/layout.ts";
import { fillPrompt, listPrompts, type Prompt, readPrompt, requirePrompt } from "../../project/routines/prompts.ts";
import { projectToWorkIn } from "../find-project.ts";
import { columns } from "../render/columns.ts";
import type { Invocation } from "../table.ts";
import { canAsk, printJson } from "../terminal.ts";

const NO_PROMPTS = "No prompts found in .decree/prompts/. `decree init` adds the standard ones.";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectToWorkIn();
  const { config } = loadConfig(project);
  const prompts = listPrompts(project, config);
  const asks = !invocation.json && canAsk();

  let [name] = invocation.args;
  if (name === undefined) {
    const listed = prompts.map((prompt) => ({ ...prompt, description: describe(project, prompt) }));
    if (!asks || listed.length === 0) return printList(listed, invocation.json);
    const { pick } = await import("../ask.ts");
    const options = listed.map(({ name, description }) => ({
      value: name,
      label: printable(name),
      hint: printable(description),
    }));
    name = await pick("Which prompt?", options);
  }

  const prompt = requirePrompt(prompts, name);
  const text = fillPrompt(project, config, readPrompt(project, prompt));
  if (invocation.json) printJson({ ...prompt, text });
  else console.log((asks ? printable(text.replaceAll("\r\n", "\n")) : text).replace(/\n$/, ""));
  return asks ? (await import("../setup/hand-over.ts")).handOver(project, config, text) : EXIT.ok;
}

/** The first line that has text; for a file that cannot be read, why not. */
function describe(project: Project, prompt: Prompt): string {
  const { value, problem } = orProblem(() => readPrompt(project, prompt));
  return problem ? `(${problem.cause})` : cut(/\S.*/.exec(value)?.[0].trimEnd() ?? "", 60);
}

function printList(listed: (Prompt & { description: string })[], json: boolean): number {
  if (json) printJson(listed);
  else if (listed.length === 0) console.log(NO_PROMPTS);
  else console.log(columns(listed.map(({ name, description }) => [printable(name), printable(description)])));
  return EXIT.ok;
}
