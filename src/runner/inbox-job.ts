import { existsSync } from "node:fs";
import { orProblem } from "../os/user-error.ts";
import { checkExportable } from "../project/field-variables.ts";
import { chainNameOf, salvage } from "../project/inbox.ts";
import { type Project, shown } from "../project/layout.ts";
import { fieldError, fieldText, type Message, readMessage } from "../project/message.ts";
import { statedIdentity } from "./identity.ts";
import type { Job } from "./job.ts";

/** The job for an inbox file, or undefined if the file has gone. One that cannot run comes back as `broken`. */
export function readInboxJob(project: Project, inboxName: string): Job | undefined {
  const path = `${project.inbox}/${inboxName}`;
  const { value: message, problem } = orProblem(() => {
    const read = readMessage(project, path);
    checkExportable(read);
    checkMigrationField(read);
    statedIdentity(read, inboxName);
    return read;
  });
  const job = { name: chainNameOf(inboxName), inboxName };
  if (message) return { ...job, message };
  return existsSync(path) ? { ...job, message: salvage(path, shown(project, path)), broken: problem } : undefined;
}

function checkMigrationField(message: Message): void {
  if (!/[\r\n/]/.test(fieldText(message, "migration") ?? "")) return;
  throw fieldError(message, "migration", "migration must be one file name", "Remove the field, or name a migration.");
}
