import { EXIT } from "../../os/user-error.ts";
import { projectToReport } from "../find-project.ts";
import { adviceFor } from "../status/status-advice.ts";
import { readStatus } from "../status/status-facts.ts";
import { statusText } from "../status/status-text.ts";
import type { Invocation } from "../table.ts";
import { printJson } from "../terminal.ts";

export async function run({ json }: Invocation): Promise<number> {
  const now = Date.now();
  const status = await readStatus(projectToReport(), now);
  const advice = adviceFor(status, now);
  if (json) printJson({ ...status, advice });
  else console.log("%s", statusText(status, advice, now));
  return EXIT.ok;
}
