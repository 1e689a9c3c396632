import { existsSync } from "node:fs";
import { formatContext } from "../../ai/context.ts";
import { developPrompt, repairPrompt, savedPrompt } from "../../ai/develop-prompts.ts";
import { readText, removeFile, writeAtomic } from "../../os/files.ts";
import { UserError } from "../../os/user-error.ts";
import { checkoutOfRun } from "../../project/layout.ts";
import type { Invocation } from "../table.ts";
import { askAi, journal, readRequest, say } from "./ai.ts";
import { currentContext } from "./context.ts";

export function run(invocation: Invocation): Promise<number> {
  const [root, { DECREE_RUN_DIR: runDir, DECREE_CHECK: check }] = [checkoutOfRun(), process.env];
  if (!root || !runDir) {
    throw new UserError({
      cause: "`decree develop` works only inside a routine, where there is a message to carry out",
      next: 'To have the AI do something now, run `decree send --routine develop "TEXT"`, then `decree process`.',
    });
  }
  const request = { ...readRequest(invocation), verdict: true };
  const repair = invocation.has("repair");
  // Developing and repairing each keep a file while their call is unfinished. After a restart, the file shows
  // which of the two made the call that was waiting.
  const [fileList, repairFile] = [`${runDir}/.files-before`, `${runDir}/repair-prompt.md`];
  const markerFile = repair ? repairFile : fileList;
  const waitingSum = existsSync(markerFile) ? process.env.DECREE_PREVIOUS_PROMPT_SUM : undefined;

  const worktree = journal?.state.worktree;
  const newPrompt = (): string => {
    const context = formatContext(currentContext());
    return repair
      ? repairPrompt(runDir, context)
      : developPrompt({
          root,
          runDir,
          context,
          gates: { ...journal?.state.plan, check },
          rust: invocation.has("rust"),
          worktree,
        });
  };
  const saved = waitingSum ? savedPrompt(runDir, waitingSum) : undefined;
  // Reuse the saved prompt only if it is the repair's: 1.0 left the repair's file behind, even during a later call.
  const opening = repair ? (readText(repairFile) ?? "").trimEnd() : "";
  const prompt = saved?.startsWith(opening) ? saved : newPrompt();
  if (repair) writeAtomic(repairFile, prompt);
  else removeFile(repairFile);
  if (!repair && !waitingSum) writeAtomic(fileList, "");
  // 1.0 listed the project's files there. What its call changed before the wait is in no snapshot, and cannot be
  // judged.
  if (repair || !readText(fileList)) journal?.append({ type: "develops" });

  return askAi(request, prompt, ({ call, answer }) => {
    say(answer);
    invocation.print({ ...call, answer }, "");
    if (call.outcome === "stopped") return;
    if (!repair) writeAtomic(`${runDir}/answer.md`, `${answer}\n`);
    removeFile(markerFile);
  });
}
