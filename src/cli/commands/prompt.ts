import { ADAPTERS, toolIn } from "../../ai/tools.ts";
import { KIB, writeAtomic } from "../../os/files.ts";
import { cut, printable } from "../../os/text.ts";
import { EXIT, orProblem, UserError } from "../../os/user-error.ts";
import { CONFIG_FILE, loadConfig } from "../../project/config/load.ts";
import type { Config } from "../../project/config/schema.ts";
import type { Project } from "../../project/layout.ts";
import { fillPrompt, listPrompts, type Prompt, readPrompt, requirePrompt } from "../../project/routines/prompts.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { ExitCode, Invocation } from "../table.ts";
import { CTRL_C, canAsk, color, columns, printJson } from "../terminal.ts";

const NO_PROMPTS = "No prompts found in .decree/prompts/. `decree init` adds the standard ones.";

export async function run({ args, json, print }: Invocation): Promise<ExitCode> {
  const project = projectToWorkIn();
  const { config } = loadConfig(project);
  const prompts = listPrompts(project, config);
  const asks = !json && canAsk();

  let [name] = args;
  if (name === undefined) {
    const listed = prompts.map((prompt) => ({ ...prompt, description: describe(project, prompt) }));
    const options = listed.map(({ name, description }) => ({
      value: name,
      label: printable(name),
      hint: printable(description),
    }));
    if (listed.length === 0) return print(listed, NO_PROMPTS);
    if (!asks) return print(listed, columns(options.map(({ label, hint }) => [label, hint])));
    name = await (await import("../ask.ts")).pick("Which prompt?", options);
  }

  const prompt = requirePrompt(prompts, name);
  const text = fillPrompt(project, config, readPrompt(project, prompt));
  if (json) printJson({ ...prompt, text });
  else console.log((asks ? printable(text.replaceAll("\r\n", "\n")) : text).replace(/\n$/, ""));
  if (asks) return handOver(project, config, text);
}

/** The first line that has text; for a file that cannot be read, why not. */
function describe(project: Project, prompt: Prompt): string {
  const { value, problem } = orProblem(() => readPrompt(project, prompt));
  return problem ? `(${problem.cause})` : cut(/\S.*/.exec(value)?.[0].trimEnd() ?? "", 60);
}

/** Linux refuses an argument of 128 KiB. */
const LONGEST_ARGUMENT = 120 * KIB;

/** Waits for one key, then copies the prompt, starts the AI with it, or does nothing. */
async function handOver(project: Project, config: Config, prompt: string): Promise<number> {
  const command = config.commands.ai_interactive.trim() || config.ai.tool;
  const launch = command ? `${color.bold("Enter")} starts ${command} with it, ` : "";
  const key = await readKey(`\n${color.bold("C")} copies this prompt, ${launch}any other key quits.`);
  if (key === CTRL_C) return EXIT.interrupted;
  if (key.toLowerCase() === "c") await copy(prompt);
  return command && /^[\r\n]/.test(key) ? startAi(project, command, prompt) : EXIT.ok;
}

async function readKey(question: string): Promise<string> {
  process.stdin.setRawMode(true);
  console.log(question);
  const key = await new Promise<string>((resolve) => {
    process.stdin.once("data", (chunk) => resolve(chunk.toString())).once("end", () => resolve(""));
    process.stdin.resume();
  });
  process.stdin.setRawMode(false).pause();
  return key;
}

async function copy(text: string): Promise<void> {
  try {
    await (await import("clipboardy")).default.write(text);
    console.log("Copied to the clipboard.");
  } catch {
    // No clipboard program, as over ssh. OSC 52 asks the terminal itself, which never answers.
    const request = `\x1b]52;c;${Buffer.from(text).toString("base64")}\x07`;
    console.log(`${request}Asked the terminal to copy it. If the clipboard is unchanged, select the text above.`);
  }
}

async function startAi(project: Project, command: string, prompt: string): Promise<number> {
  // Ctrl-C now belongs to the AI, which shares this terminal.
  process.on("SIGINT", () => {});
  const exitCode = await Bun.spawn(launchCommand(command, asArgument(project, prompt)), {
    cwd: project.root,
    env: { ...process.env, PWD: project.root },
    stdio: ["inherit", "inherit", "inherit"],
  }).exited;
  if (exitCode !== 127) return exitCode;
  const next = "Install it, or correct commands.ai_interactive.";
  throw new UserError({ file: CONFIG_FILE, cause: `\`${command}\` was not found`, next });
}

/** Builds the command line that starts the AI. The prompt is passed as an argument, so that bash never parses it. */
function launchCommand(command: string, prompt: string): string[] {
  const placed = command.replace(/(["']?)\{prompt\}\1/g, () => '"$1"');
  if (placed !== command) return ["bash", "-c", placed, "decree", prompt];
  const tool = toolIn(command);
  const args = tool ? ADAPTERS[tool].interactive(prompt).slice(1) : [prompt];
  return ["bash", "-c", `${command} "$@"`, "decree", ...args];
}

function asArgument(project: Project, prompt: string): string {
  if (Buffer.byteLength(prompt) <= LONGEST_ARGUMENT) return prompt;
  // Save a long prompt in runs/, which the AI may read and git ignores.
  const path = `${project.runs}/.prompt.md`;
  writeAtomic(path, prompt);
  return `Read ${path} in full and follow it: it is my prompt, which was too long to pass here.`;
}
