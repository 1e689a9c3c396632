import type { Document, Node, Scalar } from "yaml";
import { isAlias, isCollection, isMap, isPair, isScalar, LineCounter, parseDocument, visit } from "yaml";
import { UserError } from "../os/user-error.ts";
import { findTypedValues, maskValues } from "./typed-values.ts";

type Options = Parameters<typeof parseDocument>[1];

/** Parses YAML that starts at `firstLine` of `file`, or throws an error that names the line. */
export function parseYaml(text: string, file: string, firstLine: number, options?: Options) {
  const lineCounter = new LineCounter();
  const document = parseAsTyped(text, {
    ...options,
    lineCounter,
    merge: true,
    uniqueKeys: false, // The library's check takes minutes on a large map.
    logLevel: "error",
    prettyErrors: false,
  });
  /** The line in the file, from 1, of an offset in the YAML text. */
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line + firstLine - 1;
  const refuse = (offset: number, cause: string): UserError => {
    const at = Math.min(offset, text.trimEnd().length);
    const source = text.split("\n")[lineAt(at) - firstLine] ?? "";
    return new UserError({ file, line: lineAt(at), cause: `invalid YAML: ${cause}`, next: adviceFor(source) });
  };
  const [error] = document.errors;
  if (error) throw refuse(error.pos[0], error.message);
  checkShape(document, (node, cause) => refuse(node.range?.[0] ?? 0, cause));
  /** The plain value, with alias expansion capped. */
  const toValue = (): unknown => {
    try {
      return document.toJS({ maxAliasCount: 100 });
    } catch (failure) {
      throw refuse(Math.max(0, text.search(/(?<=[\s[,])\*/)), (failure as Error).message);
    }
  };
  /** The line of the deepest key of `path` that the file has. */
  const lineOf = (path: string[], isSame: (typed: string, key: string) => boolean): number => {
    let node: unknown = document.contents;
    let offset = 0;
    for (const key of path) {
      const pair = isMap(node) && node.items.find((each) => isScalar(each.key) && isSame(String(each.key.value), key));
      if (!pair) break;
      offset = (pair.key as Node).range?.[0] ?? offset;
      node = pair.value;
    }
    return lineAt(offset);
  };
  return { document, lineAt, lineOf, toValue };
}

/** Parses YAML in which a command means what was typed. */
export function parseAsTyped(text: string, options: Options): Document.Parsed {
  const typed = findTypedValues(text);
  if (typed.size === 0) return parseQuietly(text, options);
  const masksIn = (document: Document): Map<number, Scalar> => {
    const masks = new Map<number, Scalar>();
    const take = (_: unknown, node: Scalar): void => {
      const [from = 0, to = 0] = node.range ?? [];
      if (typed.get(from)?.length === to - from) masks.set(from, node);
    };
    visit(document, { Scalar: take });
    return masks;
  };
  // What only looks like a `key: value` line, as inside a block of text, is left as it is.
  const trial = parseQuietly(maskValues(text, typed), { ...options, lineCounter: undefined });
  const real = trial.errors.length > 0 ? typed : masksIn(trial);
  for (const at of typed.keys()) if (!real.has(at)) typed.delete(at);
  const document = parseQuietly(maskValues(text, typed), options);
  if (document.errors.length === 0) for (const [at, node] of masksIn(document)) node.value = typed.get(at);
  return document;
}

/**
 * The library prints what it reads to stdout while either of these is set, as they may be for the user's own programs.
 */
const DEBUG_SWITCHES = ["LOG_STREAM", "LOG_TOKENS"];

function parseQuietly(text: string, options: Options): Document.Parsed {
  const hidden = DEBUG_SWITCHES.filter((name) => process.env[name]).map((name) => [name, process.env[name]] as const);
  for (const [name] of hidden) delete process.env[name];
  try {
    return parseDocument(text, options);
  } finally {
    Object.assign(process.env, Object.fromEntries(hidden));
  }
}

const MOST_ALIASES = 1000;
const MOST_LEVELS = 200;

/**
 * Refuses a repeated key, a tag, and aliases or nesting that would make reading the value hang or overflow the stack.
 */
function checkShape(document: Document, refuse: (node: Node, cause: string) => UserError): void {
  let aliases = 0;
  // The library's `visit` is slower, since it copies the path at every node, and every run comes through here.
  const check = (node: unknown, parents: Node[]): void => {
    if (isAlias(node)) {
      if (++aliases > MOST_ALIASES) throw refuse(node, `there are over ${MOST_ALIASES} aliases`);
      if (parents.some((parent) => parent.anchor === node.source))
        throw refuse(node, `*${node.source} is inside the value that it stands for`);
    }
    const { tag } = (node ?? {}) as Node;
    if (tag?.startsWith("!")) throw refuse(node as Node, `YAML would drop the "${tag}" unless the value is in quotes`);
    if (!isCollection(node)) return;
    if (parents.length > MOST_LEVELS) throw refuse(node, "it is nested too deeply");
    const [path, keys] = [[...parents, node], new Set<unknown>()];
    for (const item of node.items) {
      const { key, value } = isPair(item) ? item : { key: undefined, value: item };
      if (!isScalar(key)) check(key, path);
      else if (keys.has(key.value)) throw refuse(key, `the key "${key.source}" is there twice`);
      else keys.add(key.value);
      check(value, path);
    }
  };
  check(document.contents, []);
}

function adviceFor(line: string): string {
  if (/^\s*\t/.test(line)) return "Indent with spaces, not tabs.";
  if (line.includes("\u00a0")) return "That line has a no-break space, as pasted text often does. Type a plain one.";
  const [, key, value] = /^\s*([\w-]+):\s+([*@`%].*|[^"'[{].*: .*)$/.exec(line.slice(0, 200).trimEnd()) ?? [];
  return key ? `Put the value in quotes: ${key}: ${JSON.stringify(value)}` : "Correct that line.";
}
