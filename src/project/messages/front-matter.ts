import { MIB } from "../../os/files.ts";
import { UserError } from "../../os/user-error.ts";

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
  return {
    yaml: text.slice(opening.length, closing.index),
    firstLine: opening.split("\n").length,
    body: text.slice(closer.lastIndex),
  };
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
