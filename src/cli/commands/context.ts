import { formatContext, gatherContext } from "../../ai/context.ts";
import { UserError } from "../../os/user-error.ts";
import { checkoutOfRun, projectAt } from "../../project/layout.ts";
import type { Invocation } from "../table.ts";

export function run({ print }: Invocation): void {
  const context = currentContext();
  print(context, formatContext(context));
}

export function currentContext(): ReturnType<typeof gatherContext> {
  const [root, runDir] = [checkoutOfRun(), process.env.DECREE_RUN_DIR];
  const { DECREE_PREVIOUS_LOG: log, DECREE_PREVIOUS_FAILURE: reason } = process.env;
  if (!root || !runDir) {
    throw new UserError({
      cause: "`decree context` works only inside a routine, where there is a message to describe",
      next: "Call it from a script in .decree/routines/. `decree log` shows a past run.",
    });
  }
  return gatherContext(projectAt(root), runDir, log ? { log, reason } : undefined);
}
