import { MIB } from "../os/files.ts";
import { UserError } from "../os/user-error.ts";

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
  return parsePlainFields(yaml, firstLine) ?? loadYamlFields().parseYamlFields(yaml, file, firstLine);
}

/** On demand, because the YAML library takes longer to load than `status` takes in all. */
function loadYamlFields(): typeof import("./yaml-fields.ts") {
  return require("./yaml-fields.ts");
}

const PLAIN_VALUE = /^(?!null$|Null$|NULL$)\w(?:[\w./@+ ,()-]|:(?=\S))*(?<! )$/;
/** Plain words may also be read with accents and apostrophes, though they are written in quotes then. */
const WORDS = /^(?!null$|Null$|NULL$)[\w\xc0-\u1fff](?:[\w\xc0-\u1fff./@+ ,()'-]|:(?=\S))*(?<! )$/;
const QUOTED_WITHOUT_ESCAPES = /^"[ !#-[\]-~\xa0-\ud7ff]*"$|^'[ -&(-~\xa0-\ud7ff]*'$/;

/** Reads the usual header, `key: words` and `key: "text"` lines, twenty times faster than a YAML parser. */
export function parsePlainFields(yaml: string, firstLine: number): Fields | undefined {
  const fields: Fields = new Map();
  for (const [index, line] of yaml.split(/\r?\n/).entries()) {
    if (line === "") continue;
    const [, key = "", text = ""] = /^([A-Za-z_][\w-]{0,99}): (.{1,1000})$/.exec(line) ?? [];
    const quoted = QUOTED_WITHOUT_ESCAPES.test(text);
    if (!(quoted || WORDS.test(text)) || /^(null|true|false)$/i.test(key) || fields.has(key)) return undefined;
    const value = quoted ? text.slice(1, -1) : text;
    fields.set(key, { value, yaml: quoted ? JSON.stringify(value) : textField(value).yaml, line: firstLine + index });
  }
  return fields;
}

/** A field that reads back as exactly this text. */
export function textField(value: string): Field {
  return { value, yaml: value.length <= 1000 && PLAIN_VALUE.test(value) ? value : JSON.stringify(value), line: 1 };
}
