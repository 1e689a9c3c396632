import { cut } from "../os/text.ts";
import { formatDuration, HOUR, SECOND } from "../os/time.ts";
import type { Gate } from "./gate.ts";

/** The project's or the message's own command must exit 0. */
export const checkGate: Gate = async (attempt) => {
  const { check, checkRetries = 0 } = attempt.plan;
  if (!check) return undefined;
  const first = await runOnce(attempt);
  let failure = first;
  for (let retry = 0; failure && retry < checkRetries; retry++) failure = await runOnce(attempt);
  if (first && !failure)
    attempt.flag("flaky_check", `The check passed only when it was run again; at first ${first.reason}`);
  return failure;
};

const runOnce: Gate = async ({ plan: { check, timeoutS }, runCheck }) => {
  const timeoutMs = timeoutS ? timeoutS * SECOND : HOUR;
  const { exitCode, endedBy } = await runCheck(check, { env: { CI: "true" }, timeoutMs });
  if (endedBy) return { stage: "check", exitCode: 1, reason: `the check timed out after ${formatDuration(timeoutMs)}` };
  if (exitCode === 0) return undefined;
  const reason = `the check failed with exit code ${exitCode}: ${cut(check.replaceAll("\n", " "), 200)}`;
  return { stage: "check", exitCode, reason };
};
