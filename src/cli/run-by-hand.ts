import { createInterface } from "node:readline";
import { confirm, log, text } from "@clack/prompts";
import { printable, shellWord } from "../os/text.ts";
import type { Config } from "../project/config/schema.ts";
import type { Project } from "../project/layout.ts";
import { checkExportable } from "../project/messages/field-variables.ts";
import { composeMessage, IDENTITY_FIELDS, type Message } from "../project/messages/message.ts";
import { type Parameter, readRoutineHeader } from "../project/routines/header.ts";
import type { Routine } from "../project/routines/routines.ts";
import { preChecker } from "../runner/environment.ts";
import type { Job } from "../runner/job.ts";
import { answerTo, cancelled } from "./ask.ts";
import { paintState, verdictText } from "./render/run-text.ts";
import { runSession } from "./session.ts";
import type { Invocation } from "./table.ts";
import { cell } from "./terminal.ts";

/** Asks for one message and runs it, with its follow-ups. The rest of the inbox and the migrations are left alone. */
export async function runByHand(project: Project, config: Config, routine: Routine, invocation: Invocation) {
  if (!(await passesOrIsOverruled(project, routine))) return declined();
  const message = await askForMessage(routine.name, readRoutineHeader(routine.path).parameters);
  if (!(await answerTo(confirm({ message: `Run ${cell(routine.name)} now?` })))) return declined();
  const jobs: Job[] = [{ name: routine.name, message, origin: { kind: "message" } }];
  let closing = "";
  return runSession({
    project,
    loaded: { config, warnings: [] },
    invocation,
    command: "routine",
    openSource: () => ({ waitForWork: () => jobs.length > 0, next: () => jobs.pop() }),
    withoutHooks: true,
    listen(event) {
      if (event.type !== "run_finished") return;
      const { message_id: id, outcome } = event.record;
      closing += `${cell(id)} is ${paintState(outcome)}. Its log: decree log ${printable(shellWord(id))}\n`;
    },
    closing: () => ({ out: closing }),
  });
}

async function passesOrIsOverruled(project: Project, { path }: Routine): Promise<boolean> {
  const readiness = await preChecker(project)(path);
  console.log("\nPre-check: %s", verdictText(readiness));
  return readiness.failure === undefined || answerTo(confirm({ message: "Continue anyway?", initialValue: false }));
}

async function askForMessage(routine: string, parameters: Parameter[]): Promise<Message> {
  const fields: Record<string, string | undefined> = {};
  // The fields that decree fills in never reach the routine as variables.
  for (const parameter of parameters.filter(({ name }) => !IDENTITY_FIELDS.includes(name))) {
    const message = `${parameter.name} [default: "${cell(parameter.default)}"]`;
    // An empty answer sets nothing, so that bash still expands the default.
    fields[parameter.name] = (await answerTo(text({ message }))) || undefined;
  }
  const message = composeMessage(`decree routine ${routine}`, { ...fields, routine }, await askForBody());
  checkExportable(message);
  return message;
}

async function askForBody(): Promise<string> {
  const lines = createInterface({ input: process.stdin, output: process.stdout, prompt: "" });
  const answer = Promise.withResolvers<string>();
  let body = "";
  lines.on("line", (line) => {
    if (line === "") lines.close();
    else body += `${line}\n`;
  });
  lines.on("close", () => answer.resolve(body));
  lines.on("SIGINT", () => answer.reject(cancelled()));
  log.step("Message (an empty line ends it)");
  return answer.promise.finally(() => lines.close());
}

function declined(): void {
  console.log("Nothing was run.");
}
