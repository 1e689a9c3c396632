import { UserError } from "../../src/os/user-error.ts";
import { repoRoot } from "../compile.ts";

/** Runs a program that must succeed, and returns what it printed. */
export async function runTool(...argv: string[]): Promise<string> {
  // The variable stops macOS's tar from adding a `._` file beside each real one.
  const env = { ...process.env, COPYFILE_DISABLE: "1" };
  const { exitCode, stdout, stderr } = await Bun.$`${argv}`.cwd(repoRoot).env(env).quiet().nothrow();
  if (exitCode !== 0) throw new UserError({ cause: `\`${argv.join(" ")}\` failed:\n${stderr}` });
  return stdout.toString();
}
