import { type Document, LineCounter, parseDocument } from "yaml";
import { UserError } from "../os/user-error.ts";

export interface YamlFile {
  document: Document.Parsed;
  /** The line in the file, from 1, of an offset in the YAML text. */
  lineAt(offset: number): number;
  /** The plain value, with alias expansion capped. */
  toValue(): unknown;
}

/**
 * Parses YAML that starts at `firstLine` of `file`, or throws an error that names the line. With `stringKeys`, a key
 * such as `007` stays as it was typed.
 */
export function parseYaml(text: string, file: string, firstLine = 1, stringKeys = false): YamlFile {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    lineCounter,
    stringKeys,
    merge: true,
    logLevel: "error",
    prettyErrors: false,
  });
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line + firstLine - 1;
  const refuse = (offset: number, cause: string): UserError => {
    const at = Math.min(offset, text.trimEnd().length);
    const source = text.split("\n")[lineAt(at) - firstLine] ?? "";
    return new UserError({ file, line: lineAt(at), cause: `invalid YAML: ${cause}`, next: adviceFor(source) });
  };
  const [error] = document.errors;
  if (error) throw refuse(error.pos[0], error.message);
  const toValue = (): unknown => {
    try {
      return document.toJS({ maxAliasCount: 100 });
    } catch (failure) {
      throw refuse(Math.max(0, text.search(/(?<=[\s[,])\*/)), (failure as Error).message);
    }
  };
  return { document, lineAt, toValue };
}

function adviceFor(line: string): string {
  if (/^\s*\t/.test(line)) return "Indent with spaces, not tabs.";
  const [, key, value] = /^\s*([\w-]+):\s+([*@`%].*|[^"'[{].*: .*)$/.exec(line.slice(0, 200).trimEnd()) ?? [];
  return key ? `Put the value in quotes: ${key}: ${JSON.stringify(value)}` : "Correct that line.";
}
