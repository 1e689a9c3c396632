import { writeFileSync } from "node:fs";
import { relative } from "node:path";
import skeleton from "../../../templates/migration.md" with { type: "text" };
import { inFolderOf } from "../../os/files.ts";
import { fillTemplate, slugOf } from "../../os/text.ts";
import { usageError } from "../../os/user-error.ts";
import { loadConfig } from "../../project/config/load.ts";
import { composeMessage, formatMessage } from "../../project/messages/message.ts";
import { readLedger } from "../../project/migrations/ledger.ts";
import { listMigrations } from "../../project/migrations/migrations.ts";
import { nextMigrationName } from "../../project/migrations/numbering.ts";
import { requireRoutine } from "../../project/routines/routines.ts";
import { projectToWorkIn } from "../find-project.ts";
import type { Invocation } from "../table.ts";
import { printProblem } from "../terminal.ts";

export function run({ args, value, print }: Invocation): void {
  const project = projectToWorkIn();
  const title = args
    .join(" ")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  if (title === "") throw usageError("the title is empty", 'Give one, as in: decree new "Add a login page"');
  const typed = value("routine");
  const routine = typed === undefined ? undefined : requireRoutine(project, loadConfig(project).config, typed).name;

  // A deleted migration's number is not used again: its name is still in the ledger.
  const { all, missing } = listMigrations(project, readLedger(project));
  const { name, widened } = nextMigrationName([...all, ...missing], slugOf(title, 50) || "migration");
  const path = `${project.migrations}/${name}`;
  const draft = composeMessage(path, { routine, draft: "true" }, fillTemplate(skeleton, { title: () => title }));
  inFolderOf(path, () => writeFileSync(path, formatMessage(draft), { flag: "wx" }));

  if (widened) {
    printProblem("warning", { cause: `the numbers have run out of digits; ${name} keeps the order by name` });
  }
  const later = all.find((other) => other > name);
  if (later) printProblem("warning", { cause: `${name} sorts before ${later}, which is not numbered like it` });
  print({ name, path }, relative(process.cwd(), path));
}
