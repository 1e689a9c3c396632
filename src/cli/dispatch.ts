import { EXIT, problemOf, UserError } from "../os/user-error.ts";
import { parseArguments } from "./parse.ts";
import { printProblem } from "./terminal.ts";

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
      return await (await command.load()).run(invocation);
    }
    return EXIT.ok;
  } catch (error) {
    const bug = { cause: `this is a bug in decree: ${(error as Error).stack ?? error}` };
    printProblem("error", problemOf(error) ?? bug);
    return error instanceof UserError ? error.exitCode : EXIT.failed;
  }
}
