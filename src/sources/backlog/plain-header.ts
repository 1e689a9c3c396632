/** In single quotes, a whole number, or words that YAML could read as nothing but text. */
const SCALAR = String.raw`'([ -&(-~\xa0-\u2027]*)'|(0|[1-9]\d{0,14})|(?!(?:null|true|false)\n)([a-z][\w .,()/-]*(?<! ))`;
const LINE = new RegExp(String.raw`(?:([a-z][a-z_]*):|  -)(?: (?:${SCALAR}|(\[\])))?\n`, "iy");

/** Reads front matter in the form that the CLI writes, far sooner than a YAML parser. Undefined for any other form. */
export function parsePlainHeader(yaml: string): Record<string, unknown> | undefined {
  const data: Record<string, unknown> = {};
  let listKey: string | undefined;
  for (LINE.lastIndex = 0; LINE.lastIndex < yaml.length; ) {
    const line = LINE.exec(yaml);
    if (!line) return undefined;
    const key = line[1];
    const value = line[2] ?? line[4] ?? (line[3] ? Number(line[3]) : line[5] ? [] : null);
    if (key === undefined ? listKey === undefined : key in data) return undefined;
    if (key === undefined) {
      data[listKey as string] ??= [];
      (data[listKey as string] as unknown[]).push(value);
    } else {
      data[key] = value;
      listKey = value === null ? key : undefined;
    }
  }
  return data;
}
