import { MIB } from "../../os/files.ts";
import { type Problem, UserError } from "../../os/user-error.ts";

export interface Field {
  /** As a routine sees it: text as written, lists and maps as JSON. Undefined for null. */
  value: string | undefined;
  /** The value as one line of YAML. */
  yaml: string;
  line: number;
}

export type Fields = Map<string, Field>;

interface FrontMatter {
  yaml: string;
  /** The line of the file on which `yaml` starts. */
  firstLine: number;
  body: string;
}

/** Finds the YAML between the opening `---` (blank lines may come first) and the next. */
export function splitFrontMatter(text: string): FrontMatter | "none" | "unclosed" {
  const opening = /^\s*---[ \t]*\r?\n/.exec(text)?.[0];
  if (opening === undefined) return "none";
  const closer = /(?<=\n)---[ \t]*(?:\r?\n|$)/g;
  closer.lastIndex = opening.length;
  const closing = closer.exec(text);
  if (!closing) return "unclosed";
  const yaml = text.slice(opening.length, closing.index);
  if (isProse(yaml)) return "none";
  return { yaml, firstLine: opening.split("\n").length, body: text.slice(closer.lastIndex) };
}

/** Whether the text between two `---` lines is markdown between two rules. As YAML, its headings would be comments. */
function isProse(block: string): boolean {
  if (/^[ \t]*(id|chain|routine|check|draft|needs|cron|description)[ \t]*:/im.test(block)) return false;
  const first = /^[ \t]*([^\s#].*)/m.exec(block)?.[1];
  const hasHeading = /^#{1,6} +(?![a-z_]+:)\S/m.test(block);
  if (first === undefined) return hasHeading && !/^#+ *[a-z_]+:/m.test(block);
  if (!/^([{?]|".*":|(?![-*+>] |\d+[.)] )([^\s:]+ +){0,2}[^\s:]+ *:(?!\/\/))/.test(first)) return true;
  return hasHeading && /^(\*\*|\p{Lu}\p{Ll})/u.test(first) && !/^[a-z_][\w-]*:(?!\/\/)/m.test(block);
}

/** `---`, or what a word processor, a slip or another format makes of it. */
const FENCE = /^\s*([-‐‑‒–—―−_=+*.] ?)+\s*$/;

/**
 * Finds fields that were meant as front matter in a text that has none. It `holdsBack` the message if running it
 * without them would run a draft, or skip a check.
 */
export function findStrayHeader(text: string, file: string): { problem: Problem; holdsBack: boolean } | undefined {
  const lines = (text.slice(0, 4000).split(/^(?:```|~~~)/m, 1)[0] ?? "").split("\n", 40);
  const start = lines.findIndex((line) => !/^\s*(#.*|<!--.*)?\s*$/.test(line) && !FENCE.test(line));
  const end = lines.findIndex((line, at) => at >= start && !/^(\s*[\w-]+ *[:=]|\s|$|- |#)/.test(line));
  const opening = lines.slice(Math.max(0, start), end < 0 ? undefined : end);
  const isFenced =
    start === 0 || lines.slice(0, start).some((line) => FENCE.test(line)) || FENCE.test(lines[end] ?? "");
  const holds = (line: string): boolean =>
    /^\s*(draft *[:=]\s*\W?(true|yes|on)|enabled *[:=]\s*\W?(false|no|off))\b/i.test(line) || /^check: +\S/.test(line);
  const holdsBack = isFenced && /^\s*[\w-]+ *[:=]/.test(opening[0] ?? "") && opening.some(holds);
  const at = lines.findIndex((line) => (holdsBack && holds(line)) || /^(routine|draft|check|cron): /i.test(line));
  if (splitFrontMatter(text) === "unclosed" && (holdsBack || !isProse(lines.join("\n").replace("---", "")))) {
    const cause = `the front matter is never closed${holdsBack ? "" : ", so the whole file is read as the body"}`;
    return { holdsBack, problem: { file, line: 1, cause, next: "Add a line `---` after the last field." } };
  }
  if (!holdsBack && (at < 0 || at > 11 || !lines.slice(at).some((line) => FENCE.test(line)))) return undefined;
  const fence = lines.find((line) => FENCE.test(line) && line.trim() !== "---")?.trim();
  const why = fence ? `"${fence.slice(0, 20)}" is not the three hyphens of \`---\`` : "it does not open the file";
  const cause = `this looks like front matter, but ${holdsBack ? why : "is read as part of the body"}`;
  const next = "Front matter starts on the file's first line, and has a line `---` before and after it.";
  return { holdsBack, problem: { file, line: at + 1, cause, next } };
}

export function parseFields({ yaml, firstLine }: FrontMatter, file: string, limit: number = MIB): Fields {
  if (Buffer.byteLength(yaml) > limit) {
    const cause = `the front matter is over the limit of ${limit / MIB} MiB`;
    throw new UserError({ file, line: firstLine, cause, next: "Move long text into the body." });
  }
  // Loaded on demand, because commands such as `log` and `prune` import this module and may read no front matter.
  const { parseYamlFields } = require("./yaml-fields.ts") as typeof import("./yaml-fields.ts");
  const parsed = parseYamlFields(yaml, file, firstLine);
  return new Map(parsed.map(({ key, value, quoted, line }) => [key, { ...fieldOf(value, quoted), line }]));
}

function fieldOf(value: unknown, quoted: boolean): Omit<Field, "line"> {
  if (typeof value === "string") return quoted ? { value, yaml: JSON.stringify(value) } : textField(value);
  const json = JSON.stringify(value);
  return { value: value === null ? undefined : json, yaml: json };
}

const PLAIN_VALUE = /^(?!null$|Null$|NULL$)\w(?:[\w./@+ ,()-]|:(?=\S))*(?<! )$/;

/** A field that reads back as exactly this text. */
export function textField(value: string): Field {
  return { value, yaml: value.length <= 1000 && PLAIN_VALUE.test(value) ? value : JSON.stringify(value), line: 1 };
}
