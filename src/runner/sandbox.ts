import { stateOfAnyTool } from "../ai/tool-state.ts";
import { inSandbox, type Mount, probeSandbox, SANDBOX } from "../os/bubblewrap.ts";
import type { ChildOptions, Env } from "../os/child.ts";
import { sandboxOf } from "../workspace/sandbox.ts";
import { setupStop } from "./events.ts";
import type { Run, Work } from "./job.ts";

function sandboxOfRun({ runner, journal, worktree }: Run, env: Env): Mount[] | undefined {
  const { sandbox } = journal.state.plan ?? {};
  return sandbox && worktree ? sandboxOf(runner.project, worktree, sandbox, env) : undefined;
}

/** Stops a run whose sandbox cannot start, before any of its work. */
export function requireSandbox(run: Run, work?: Work): void {
  const { runner, journal, worktree } = run;
  const { sandbox, workspace, routine } = journal.state.plan ?? {};
  if (!sandbox) return;
  const next = "Use git with at least one commit, or set `sandbox: false`.";
  const problem = worktree
    ? probeSandbox(sandboxOfRun(run, runner.env), runner.env)
    : workspace === "worktree" && { cause: "the sandbox needs a worktree, and this project can have none", next };
  if (problem) throw setupStop(problem);
  const cause = `${routine} works in the checkout, so it is not sandboxed`;
  if (!worktree && work?.callsAi?.()) runner.warnOnce({ cause, next: "Give it `workspace: worktree`." });
}

/** A step that is not `confined` itself passes the sandbox on to its `decree ai` calls. */
export function withSandbox(
  run: Run,
  argv: string[],
  env: Env,
  confined?: boolean,
): Pick<ChildOptions, "argv" | "env"> {
  const sandbox = sandboxOfRun(run, env);
  if (!sandbox || !confined) return { argv, env: { ...env, [SANDBOX]: sandbox && JSON.stringify(sandbox) } };
  // A check may call `decree ai`, which starts a tool and writes in the run's journal.
  return { argv: inSandbox([...stateOfAnyTool(env), ...sandbox, ["write", run.runner.project.state]], argv, env), env };
}

/** A command for the checkout, whose writes there the run's sandbox throws away, or else refuses. */
export function withSandboxInCheckout(run: Run, argv: string[]): string[] {
  const { env } = run.runner;
  const sandbox = sandboxOfRun(run, env);
  if (!sandbox) return argv;
  const scratch: Mount[] = [...sandbox, ["scratch", run.worktree?.repo.top ?? ""]];
  return inSandbox(probeSandbox(scratch, env) ? sandbox : scratch, argv, env);
}
