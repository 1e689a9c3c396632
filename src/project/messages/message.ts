import { statSync } from "node:fs";
import { KIB, MIB, readHead } from "../../os/files.ts";
import { nearestWord, parseSwitch } from "../../os/text.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { readUserText, TEXT_LIMIT } from "../../os/user-text.ts";
import { type Project, shown } from "../layout.ts";
import { type Fields, parseFields, splitFrontMatter, textField } from "./front-matter.ts";

/** Markdown with optional front matter: a migration, an inbox or cron file, a follow-up, an agent's file. */
export interface Message {
  /** Where it came from, as errors name it. */
  file: string;
  fields: Fields;
  body: string;
  warnings: Problem[];
}

/** The fields that decree fills in, in the order that `message.md` has them. */
export const IDENTITY_FIELDS: readonly string[] = ["id", "chain", "seq", "routine", "migration", "trigger"];

/** Fields that steer decree, read in any letter case. */
const SETTINGS = ["routine", "check", "workspace", "draft", "cron", "timezone", "catch_up"];

/**
 * Matches the start of a copy that decree has made of a message. decree adds fields and quotes to the header, so a copy
 * gets higher size limits. Otherwise a message that was accepted just under a limit could not run.
 */
const OWN_COPY = /^---\n(?:id: .*\n)?chain: .*\n(?:(?:seq|routine|migration): .*\n)*trigger: /;
const OWN_HEADER_LIMIT = 4 * MIB;

export function readMessage(project: Project, path: string): Message {
  const file = shown(project, path);
  return parseMessage(readMessageText(path, file), file);
}

export function readMessageText(path: string, file: string): string {
  const isLargeCopy = statSync(path).size > TEXT_LIMIT && OWN_COPY.test(readHead(path, 64 * KIB).toString());
  return readUserText(path, file, TEXT_LIMIT + (isLargeCopy ? OWN_HEADER_LIMIT : 0));
}

export function messageIfReadable(project: Project, path: string): Message | undefined {
  return orProblem(() => readMessage(project, path)).value;
}

export function parseMessage(text: string, file: string): Message {
  const header = splitFrontMatter(text);
  if (header === "none") return { file, fields: new Map(), body: text, warnings: warnOfStrayHeader(text, file) };
  if (header === "unclosed") {
    const cause = "the front matter is never closed, so the whole file is read as the body";
    const warning = { file, line: 1, cause, next: "Add a line `---` after the last field." };
    return { file, fields: new Map(), body: text, warnings: [warning] };
  }
  const fields = respellSettings(parseFields(header, file, OWN_COPY.test(text) ? OWN_HEADER_LIMIT : MIB));
  const body = fields.has("id") && fields.has("migration") ? dropRepeatedHeader(header.body, fields) : header.body;
  const meant = (key: string): string | undefined => (key === "route" ? undefined : nearestWord(key, ["routine"], 2));
  return { file, fields, body, warnings: fields.has("routine") ? [] : warnOfTypos(file, fields, meant) };
}

/** A new message. Undefined values are left out. */
export function composeMessage(file: string, values: Record<string, string | undefined>, body: string): Message {
  return withFields({ file, fields: new Map(), body, warnings: [] }, values);
}

/** A copy with these fields set, or removed where the value is undefined. */
export function withFields(message: Message, values: Record<string, string | undefined>): Message {
  const fields = new Map(message.fields);
  for (const [key, value] of Object.entries(values)) {
    if (value === undefined) fields.delete(key);
    else if (fields.get(key)?.value !== value) fields.set(key, textField(value));
  }
  return { ...message, fields };
}

export function formatMessage({ fields, body }: Message): string {
  if (fields.size === 0 && splitFrontMatter(body) === "none") return body;
  const keys = new Set([...IDENTITY_FIELDS.filter((key) => fields.has(key)), ...fields.keys()]);
  let header = "";
  for (const key of keys) header += `${/^[\w-]+$/.test(key) ? key : JSON.stringify(key)}: ${fields.get(key)?.yaml}\n`;
  return `---\n${header}---\n${body}`;
}

/** A field's text, trimmed. Empty counts as missing. */
export function fieldText(message: Message, key: string): string | undefined {
  return message.fields.get(key)?.value?.trim() || undefined;
}

export function fieldSwitch(message: Message, key: string): boolean | undefined {
  const text = fieldText(message, key);
  if (text === undefined) return undefined;
  const value = parseSwitch(text);
  if (value === undefined) throw fieldError(message, key, `${key} must be true or false, not "${text}"`, "Correct it.");
  return value;
}

export function fieldError(message: Message, key: string, cause: string, next: string): UserError {
  return new UserError({ file: message.file, line: message.fields.get(key)?.line, cause, next });
}

export const misspeltField = (key: string, meant: string): string => `unknown field "${key}"; did you mean "${meant}"?`;

/** A warning for each key that `meantBy` takes for a misspelling of another. */
export function warnOfTypos(file: string, fields: Fields, meantBy: (key: string) => string | undefined): Problem[] {
  return [...fields].flatMap(([key, { line }]) => {
    const meant = meantBy(key) ?? key;
    return meant === key ? [] : { file, line, cause: misspeltField(key, meant) };
  });
}

/** Whether the field is one that decree fills in, not one that the message's author writes. */
export function isBookkeeping(key: string): boolean {
  return IDENTITY_FIELDS.includes(key) || key.startsWith("decree_");
}

/** The first line of the body that has text, without its heading marks. */
export function titleOf(body: string): string {
  return (/\S.*/.exec(body)?.[0] ?? "").replace(/^#+\s*/, "").trim();
}

function respellSettings(fields: Fields): Fields {
  const respell = (key: string): string => {
    const setting = key.toLowerCase().replace("-", "_");
    return SETTINGS.includes(setting) && !fields.has(setting) ? setting : key;
  };
  return new Map([...fields].map(([key, field]) => [respell(key), field]));
}

/** Warns of front matter that lacks its opening line, or stands below a title. */
function warnOfStrayHeader(text: string, file: string): Problem[] {
  const lines = text.slice(0, 2000).split("\n", 12);
  const at = lines.findIndex((line) => /^(routine|draft|check|cron): /i.test(line));
  if (at < 0 || !lines.slice(at).some((line) => line.trim() === "---")) return [];
  if (lines.slice(0, at).some((line) => line.startsWith("```"))) return [];
  const cause = "this looks like front matter, but is read as part of the body";
  return [{ file, line: at + 1, cause, next: "Front matter starts on the file's first line, with `---`." }];
}

/** The Rust decree repeats a migration's own front matter at the top of the body. */
function dropRepeatedHeader(body: string, first: Fields): string {
  const second = splitFrontMatter(body);
  if (typeof second === "string" || second.firstLine !== 2) return body;
  const repeated = orProblem(() => respellSettings(parseFields(second, ""))).value;
  return repeated?.keys().every((key) => first.has(key)) ? second.body : body;
}
