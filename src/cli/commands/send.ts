import type { Env } from "../../os/child.ts";
import { ifExists, moveFile } from "../../os/files.ts";
import { LINEAGE } from "../../os/process-tree.ts";
import { cut, printable } from "../../os/text.ts";
import { orProblem, UserError, usageError } from "../../os/user-error.ts";
import { decodeUserText, readStdin, TEXT_LIMIT, tooLarge } from "../../os/user-text.ts";
import { checkoutOfRun, findProject, type Project, projectAt, shown } from "../../project/layout.ts";
import { checkExportable, fieldVariables } from "../../project/messages/field-variables.ts";
import {
  composeMessage,
  fieldText,
  formatMessage,
  isBookkeeping,
  type Message,
  parseMessage,
  titleOf,
  withFields,
} from "../../project/messages/message.ts";
import { ALERT, postMessage } from "../../project/queue/inbox.ts";
import { isInsideRun } from "../../runner/environment.ts";
import { readUnfinished } from "../../runs/journal.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { isTerminal, printProblem, printWarnings } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const project = projectOfRun() ?? projectToWorkIn();
  const fields: Record<string, string | undefined> = Object.fromEntries(invocation.values("set").map(readSetting));
  if (invocation.has("routine")) fields.routine = invocation.value("routine");
  const typed = await readMessage(invocation.args);
  const given = invocation.has("inherit") ? await withInherited(project, typed) : typed;
  const { DECREE_HOOK, DECREE_PARALLEL } = checkoutOfRun() === project.root ? process.env : ({} as Env);
  const message = withFields(given, { ...fields, ...(DECREE_HOOK === "onDeadLetter" && { [ALERT]: "true" }) });
  checkExportable(message);
  if (message.body.trim() === "" && message.fields.size === 0) {
    throw usageError("there is nothing to send", "Give the text as an argument or on stdin, or name a --routine.");
  }
  refuseOversized(message);
  let followUp = isPartOfAttempt(project);
  if (followUp && DECREE_PARALLEL) {
    const cause = "an agent with `parallel: true` sends no follow-ups";
    throw new UserError({ cause, next: "Create a task instead." });
  }
  printWarnings([...message.warnings, ...fieldVariables(message).warnings]);
  const outbox = `${process.env.DECREE_PROJECT_ROOT}/.decree/outbox`;
  const name = postMessage(followUp ? outbox : project.inbox, message);
  // The attempt may have ended while a job in its background was writing, and then nobody would take the file.
  if (followUp && !isPartOfAttempt(project)) {
    followUp = false;
    ifExists(() => moveFile(`${outbox}/${name}`, `${project.inbox}/${name}`));
  }
  const path = shown(project, `${followUp ? outbox : project.inbox}/${name}`);
  const text = followUp ? `Queued a follow-up: ${cut(titleOf(message.body), 60)}` : `Queued ${path}`;
  invocation.print({ name, path, follow_up: followUp }, printable(text));
  const routine = fieldText(message, "routine");
  if (routine) await warnIfUnknown(project, routine);
}

async function withInherited(project: Project, message: Message): Promise<Message> {
  const { firstMessage, inherit } = await import("../../runner/pipeline.ts");
  const first = firstMessage(project, process.env.DECREE_CHAIN_DIR);
  if (first) return inherit(message, first);
  throw usageError("--inherit works only inside a run, where there is a first message", "Give the fields with --set.");
}

/** Whether this process belongs to an attempt that is not over, whose outbox will therefore be dealt with. */
function isPartOfAttempt(project: Project): boolean {
  const { DECREE_HOOK, DECREE_ATTEMPT, message_id } = process.env;
  const run = checkoutOfRun() === project.root && message_id ? readUnfinished(project, message_id) : undefined;
  if (!run?.taken || DECREE_HOOK === "onDeadLetter") return false;
  const isOwnHook = run.child !== undefined && process.env[LINEAGE]?.includes(`${run.child.mark};`) === true;
  return String(run.current?.number) === DECREE_ATTEMPT || isOwnHook;
}

/** Checks the size limits on the text to be written, where quotes and escapes can make a header much longer. */
function refuseOversized(message: Message): void {
  const text = formatMessage(message);
  if (Buffer.byteLength(text) > TEXT_LIMIT) throw tooLarge(message.file);
  parseMessage(text, message.file);
}

/** Warns of an unknown routine. It is not an error, since the routine may be written before the message runs. */
async function warnIfUnknown(project: Project, routine: string): Promise<void> {
  const { loadConfig } = await import("../../project/config/load.ts");
  const { requireRoutine } = await import("../../project/routines/routines.ts");
  const { problem } = orProblem(() => requireRoutine(project, loadConfig(project).config, routine));
  if (problem) printProblem("warning", problem);
}

/** Finds the project of the current folder or, if a routine has left its project's folder, the run's project. */
function projectOfRun(): Project | undefined {
  const root = checkoutOfRun();
  return findProject() ?? (root && isInsideRun(projectAt(root)) ? projectAt(root) : undefined);
}

function readSetting(setting: string): [key: string, value: string] {
  const [, key, value = ""] = /^([\w-]+)=(.*)$/s.exec(setting) ?? [];
  if (key === undefined) throw usageError(`invalid value '${setting}' for --set`, "Write it as KEY=VALUE.");
  if (key !== "routine" && isBookkeeping(key)) {
    throw usageError(`--set cannot change ${key}, which decree fills in`, "Give the field another name.");
  }
  return [key, value];
}

/** Text given as arguments is only ever the body. On stdin it is a whole message, and may have front matter. */
async function readMessage(words: string[]): Promise<Message> {
  const file = "the message";
  if (words.length > 0 && words.join() !== "-") return composeMessage(file, {}, `${words.join(" ").trimEnd()}\n`);
  if (isTerminal(0)) console.error("%s", "Type the message, then Ctrl-D on a line of its own.");
  return parseMessage(decodeUserText(await readStdin(file), file), file);
}
