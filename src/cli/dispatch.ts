import { EXIT, problemOf, UserError } from "../os/user-error.ts";
import { parseArguments } from "./parse.ts";
import type { CommandName, ExitCode, Invocation } from "./table.ts";
import { printProblem } from "./terminal.ts";

type CommandModule = { run(invocation: Invocation): ExitCode | Promise<ExitCode> };

/** Each command is loaded on demand, so that it does not slow the start of the others. */
const MODULES: Record<CommandName, () => Promise<CommandModule>> = {
  init: () => import("./commands/init.ts"),
  plan: () => import("./commands/plan.ts"),
  "new": () => import("./commands/new.ts"),
  process: () => import("./commands/process.ts"),
  send: () => import("./commands/send.ts"),
  daemon: () => import("./commands/daemon.ts"),
  cron: () => import("./commands/cron.ts"),
  agent: () => import("./commands/agent.ts"),
  ai: () => import("./commands/ai.ts"),
  context: () => import("./commands/context.ts"),
  develop: () => import("./commands/develop.ts"),
  answer: () => import("./commands/answer.ts"),
  snapshot: () => import("./commands/snapshot.ts"),
  status: () => import("./commands/status.ts"),
  report: () => import("./commands/report.ts"),
  log: () => import("./commands/log.ts"),
  retry: () => import("./commands/retry.ts"),
  skip: () => import("./commands/skip.ts"),
  cancel: () => import("./commands/cancel.ts"),
  pause: async () => (await import("./commands/control.ts")).pause,
  resume: async () => (await import("./commands/control.ts")).resume,
  stop: async () => (await import("./commands/control.ts")).stop,
  undo: () => import("./commands/undo.ts"),
  prune: () => import("./commands/prune.ts"),
  routine: () => import("./commands/routine.ts"),
  "routine-sync": () => import("./commands/routine-sync.ts"),
  verify: () => import("./commands/verify.ts"),
  prompt: () => import("./commands/prompt.ts"),
  skill: () => import("./commands/skill.ts"),
  doctor: () => import("./commands/doctor.ts"),
  schema: () => import("./commands/schema.ts"),
  completions: () => import("./commands/completions.ts"),
  help: () => import("./commands/help.ts"),
};

/** These commands change what counts as done. An AI may still use them on some other project, as in a test. */
async function refuseAi(command: string): Promise<void> {
  const { findProject } = await import("../project/layout.ts");
  if (findProject()?.root !== process.env.DECREE_AI_CALL) return;
  throw new UserError({
    cause: `\`decree ${command}\` is for a person, and is refused inside an AI call`,
    next: "If the work cannot be done, say why, and end your answer with `VERDICT: BLOCKED`.",
  });
}

/** Arguments in, exit code out. A command must have finished its writes when it returns. */
export async function dispatch(argv: string[], version: string): Promise<number> {
  try {
    const { command, named, invocation } = parseArguments(argv);
    if (invocation.has("version")) {
      console.log(`decree ${version}`);
    } else if (invocation.has("help")) {
      const { commandHelp, shortHelp } = await import("./commands/help.ts");
      console.log(named ? commandHelp(command) : shortHelp());
    } else {
      if (process.env.DECREE_AI_CALL && ["skip", "retry", "undo"].includes(command.name)) await refuseAi(command.name);
      const { run } = await MODULES[command.name as CommandName]();
      return (await run(invocation)) ?? EXIT.ok;
    }
    return EXIT.ok;
  } catch (error) {
    const bug = { cause: `this is a bug in decree: ${(error as Error).stack ?? error}` };
    printProblem("error", problemOf(error) ?? bug);
    return error instanceof UserError ? error.exitCode : EXIT.failed;
  }
}
