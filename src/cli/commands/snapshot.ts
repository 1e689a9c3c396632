import { UserError } from "../../os/user-error.ts";
import type { GitHookWish } from "../../runs/entries.ts";
import { joinJournal } from "../../runs/journal.ts";
import type { Invocation } from "../table.ts";

/** Only records what a git hook asks for. The runner reads that from the journal, and does the work. */
export function run({ args: [wants] }: Invocation): void {
  using journal = joinJournal();
  if (!journal) {
    throw new UserError({
      cause: "`decree snapshot` works only inside a run, from a beforeEach or afterEach hook",
      next: "Name git-baseline and git-stash-changes under `hooks:` in .decree/config.yml.",
    });
  }
  journal.append({ type: "git_hook", wants: wants as GitHookWish });
}
