import { relative } from "node:path";
import plainSkeleton from "../../../templates/message.md" with { type: "text" };
import softwareSkeleton from "../../../templates/migration.md" with { type: "text" };
import { fillTemplate } from "../../os/text.ts";
import { orProblem, usageError } from "../../os/user-error.ts";
import { decodeUserText, readStdin } from "../../os/user-text.ts";
import { loadConfig } from "../../project/config/load.ts";
import type { Project } from "../../project/layout.ts";
import { checkExportable } from "../../project/messages/field-variables.ts";
import {
  composeMessage,
  formatMessage,
  type Message,
  parseMessage,
  titleOf,
  withFields,
} from "../../project/messages/message.ts";
import { addMigrations, cleanTitle } from "../../project/migrations/add.ts";
import { readRoutineHeader } from "../../project/routines/header.ts";
import { defaultRoutine, findRoutine, requireRoutine } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { isTerminal, printWarnings } from "../terminal.ts";

export async function run({ args, value, has, print }: Invocation): Promise<void> {
  const project = projectToWorkIn();
  const fromStdin = args.at(-1) === "-";
  const title = cleanTitle((fromStdin ? args.slice(0, -1) : args).join(" "));
  if (title === "") throw usageError("the title is empty", 'Give one, as in: decree new "Add a login page"');
  if (has("ready") && !fromStdin) throw usageError("--ready needs a body", "Add `-`, and give the body on stdin.");
  const typed = value("routine");
  const routine = typed === undefined ? undefined : requireRoutine(project, loadConfig(project).config, typed).name;
  const given = fromStdin ? await readBody(title) : composeMessage("", {}, skeletonFor(project, title, routine));
  const message = withFields(given, { ...(routine && { routine }), draft: has("ready") ? undefined : "true" });

  const { files, warnings } = addMigrations(project, [title], () => formatMessage(message));
  printWarnings([...message.warnings, ...warnings]);
  for (const file of files) print(file, relative(process.cwd(), file.path));
}

/** The text on stdin, under the title. Its own front matter is kept. */
async function readBody(title: string): Promise<Message> {
  const file = "the body";
  if (isTerminal(0)) console.error("%s", "Type the body, then Ctrl-D on a line of its own.");
  const message = parseMessage(decodeUserText(await readStdin(file), file).replaceAll("\r\n", "\n"), file);
  checkExportable(message);
  const body = message.body.replace(/^\s*\n/, "").trimEnd();
  if (body === "") throw usageError("the body is empty", "Give it on stdin, or leave out the `-` to get a template.");
  return { ...message, body: titleOf(body) === title ? `${body}\n` : `# ${title}\n\n${body}\n` };
}

/** Requirements and criteria suit software. Any other routine is described in its own words. */
function skeletonFor(project: Project, title: string, named: string | undefined): string {
  const config = orProblem(() => loadConfig(project).config).value;
  const routine = named ?? (config ? defaultRoutine(config) : "develop");
  const path = config && findRoutine(project, config, routine)?.path;
  const { description = [], parameters = [] } = (path && orProblem(() => readRoutineHeader(path)).value) || {};
  const fields =
    parameters.length > 0 ? [`Its front matter can set: ${parameters.map(({ name }) => name).join(", ")}.`] : [];
  return fillTemplate(/(^|[-/])develop$/.test(routine) ? softwareSkeleton : plainSkeleton, {
    title: () => title,
    routine: () => routine,
    description: () => [...description, ...fields].join("\n     ").replaceAll("-->", "→"),
  });
}
