// A markdown routine is a prompt. Its front matter says where the answer goes, and which routines follow.
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { KIB, readHead, statOf } from "../../os/files.ts";
import { cut, nearestWord } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import { readUserText } from "../../os/user-text.ts";
import type { AiTool } from "../config/ai-tools.ts";
import { CONFIG_FILE, placesOf } from "../config/load.ts";
import { isMarkdown } from "../layout.ts";
import { LIST, readField, respellKeys, TOOL } from "../messages/field-forms.ts";
import { fieldError, fieldSwitch, fieldText, type Message, misspeltField, parseMessage } from "../messages/message.ts";
import { sameKey } from "../typed-values.ts";

export interface MarkdownRoutine {
  /** Its body is the prompt. */
  file: Message;
  description: string;
  output?: string;
  next: string[];
  tool?: AiTool;
  model?: string;
  readOnly: boolean;
}

const KEYS = ["description", "output", "next", "tool", "model", "read_only"];

export const isMarkdownPath = (path: string): boolean => isMarkdown(basename(path));

/** Whether a `.md` file is a routine and not a README. One with broken front matter counts, to be named. */
export function hasDescription(path: string): boolean {
  const head = new TextDecoder().decode(orProblem(() => readHead(path, 64 * KIB)).value);
  const header = /^\s*---[ \t]*[\r\n](.*?)(?:[\r\n]---|$)/s.exec(head)?.[1] ?? "";
  return /^[ \t]*["']?description["']?[ \t]*:/im.test(header);
}

export function readMarkdownRoutine(path: string): MarkdownRoutine {
  const name = path.replace(/^.*\/(?=\.decree\/routines\/)/s, "");
  const file = respellKeys(parseMessage(readUserText(path, name).replaceAll("\r\n", "\n"), name), KEYS);
  const refuse = (key: string, cause: string, next: string): never => {
    throw fieldError(file, key, cause, next);
  };
  for (const key of file.fields.keys().filter((each) => !KEYS.includes(each))) {
    const meant = nearestWord(key, KEYS, key.length > 5 ? 2 : 1);
    if (placesOf(key).length > 0) refuse(key, `${key} does nothing here`, `Set it in ${CONFIG_FILE}.`);
    // `tools` is in prompts that were written for an AI CLI.
    if (meant && key !== "tools") refuse(key, misspeltField(key, meant), "Correct it.");
  }
  const description =
    fieldText(file, "description") ??
    refuse("description", file.warnings[0]?.cause ?? "the description is empty", "Correct the front matter.");
  if (file.body.trim() === "") refuse("", "this routine has no prompt", "Write it below the front matter.");
  const output = fieldText(file, "output");
  if (/^[[{]/.test(file.fields.get("output")?.yaml ?? "") || /^[“”„‘’]|\\/.test(output ?? ""))
    refuse("output", `output must be one path, not ${cut(output ?? "", 60)}`, "Write it as in reports/{name}.md.");
  return {
    file,
    description,
    output: output?.replace(/\$\{(\w+)\}|\$(DECREE_\w+|message_\w+)/g, "{$1$2}"),
    next: readField(file, "next", LIST) ?? [],
    tool: readField(file, "tool", TOOL),
    model: fieldText(file, "model"),
    readOnly: fieldSwitch(file, "read_only") ?? false,
  };
}

/** What `{word}` stands for in one run: its message's fields, and the names that decree adds. */
export type Values = Record<string, string | undefined>;

const PLACEHOLDER = /\{([\w-]+)\}/g;
const IS_OWN = /^(name|chain|seq|chain_dir|message_\w+|DECREE_\w+)$/;

/** The fields that the routine asks of a message. */
export function fieldsAskedBy({ output = "", file }: MarkdownRoutine): string[] {
  const names = [...`${output} ${file.body}`.matchAll(PLACEHOLDER)].map(([, name = ""]) => name);
  return [...new Set(names)].filter((name) => !IS_OWN.test(name));
}

/** A field's value, whatever the letter case of its name. */
function lookUp(values: Values, name: string): string | undefined {
  return Object.hasOwn(values, name) ? values[name] : Object.entries(values).find(([key]) => sameKey(key, name))?.[1];
}

/** Braces around any other word are the prompt's own text. */
export function fillPrompt({ file }: MarkdownRoutine, values: Values): string {
  return file.body.replace(PLACEHOLDER, (whole, name: string) => lookUp(values, name) ?? whole);
}

/** The absolute path for the answer. Throws unless it is a file of the project at `root`, or of the run's folders. */
export function outputPath({ file, output }: MarkdownRoutine, values: Values, root: string): string | undefined {
  if (output === undefined) return undefined;
  const refuse = (cause: string, next: string): never => {
    throw fieldError(file, "output", `the output ${cause}`, next);
  };
  const filled = output.replace(
    PLACEHOLDER,
    (_, name: string) =>
      lookUp(values, name)?.trim() ||
      refuse(`needs the field "${name}", which the message lacks`, `Add \`${name}: VALUE\` to its front matter.`),
  );
  const said = cut(filled, 200);
  if (/\p{Cc}|\/$|[^/]{250}/u.test(filled)) refuse(`${said} is not a file's name`, "Correct it, or the field in it.");
  const path = followLinks(resolve(root, filled));
  const under = (folder?: string): string | undefined => {
    const top = folder && `${followLinks(folder)}/`;
    return top && path.startsWith(top) && !filled.startsWith("~") ? path.slice(top.length) : undefined;
  };
  const [inRun, inProject] = [under(values.message_dir) ?? under(values.chain_dir), under(root)];
  const next = "Name a file of the project, or one under {chain_dir} or {message_dir}.";
  if ((inRun ?? inProject) === undefined) refuse(`${said} is outside the project and the run's folders`, next);
  const own = inRun ? /^(message\.md|run\.json|routine(-\d+)?\.log|ai\/.*)$/i : /(^|\/)\.(git|decree)(\/|$)/i;
  if (own.test(inRun ?? inProject ?? "")) refuse(`${said} is among git's or decree's own files`, next);
  if (statOf(path)?.isDirectory()) refuse(`${said} is a folder`, "Add a file's name to it.");
  return path;
}

/** Where a write to `path` would arrive. A link that leads nowhere gives a path that is in no project. */
function followLinks(path: string): string {
  if (existsSync(path)) return realpathSync(path);
  const isLink = orProblem(() => lstatSync(path)).value !== undefined;
  return isLink ? "/" : join(followLinks(dirname(path)), basename(path));
}
