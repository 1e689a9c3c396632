import { confirm, intro, log, outro, text } from "@clack/prompts";
import { ADAPTERS } from "../../ai/tools.ts";
import { probeSandbox } from "../../os/bubblewrap.ts";
import { runChild } from "../../os/child.ts";
import { KIB } from "../../os/files.ts";
import { abortOnSignals, dieOnSignals } from "../../os/signals.ts";
import { keepTail } from "../../os/tail.ts";
import { printable, someOf } from "../../os/text.ts";
import type { AiTool } from "../../project/config/ai-tools.ts";
import { answerTo, cancelled, pick } from "../ask.ts";
import { wrap } from "../terminal.ts";
import { listFirstFiles } from "./first-commit.ts";
import { type Choices, EMPTY_FOLDER_ADVICE, SEARCH_ORDER, type Survey } from "./survey.ts";

/** Asks every question before anything is written, so that cancelling leaves the folder as it was. */
export async function askChoices(root: string, survey: Survey): Promise<Choices> {
  intro("decree init");
  const tool = await askTool(survey);
  const allow = await askAllow(survey, tool);
  const check = await askCheck(root, survey.check);
  const agrees = (message: string): Promise<boolean> => answerTo(confirm({ message }));
  const review = await agrees("Have a second AI session review each change? It costs one more call for each.");
  const worktree =
    survey.inGit && (await agrees("Work in a worktree? Each migration then lands on your branch as one commit."));
  const gitHooks =
    survey.inGit && (await agrees("Use the git hooks? They roll failed work back when a run is in your checkout."));
  const firstCommit = worktree && !survey.hasCommit && (await agrees(await firstCommitQuestion(root)));
  const mayConfine = worktree && (survey.hasCommit || firstCommit) && !probeSandbox();
  const sandbox =
    mayConfine && (await agrees("Use the sandbox? The AI and the check then cannot change your other files."));
  outro("Setting up");
  return { tool, allow, check, review, worktree, gitHooks, firstCommit, sandbox };
}

async function firstCommitQuestion(root: string): Promise<string> {
  const files = someOf([".decree/", ...(await listFirstFiles(root))], 8);
  log.info(wrap(`A worktree starts from a commit, and there is none yet. It would hold ${printable(files)}.`));
  return "Make the first commit?";
}

async function askTool({ installed, proposedTool }: Survey): Promise<AiTool> {
  if (installed.length === 1) {
    log.step(`Found ${proposedTool}.`);
    return proposedTool;
  }
  if (installed.length === 0) log.warn("No AI tool found on PATH. You can install one afterwards.");
  const offered = installed.length > 0 ? installed : [...new Set([proposedTool, ...SEARCH_ORDER])];
  const options = offered.map((value) => ({ value }));
  return pick("Which AI tool should do the work?", options);
}

async function askAllow({ commands, isEmpty }: Survey, tool: AiTool): Promise<string[]> {
  log.info(wrap(ADAPTERS[tool].allowNote));
  if (isEmpty) log.warn(wrap(EMPTY_FOLDER_ADVICE));
  const proposed = { value: "proposed", label: `Run ${commands.join(", ")}`, hint: "this project's tools" };
  const listed = { value: "listed", label: "Run the commands that I list" };
  const nothing = { value: "nothing", label: "Nothing else", hint: "it can still run the check" };
  const all = { value: "all", label: "Anything", hint: "any command and the web; best in a container" };
  const options = [...(commands.length > 0 ? [proposed] : []), listed, nothing, all];
  const answer = await pick("Besides editing files, what may the AI do unattended?", options);
  if (answer === "proposed") return commands;
  if (answer !== "listed") return answer === "all" ? ["all"] : [];
  const message = "Which commands? Separate them with commas; add web for web access.";
  const placeholder = "such as: npm, node, mkdir";
  const typed = await answerTo(text({ message, initialValue: commands.join(", "), placeholder }));
  return [...new Set(typed.split(/[,\s]+/).filter(Boolean))];
}

async function askCheck(root: string, proposed: string): Promise<string> {
  const message = "Which command must pass before work counts as done? Leave it empty for none.";
  const check = (await answerTo(text({ message, initialValue: proposed }))).trim();
  const tryIt = "Try it now? If it fails already, the first migration must mend it too.";
  if (check === "" || !(await answerTo(confirm({ message: tryIt })))) return check;
  const exitCode = await tryCheck(root, check);
  if (exitCode === 0) {
    log.success("The check passes.");
    return check;
  }
  const next = await pick(`The check fails (exit code ${exitCode}). What now?`, [
    { value: "keep", label: "Keep it", hint: "I, or the first migration, will make it pass" },
    { value: "change", label: "Change it" },
    { value: "drop", label: "Go without a check" },
  ]);
  if (next === "change") return askCheck(root, check);
  return next === "keep" ? check : "";
}

/** Runs the check as the runner will, and shows the end of its output if it fails. */
async function tryCheck(root: string, check: string): Promise<number> {
  log.step(`Running ${check}`);
  const { signal } = abortOnSignals();
  const tail = keepTail(4 * KIB);
  const { exitCode } = await runChild({
    argv: ["bash", "-c", check],
    cwd: root,
    env: { ...process.env, CI: "true" },
    onOutput: tail.add,
    signal,
  });
  dieOnSignals();
  if (signal.aborted) throw cancelled();
  if (exitCode !== 0) process.stdout.write(tail.text());
  return exitCode;
}
