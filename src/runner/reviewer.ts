import { savedPrompt } from "../ai/develop-prompts.ts";
import type { AiOptions } from "../ai/tools.ts";
import type { Attempt } from "../gates/gate.ts";
import { selfCommand } from "../os/child.ts";
import { MIB } from "../os/files.ts";
import { keepTail } from "../os/tail.ts";
import { lastLineOf } from "../os/text.ts";
import { HOUR } from "../os/time.ts";
import { Stopped } from "./events.ts";
import type { Run } from "./job.ts";
import { configOf, logAndShow, runThroughLimits } from "./step.ts";
import { attemptVariables } from "./variables.ts";

/** Asks the reviewer through `decree ai`, so that limits, fallback and costs are handled as for any call. */
export async function askReviewer(run: Run, prompt: string): ReturnType<Attempt["askReviewer"]> {
  const { journal } = run;
  journal.append({ type: "note", text: "review: a read-only AI session judges the change" });
  const { tool, model } = chooseReviewer(run);
  const argv = [...selfCommand(), "ai", "--read-only", `--tool=${tool ?? ""}`, `--model=${model ?? ""}`];
  const options: AiOptions = { ...run.job.work?.aiOptions, review: true };
  const variables = attemptVariables(run, journal.state.attempts.length + 1);
  let stdout = keepTail(MIB);
  const { stop, exitCode, endedBy, calls, output } = await runThroughLimits(run, () => {
    stdout = keepTail(MIB);
    const env = { ...variables, DECREE_AI_OPTIONS: JSON.stringify(options) };
    const input = promptToResume(run, prompt) ?? prompt;
    return { argv, env, input, timeoutMs: HOUR, onOutput: stdout.add, onStderr: logAndShow(run) };
  });
  if (stop) throw new Stopped({ kind: "ai", problem: stop.problem });
  const failure = endedBy ? "it took over an hour" : (calls.at(-1)?.reason ?? lastLineOf(output));
  return { answer: stdout.text(), failure: exitCode === 0 && !endedBy ? undefined : failure };
}

/** The tool that `review` names, else the config's, else the author's. */
function chooseReviewer(run: Run): { tool?: string; model?: string } {
  const { plan, calls } = run.journal.state;
  const { tool, model } = typeof plan?.review === "object" ? plan.review : {};
  const { ai } = configOf(run);
  const author = calls.find((call) => !call.read_only)?.tool;
  const isUsable = ai.command.trim() || (ai.tool && Bun.which(ai.tool));
  return { tool: tool ?? (isUsable || author === "command" ? undefined : author), model };
}

/** A session resumes only for the very same prompt, and a check that has run again may print other times. */
function promptToResume({ dir, waited }: Run, prompt: string): string | undefined {
  const saved = waited?.promptSum && savedPrompt(dir, waited.promptSum);
  const withoutOutput = (text: string): string => text.replace(/^<output>$.*?^<\/output>$/gms, "").trim();
  return saved && withoutOutput(saved) === withoutOutput(prompt) ? saved : undefined;
}
