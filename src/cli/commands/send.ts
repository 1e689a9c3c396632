import { readStdin, tooLarge } from "../../os/stdin.ts";
import { cut, printable } from "../../os/text.ts";
import { EXIT, orProblem, UserError, usageError } from "../../os/user-error.ts";
import { decodeUserText, TEXT_LIMIT } from "../../os/user-text.ts";
import { checkExportable, fieldVariables } from "../../project/field-variables.ts";
import { ALERT, postMessage } from "../../project/inbox.ts";
import { findProject, type Project, projectAt, shown } from "../../project/layout.ts";
import {
  composeMessage,
  fieldText,
  formatMessage,
  isBookkeeping,
  type Message,
  parseMessage,
  titleOf,
  withFields,
} from "../../project/message.ts";
import { isInsideRun } from "../../runner/environment.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { isTerminal, printJson, printProblem } from "../terminal.ts";

export async function run(invocation: Invocation): Promise<number> {
  const project = projectOfRun() ?? projectToWorkIn();
  const fields = {
    ...readSettings(invocation.values("set")),
    ...(invocation.has("routine") && { routine: invocation.value("routine") }),
  };
  const given = await readMessage(invocation.args);
  const { DECREE_HOOK, DECREE_PARALLEL, message_id } = isInsideRun(project) ? process.env : ({} as typeof process.env);
  const message = withFields(given, { ...fields, ...(DECREE_HOOK === "onDeadLetter" && { [ALERT]: "true" }) });
  checkExportable(message);
  if (message.body.trim() === "" && message.fields.size === 0) {
    throw usageError("there is nothing to send", "Give the text as an argument or on stdin, or name a --routine.");
  }
  refuseOversized(message);
  const followUp = Boolean(message_id) && DECREE_HOOK !== "onDeadLetter";
  if (followUp && DECREE_PARALLEL) {
    throw new UserError({
      cause: "an agent with `parallel: true` sends no follow-ups",
      next: "Create a task instead.",
    });
  }
  for (const warning of [...message.warnings, ...fieldVariables(message).warnings]) printProblem("warning", warning);
  const folder = followUp ? project.outbox : project.inbox;
  const name = postMessage(folder, message);
  const path = shown(project, `${folder}/${name}`);
  if (invocation.json) printJson({ name, path, follow_up: followUp });
  else console.log(printable(followUp ? `Queued a follow-up: ${cut(titleOf(message.body), 60)}` : `Queued ${path}`));
  const routine = fieldText(message, "routine");
  if (routine) await warnIfUnknown(project, routine);
  return EXIT.ok;
}

/** The limits hold for the file as it is written, where quotes and escapes can make a header much longer. */
function refuseOversized(message: Message): void {
  const text = formatMessage(message);
  if (Buffer.byteLength(text) > TEXT_LIMIT) throw tooLarge(message.file);
  parseMessage(text, message.file);
}

/** Only a warning, since the routine may be written before the message's turn comes. */
async function warnIfUnknown(project: Project, routine: string): Promise<void> {
  const { loadConfig } = await import("../../project/config.ts");
  const { requireRoutine } = await import("../../project/routines.ts");
  const { problem } = orProblem(() => requireRoutine(project, loadConfig(project).config, routine));
  if (problem) printProblem("warning", problem);
}

/** A routine that has changed folder still sends to its own project, unless it has gone into another. */
function projectOfRun(): Project | undefined {
  const root = process.env.DECREE_PROJECT_ROOT;
  return findProject() ?? (root && isInsideRun(projectAt(root)) ? projectAt(root) : undefined);
}

function readSettings(settings: string[]): Record<string, string> {
  return Object.fromEntries(
    settings.map((setting) => {
      const [, key, value = ""] = /^([\w-]+)=(.*)$/s.exec(setting) ?? [];
      if (key === undefined) throw usageError(`invalid value '${setting}' for --set`, "Write it as KEY=VALUE.");
      if (key !== "routine" && isBookkeeping(key)) {
        throw usageError(`--set cannot change ${key}, which decree fills in`, "Give the field another name.");
      }
      return [key, value];
    }),
  );
}

/** Text given as arguments is only ever the body. On stdin it is a whole message, and may have front matter. */
async function readMessage(words: string[]): Promise<Message> {
  const file = "the message";
  if (words.length > 0 && words.join() !== "-") return composeMessage(file, {}, `${words.join(" ").trimEnd()}\n`);
  if (isTerminal(0)) console.error("%s", "Type the message, then Ctrl-D on a line of its own.");
  return parseMessage(decodeUserText(await readStdin(file), file), file);
}
