import { relative, resolve } from "node:path";
import { moveFile, statIfReadable } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { cut, someOf } from "../os/text.ts";
import { formatDuration, HOUR, SECOND } from "../os/time.ts";
import { failureAt } from "../runs/entries.ts";
import { pathsOf, toBytes, toText } from "../workspace/repository.ts";
import { copyIncluded } from "../workspace/setup.ts";
import { type Gate, hasEdited, placeIn } from "./gate.ts";

/** The project's or the message's own command must exit 0. */
export const checkGate: Gate = async (attempt) => {
  const { plan } = attempt;
  const { checkRetries = 0 } = plan.inheritsCheck ?? plan;
  if (!plan.check) return undefined;
  const first = await runOnce(attempt);
  let failure = first;
  for (let retry = 0; failure && retry < checkRetries; retry++) failure = await runOnce(attempt);
  if (first && !failure)
    attempt.flag("flaky_check", `The check passed only when it was run again; at first ${first.reason}`);
  if (!failure || !attempt.movedAway) return failure;
  const moved = `${someOf(attempt.movedAway)} had been moved to the run's folder, since git ignores it and a clone would lack it`;
  return { ...failure, reason: `${failure.reason}; ${moved}` };
};

/** An ignored file that the AI wrote does not land, so the check must not pass because of it. */
export const ignoredFilesGate: Gate = async (attempt) => {
  const { worktree, workspace, state, plan, runDir } = attempt;
  const { dir } = workspace;
  if (!hasEdited(attempt) || !plan.check || !(worktree || state.snapshots)) return undefined;
  const kept = new Set(pathsOf((await attempt.edits()).files));
  const top = worktree?.state.top ?? dir;
  const edited = state.calls.flatMap((call) => call.files_changed ?? []).map((path) => resolve(dir, path));
  const written = [...new Set([...edited, ...(state.written ?? [])])]
    .filter((path) => path.startsWith(`${top}/`) && statIfReadable(path)?.isFile())
    .map((path) => relative(dir, path))
    .filter((path) => !kept.has(path) && !path.startsWith(".decree/"));
  if (written.length === 0) return undefined;
  const ask = ["check-ignore", "-z", "--stdin"];
  const input = toBytes(written.join("\0"));
  // It exits 1 if none of them is ignored.
  const answer = await (worktree ? worktree.git(["-C", dir, ...ask], input) : runGit(dir, ask, input)).catch(() => "");
  const ignored = toText(answer).split("\0").filter(Boolean);
  if (ignored.length === 0) return undefined;
  if (!worktree)
    return void attempt.flag(
      "ignored_files",
      `The AI wrote files that git ignores, which a clone would lack: ${someOf(ignored)}`,
    );
  const { included = [] } = worktree.contents();
  // One that was there before the run came from `setup` or from the checkout, and must come again.
  const wasThere = (path: string): boolean =>
    path.includes("node_modules/") ||
    (statIfReadable(`${dir}/${path}`)?.birthtimeMs ?? 0) < (state.current?.startedAt ?? 0);
  if (ignored.some(wasThere)) worktree.contents({ setupSum: undefined });
  for (const path of ignored) moveFile(`${dir}/${path}`, placeIn(`${runDir}/ignored`, path));
  copyIncluded(worktree.repo.top, top, included, included);
  attempt.movedAway = ignored;
  return undefined;
};

const runOnce: Gate = async ({ plan, runCheck }) => {
  const [{ check }, { timeoutS }] = [plan, plan.inheritsCheck ?? plan];
  const timeoutMs = timeoutS ? timeoutS * SECOND : HOUR;
  const { exitCode, endedBy } = await runCheck(check, { env: { CI: "true" }, timeoutMs });
  if (endedBy) return failureAt("check", `the check timed out after ${formatDuration(timeoutMs)}`);
  if (exitCode === 0) return undefined;
  const reason = `the check failed with exit code ${exitCode}: ${cut(check.replaceAll("\n", " "), 200)}`;
  return { stage: "check", exitCode, reason };
};
