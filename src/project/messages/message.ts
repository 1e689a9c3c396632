import { statSync } from "node:fs";
import { KIB, MIB, readHead } from "../../os/files.ts";
import { nearestWord, parseSwitch } from "../../os/text.ts";
import { orProblem, type Problem, UserError } from "../../os/user-error.ts";
import { readUserText, TEXT_LIMIT } from "../../os/user-text.ts";
import { type Project, shown } from "../layout.ts";
import { aboutCurlyQuotes } from "../typed-values.ts";
import { type Fields, findStrayHeader, parseFields, splitFrontMatter, textField } from "./front-matter.ts";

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
const SETTINGS = [
  "routine",
  "check",
  "check_retries",
  "review",
  "protect",
  "may_change",
  "sandbox",
  "workspace",
  "draft",
  "needs",
  "enabled",
  "cron",
  "timezone",
  "catch_up",
];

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
  if (typeof header === "string") {
    const stray = findStrayHeader(text, file);
    if (stray?.holdsBack) throw new UserError(stray.problem);
    return { file, fields: new Map(), body: text, warnings: stray ? [stray.problem] : [] };
  }
  const fields = respellSettings(parseFields(header, file, OWN_COPY.test(text) ? OWN_HEADER_LIMIT : MIB));
  const body = fields.has("id") && fields.has("migration") ? dropRepeatedHeader(header.body, fields) : header.body;
  const meant = (key: string): string | undefined => (key === "route" ? undefined : nearestWord(key, ["routine"], 2));
  const typos = fields.has("routine") ? [] : warnOfTypos(file, fields, meant);
  const message = { file, fields, body, warnings: [...typos, ...warnOfCurlyQuotes(file, fields)] };
  refuseMisreadCheck(message);
  return message;
}

/** A list or a map would reach bash as JSON, and a check under `ai:` would not be run at all. */
function refuseMisreadCheck(message: Message): void {
  if (/^[[{]/.test(message.fields.get("check")?.yaml ?? "")) {
    const next = "Put the command in quotes, and join several with &&.";
    throw fieldError(message, "check", "check must be one command, and YAML reads this as a list or a map", next);
  }
  if (/^\{.*"check":/.test(message.fields.get("ai")?.yaml ?? ""))
    throw fieldError(message, "ai", "check does nothing under ai", "Take the spaces before `check:` out.");
}

function warnOfCurlyQuotes(file: string, fields: Fields): Problem[] {
  const keys = ["model", "types", "skills", "protect", "may_change"].filter((key) => fields.has(key));
  return keys.flatMap((key) => {
    const { value = "", line } = fields.get(key) ?? {};
    const found = value.split(/\["|,"?/).flatMap((entry) => aboutCurlyQuotes(key, entry.replace(/"\]?$/, "")) ?? []);
    return found.map((problem) => ({ file, line, ...problem }));
  });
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
  if (fields.size === 0 && splitFrontMatter(body) === "none" && !findStrayHeader(body, "")) return body;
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

/** The Rust decree repeats a migration's own front matter at the top of the body. */
function dropRepeatedHeader(body: string, first: Fields): string {
  const second = splitFrontMatter(body);
  if (typeof second === "string" || second.firstLine !== 2) return body;
  const repeated = orProblem(() => respellSettings(parseFields(second, ""))).value;
  return repeated?.keys().every((key) => first.has(key)) ? second.body : body;
}
