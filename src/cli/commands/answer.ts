import { dirname, relative, resolve } from "node:path";
import { earlierAnswers, formatContext } from "../../ai/context.ts";
import { readText, writeAtomic } from "../../os/files.ts";
import { askGit } from "../../os/git.ts";
import { maskSecrets } from "../../os/secrets.ts";
import { cut } from "../../os/text.ts";
import { UserError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { checkoutOfRun, type Project, projectAt } from "../../project/layout.ts";
import { composeMessage, fieldError, type Message, titleOf } from "../../project/messages/message.ts";
import { postMessage } from "../../project/queue/inbox.ts";
import { fillPrompt, type MarkdownRoutine, outputPath, readMarkdownRoutine } from "../../project/routines/markdown.ts";
import { checkPipeline, firstMessage, inherit, valuesOf } from "../../runner/pipeline.ts";
import { SUMMARY_FILE } from "../../runs/chain.ts";
import type { Invocation } from "../table.ts";
import { askAi, journal, readRequest, run as runAi, say } from "./ai.ts";
import { currentContext } from "./context.ts";

const { DECREE_RUN_DIR: runDir, DECREE_CHAIN_DIR: chainDir, DECREE_HOOK: hook } = process.env;

/** Does for a markdown routine what bash does for a script. */
export async function run(invocation: Invocation): Promise<number> {
  const [checkout, root] = [checkoutOfRun(), process.env.DECREE_PROJECT_ROOT];
  if (!checkout || !root) {
    const next = 'To run a routine now, use `decree send --routine NAME "TEXT"`, then `decree process`.';
    throw new UserError({ cause: "`decree answer` works only inside a run", next });
  }
  const [project, path] = [projectAt(checkout), resolve(invocation.args[0] ?? "")];
  const routine = readMarkdownRoutine(path);
  const asFlags: Invocation = {
    ...invocation,
    has: (flag) => flag === "ready" || (flag === "read-only" && routine.readOnly),
    value: (flag) => (flag === "tool" ? routine.tool : flag === "model" ? routine.model : undefined),
  };
  if (process.env.DECREE_PRE_CHECK === "true") {
    checkPipeline(project, loadConfig(project).config, path);
    return runAi(asFlags);
  }
  if (hook && routine.next.length > 0)
    throw fieldError(routine.file, "next", "a hook has no next", "Remove it, or use another routine as the hook.");

  // beforeAll and afterAll have no message.
  const message = firstMessage(project, runDir) ?? composeMessage("", {}, "");
  const first = firstMessage(project, chainDir) ?? message;
  const values = valuesOf(message, first, runDir, chainDir);
  const output = outputPath(routine, values, root);
  const task = `# Your task\n\n${fillPrompt(routine, values).trim()}\n\n${closingOf(routine, output && relative(root, output))}`;
  const prompt = [...(runDir ? background(project, message, first) : []), task].join("\n\n");

  return askAi(readRequest(asFlags), maskSecrets(`${prompt}\n`), ({ call, answer: said }) => {
    say(said);
    if (call.outcome !== "done") return;
    // An AI that has written the file itself ends with a mere report of that.
    const wroteIt = output && call.files_changed?.some((file) => resolve(root, file) === output);
    const answer = `${((wroteIt && readText(output)) || said).trimEnd()}\n`;
    if (output && answer.trim() === "") throw new UserError({ cause: "the AI's answer is empty" });
    if (output) saveOutput(output, answer, root, checkout);
    if (hook) return;
    if (output?.startsWith(`${root}/`))
      writeAtomic(`${runDir}/${SUMMARY_FILE}`, `Wrote ${relative(root, output)}: ${cut(titleOf(answer), 200)}`);
    writeAtomic(`${runDir}/answer.md`, answer);
    writeAtomic(`${chainDir}/answers/${process.env.DECREE_ROUTINE}.md`, answer);
    for (const next of routine.next)
      postMessage(`${root}/.decree/outbox`, inherit(composeMessage("", { routine: next }, first.body), first));
  });
}

/** The chain's first message, the earlier steps' answers, and this run's message and last failure. */
function background(project: Project, message: Message, first: Message): string[] {
  const context = currentContext();
  const answers = context.answers ?? earlierAnswers(project, message);
  const fields = [...inherit(composeMessage("", {}, ""), first).fields].map(([key, { value = "" }]) => [key, value]);
  const own = { ...context.message, fields: { ...Object.fromEntries(fields), ...context.message.fields } };
  return [
    ...(first.body === message.body ? [] : [`# The chain's first message\n\n<first>\n${first.body.trim()}\n</first>`]),
    formatContext({ ...context, message: own, earlier: [], answers }),
  ];
}

function closingOf({ next }: MarkdownRoutine, output?: string): string {
  const alone = "Nobody will answer a question: make an assumption, and state it.";
  if (output)
    return `${alone} Your final answer is saved as ${output}, so give that file's whole content and nothing else.`;
  return next.length > 0
    ? `${alone} Your final answer is handed to the next step, so put the whole result in it.`
    : alone;
}

/** A file that git ignores would never leave a worktree, so it goes to the checkout as well. */
function saveOutput(path: string, answer: string, root: string, checkout: string): void {
  writeAtomic(path, answer);
  const name = relative(root, path);
  const isIgnored = journal?.state.worktree && !name.startsWith("../") && askGit(dirname(path), "check-ignore", path);
  if (isIgnored) writeAtomic(`${checkout}/${name}`, answer);
  say(`Wrote ${name.startsWith("../") ? path : name}${isIgnored ? " in the checkout, since git ignores it" : ""}`);
}
