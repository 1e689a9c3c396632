import { MIB, readHead } from "../os/files.ts";
import { orProblem, type ValueOrProblem } from "../os/user-error.ts";
import { AI_TOOLS } from "../project/config/ai-tools.ts";
import { gateSettingsIn, gateSettingsOf, limitsIn, nearestGateSettings } from "../project/config/gate-settings.ts";
import { WORKSPACES } from "../project/config/schema.ts";
import { shown } from "../project/layout.ts";
import { fieldText, type Message, withFields } from "../project/messages/message.ts";
import { LAND } from "../project/queue/inbox.ts";
import { isMarkdownPath } from "../project/routines/markdown.ts";
import { requireRoutine, scriptCommand } from "../project/routines/routines.ts";
import { unlandedWork } from "../runs/chain.ts";
import type { Happening, Plan } from "../runs/entries.ts";
import { recordIfReadable } from "../runs/folders.ts";
import { migrationOf } from "../runs/origin.ts";
import type { QueuedFile } from "../runs/queue.ts";
import { isBuiltIn } from "./hooks.ts";
import type { Run, Work } from "./job.ts";
import { chainFolder, checkPipeline, firstMessage, valuesOf } from "./pipeline.ts";
import { route } from "./routing.ts";
import { writeMessage } from "./run.ts";
import type { Runner } from "./runner.ts";
import { configOf } from "./step.ts";

/**
 * Finds the run's work, routing its message if need be, and freezes its settings. A problem means that it cannot run.
 */
export async function planRun(run: Run): Promise<ValueOrProblem<Work>> {
  const { runner, job, journal } = run;
  if (job.file?.broken) return { problem: job.file.broken };
  const named = fieldText(run.message, "routine") ?? (await route(run));
  const { value: work, problem } = orProblem(() => job.work ?? landingWork(run) ?? routineWork(run, named));
  const routine = work?.settings.routine ?? named;
  if (routine !== fieldText(run.message, "routine")) {
    run.message = withFields(run.message, { routine });
    writeMessage(run);
  }
  if (problem?.file) return { problem };
  if (problem)
    return { problem: { ...problem, file: run.message.file, line: job.message.fields.get("routine")?.line } };
  const [frozen, plan] = [journal.state.plan, nearestSettings(run, work)];
  if (frozen?.routine !== routine) {
    journal.append({ type: "planned", plan }, ...builtInHooks(run));
  } else if (!Bun.deepEquals([frozen, configOf(run).ai], [plan, runner.config.ai])) {
    const text = `${run.id} keeps the settings that it started with. To give it the present ones, stop decree and run \`decree retry ${run.id}\`.`;
    runner.emit({ type: "note", text });
  }
  noteIfUnchecked(run, work);
  return { value: work };
}

/** The routines that this process has looked at, until it has found one that calls an AI and has no check. */
let lookedAt: Set<string> | undefined = new Set();

function noteIfUnchecked({ runner, journal, message }: Run, work: Work): void {
  const { check, routine = "" } = journal.state.plan ?? {};
  if (check || !lookedAt || lookedAt.has(routine) || message.fields.has("check")) return;
  lookedAt.add(routine);
  if (!work.task && !work.callsAi?.()) return;
  lookedAt = undefined;
  const text = `There is no check, so no command tests the work of ${routine}. You can set \`check\` in .decree/config.yml.`;
  runner.emit({ type: "note", text });
}

/** A routine's script with its registry settings. Throws if it is missing or disabled. */
function routineWork({ runner, message, chain, seq, dir }: Run, name: string): Work {
  const { project, config, bash, warnOnce } = runner;
  const { entry, path, size, name: routine } = requireRoutine(project, config, name);
  if (isMarkdownPath(path)) {
    const chainDir = chainFolder(project, chain, seq, dir);
    checkPipeline(project, config, path, valuesOf(message, firstMessage(project, chainDir), dir, chainDir));
  }
  if (size === 0)
    warnOnce({ file: shown(project, path), cause: "this routine is empty, so it does nothing and passes" });
  const { max_attempts, max_retries, timeout_s: timeoutS, retry_delay_s: retryDelayS, workspace } = entry ?? {};
  const script = (): string => readHead(path, MIB).toString();
  const callsAi = (): boolean => isMarkdownPath(path) || AI_CALL.test(script());
  return {
    settings: {
      routine,
      maxAttempts: max_attempts ?? max_retries,
      timeoutS,
      retryDelayS,
      workspace,
      ...gateSettingsOf(entry),
    },
    callsAi,
    mends: () => MENDS.test(script()),
    command: () => ({ argv: scriptCommand(bash, path) }),
  };
}

const AI_CALL = new RegExp(`^[^#\\n]*\\b(decree\\s+(ai|develop)|${AI_TOOLS.join("|")})\\b`, "m");

/** A call of an AI CLI that decree does not see, or a look at why the last try failed. */
const MENDS = new RegExp(`^(?:(?!decree )[^#\\n])*\\b(${AI_TOOLS.join("|")})\\b|DECREE_PREVIOUS_(FAILURE|LOG)`, "m");

/** The work of the step that only lands what its chain has done. With no check of its own, it gets the chain's. */
function landingWork({ runner, message, chain }: Run): Work | undefined {
  const earlier = message.fields.has(LAND) ? unlandedWork(runner.project, chain) : undefined;
  return (
    earlier && {
      settings: { routine: "land", maxAttempts: 1, check: "", sandbox: earlier.sandbox },
      command: () => ({ argv: [runner.bash, "-c", ""] }),
    }
  );
}

/** The config's own `workspace` holds for migrations. A chain that has a worktree stays in it until it lands. */
export function workspaceOf(
  runner: Pick<Runner, "project" | "config" | "warnOnce">,
  { message, origin, chain = "" }: Pick<QueuedFile, "message" | "origin" | "chain">,
  settings: Pick<Plan, "workspace">,
): Plan["workspace"] {
  const typed = fieldText(message, "workspace")?.toLowerCase();
  const own = WORKSPACES.find((name) => name === typed);
  if (typed && !own) warnOfValue(runner, message, "workspace", "worktree or checkout");
  if (origin.kind === "task") return settings.workspace;
  if (origin.kind !== "follow-up") return own ?? settings.workspace ?? (migrationOf(origin) && runner.config.workspace);
  if (unlandedWork(runner.project, chain)) return "worktree";
  const parent = recordIfReadable(runner.project, origin.parent);
  return own ?? settings.workspace ?? parent?.workspace;
}

/** The nearest setting wins: the message's, the routine's, then the config's. */
function nearestSettings(run: Run, work: Work): Plan {
  const { settings } = work;
  const { config } = run.runner;
  const warn = (key: string, rule: string): void => warnOfValue(run.runner, run.message, key, rule);
  const gates = nearestGateSettings(gateSettingsIn(run.message, warn), settings, gateSettingsOf(config));
  const own = limitsIn(run.message, warn);
  const workspace = workspaceOf(run.runner, { ...run, origin: run.job.origin }, settings);
  const check = (gates.check ?? "").trim();
  const projectCheck = (settings.check ?? config.check ?? "").trim();
  return {
    routine: settings.routine,
    maxAttempts: own.maxAttempts ?? settings.maxAttempts ?? config.max_attempts ?? config.max_retries ?? 3,
    timeoutS: own.timeoutS ?? settings.timeoutS ?? config.timeout_s,
    retryDelayS: settings.retryDelayS ?? config.retry_delay_s ?? 0,
    ...gates,
    check,
    ...(workspace === "worktree" && { workspace, projectCheck }),
    ...(!check && checkOfChain(run, gates.sandbox)),
  };
}

/** What a chain lands must pass a check if any of its steps had one. That runs in its step's sandbox, if need be. */
function checkOfChain({ runner, chain, seq }: Run, sandbox: Plan["sandbox"]): Partial<Plan> | undefined {
  const earlier = seq > 0 ? unlandedWork(runner.project, chain) : undefined;
  return earlier?.check
    ? { check: earlier.check, sandbox: sandbox ?? earlier.sandbox, inheritsCheck: earlier.checkStep }
    : undefined;
}

/** The field may be meant for the routine alone, so a value that decree cannot use only warns. */
function warnOfValue(runner: Pick<Runner, "warnOnce">, message: Message, key: string, rule: string): void {
  const cause = `${key} is not ${rule}, so only the routine sees it`;
  runner.warnOnce({ file: message.file, line: message.fields.get(key)?.line, cause });
}

function builtInHooks(run: Run): Happening[] {
  const wishes = [
    ["beforeEach", "baseline"],
    ["afterEach", "rollback"],
  ] as const;
  return wishes.flatMap(([hook, wants]) =>
    isBuiltIn(run.runner, configOf(run), hook) ? { type: "git_hook", wants } : [],
  );
}
