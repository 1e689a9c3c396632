// What the steps of a chain share: a folder, the first message's fields, and the routines that `next` names.
import { orProblem } from "../os/user-error.ts";
import type { Config } from "../project/config/schema.ts";
import { type Project, stemOf } from "../project/layout.ts";
import { fieldError, fieldText, isBookkeeping, type Message, messageIfReadable } from "../project/messages/message.ts";
import { isMarkdownPath, outputPath, readMarkdownRoutine, type Values } from "../project/routines/markdown.ts";
import { requireRoutine } from "../project/routines/routines.ts";
import { isRun, messageFile, runFolder } from "../runs/folders.ts";

/** The folder of a chain's first run, which its later steps share. A message that states its own seq may have none. */
export function chainFolder(project: Project, chain: string, seq: number, runDir: string): string {
  return seq > 0 && isRun(project, `${chain}-0`) ? runFolder(project, `${chain}-0`) : runDir;
}

export function firstMessage(project: Project, chainDir: string | undefined): Message | undefined {
  return chainDir ? messageIfReadable(project, messageFile(chainDir)) : undefined;
}

/** These say when the first message runs and how it is judged, so they do not pass to another routine. */
const NOT_INHERITED = ["check", "draft", "needs"];

/** The message with those fields of its chain's first that it does not set itself. */
export function inherit(message: Message, first: Message | undefined): Message {
  const passed = [...(first?.fields ?? [])].filter(([key]) => !isBookkeeping(key) && !NOT_INHERITED.includes(key));
  return { ...message, fields: new Map([...passed, ...message.fields]) };
}

/** What a markdown routine's `{word}` stands for. `name` is the first message's file name, unless it is a field. */
export function valuesOf(message: Message, first: Message | undefined, runDir?: string, chainDir?: string): Values {
  const fields = Object.fromEntries([...inherit(message, first).fields].map(([key, { value }]) => [key, value]));
  const fileName = stemOf(fieldText(first ?? message, "migration") ?? "") || fields.chain?.replace(/^D\d+-\d{4}-/, "");
  const named = Object.entries(fields).find(([key]) => key.toLowerCase() === "name")?.[1];
  return {
    ...fields,
    name: named || fileName,
    message_id: fields.id,
    message_dir: runDir,
    DECREE_RUN_DIR: runDir,
    chain_dir: chainDir,
    DECREE_CHAIN_DIR: chainDir,
  };
}

/** Stands in for every field, where there is no message yet. */
const ANY_VALUES = (project: Project): Values =>
  new Proxy({} as Values, {
    getOwnPropertyDescriptor: () => ({ configurable: true }),
    get: (_, key) => (/^(message|chain|DECREE_\w+)_dir$/i.test(String(key)) ? runFolder(project, "x") : "x"),
  });

/** Throws if the markdown routine at `path`, or one that follows it, could not run. So no AI call is spent on it. */
export function checkPipeline(project: Project, config: Config, path: string, values = ANY_VALUES(project)): void {
  const sound = new Set<string>();
  const visit = (path: string, trail: string[]): void => {
    if (!isMarkdownPath(path) || sound.has(path)) return;
    const routine = readMarkdownRoutine(path);
    outputPath(routine, values, project.root);
    for (const name of routine.next) {
      const { value: next, problem } = orProblem(() => requireRoutine(project, config, name));
      if (problem) throw fieldError(routine.file, "next", `next: ${problem.cause}`, problem.next ?? "");
      const steps = [...trail, path, next.path];
      if (steps.indexOf(next.path) < steps.length - 1) {
        const names = steps.slice(steps.indexOf(next.path)).map((each) => stemOf(each.split("/").at(-1) ?? ""));
        throw fieldError(routine.file, "next", `next makes a loop: ${names.join(" → ")}`, "Take one of them out.");
      }
      visit(next.path, [...trail, path]);
    }
    sound.add(path);
  };
  visit(path, []);
}
