import { join } from "node:path";

/** The command that starts this very program, compiled or from source. */
export function selfCommand(): string[] {
  if (Bun.isStandaloneExecutable) return [process.execPath];
  return [process.execPath, "--no-env-file", "--config=/dev/null", join(import.meta.dir, "../main.ts"), "--"];
}
