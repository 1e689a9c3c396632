import { Document, isAlias, isMap, isScalar, type Node, type Pair, visit, type YAMLMap } from "yaml";
import { sameKey } from "../typed-values.ts";
import { parseAsTyped } from "../yaml.ts";

/** Entries to change in one block: a map of changes below a key, a value for it, or undefined to remove it. */
export interface Changes {
  [key: string]: Changes | boolean | undefined;
}

interface Splice {
  from: number;
  to: number;
  text: string;
}

/** Applies changes to YAML text, leaving every other byte as it was. */
export function editYaml(source: string, changes: Changes): string {
  const newline = source.includes("\r\n") ? "\r\n" : "\n";
  const text = source === "" || source.endsWith("\n") ? source : source + newline;
  const root = parseAsTyped(text, { uniqueKeys: false }).contents;
  const end = /^\.\.\.\s/m.exec(text)?.index ?? text.length;
  const splices = isMap(root)
    ? editMap(text, root, changes, true)
    : [replace(root, ""), insert(end, blockOf(changes, 0))];
  let [edited, copied] = ["", 0];
  // The sort is stable, so of two insertions at one place, the deeper one comes first.
  for (const splice of splices.sort((a, b) => a.from - b.from)) {
    edited += text.slice(copied, splice.from) + splice.text.replaceAll("\n", newline);
    copied = Math.max(copied, splice.to);
  }
  return edited + text.slice(copied);
}

const rangeOf = (node: unknown): [number, number, number] => (node as Node | null)?.range ?? [0, 0, 0];
const lineStart = (text: string, offset: number): number => text.lastIndexOf("\n", offset - 1) + 1;
const columnOf = (text: string, node: unknown): number => rangeOf(node)[0] - lineStart(text, rangeOf(node)[0]);
const isChanges = (value: unknown): value is Changes => typeof value === "object" && value !== null;
const insert = (at: number, text: string): Splice => ({ from: at, to: at, text });
const replace = (node: unknown, text: string): Splice => ({ from: rangeOf(node)[0], to: rangeOf(node)[1], text });

function editMap(text: string, map: YAMLMap, changes: Changes, isRoot = false): Splice[] {
  const pairs = new Map(map.items.map((pair) => [isScalar(pair.key) ? pair.key.source : "", pair]));
  const splices: Splice[] = [];
  const added: [string, Changes[string]][] = [];
  for (const [key, change] of Object.entries(changes)) {
    // Settings may be typed in any case, but a routine's name is exact.
    const loose = isRoot || !isChanges(change);
    const pair = pairs.get(key) ?? (loose ? [...pairs].find(([typed = ""]) => sameKey(typed, key))?.[1] : undefined);
    if (pair) splices.push(...(change === undefined ? [removal(text, map, pair)] : editPair(text, map, pair, change)));
    else if (change !== undefined) added.push([key, change]);
  }
  return added.length === 0 ? splices : [...splices, addition(text, map, Object.fromEntries(added), isRoot)];
}

function editPair(text: string, map: YAMLMap, pair: Pair, change: Changes | boolean): Splice[] {
  const { key, value } = pair;
  if (isChanges(change) && isMap(value) && value.items.length > 0) return editMap(text, value, change);
  const [from, to] = rangeOf(value);
  if (!isChanges(change) || map.flow) {
    const inline = isChanges(change) ? flowOf(change) : String(change);
    if (value === null) return [insert(rangeOf(key)[1], `: ${inline}`)];
    return [from === to ? insert(text.indexOf(":", rangeOf(key)[1]) + 1, ` ${inline}`) : replace(value, inline)];
  }
  // An empty value, `null` or `{}` gives way to a block, and a comment after it stays. An alias is merged in.
  const cleared = { from: from === to ? to : text.slice(0, from).trimEnd().length, to, text: "" };
  const indent = columnOf(text, key) + 2;
  const merge = isAlias(value) ? `${" ".repeat(indent)}<<: *${value.source}\n` : "";
  return [cleared, insert(endOfPair(text, pair), merge + blockOf(change, indent))];
}

function addition(text: string, map: YAMLMap, added: Changes, isRoot: boolean): Splice {
  const last = map.items.at(-1);
  if (!last) return replace(map, flowOf(added));
  if (map.flow) return insert(rangeOf(last.value ?? last.key)[1], `, ${flowOf(added).slice(2, -2)}`);
  const column = columnOf(text, map.items[0]?.key);
  const end = endOfPair(text, last);
  // Deeper comments belong to the last entry, and must not end up under the new one.
  const comments = new RegExp(`^(?:(?: *\\r?\\n)* {${column + 1},}#.*\\r?\\n)*`).exec(text.slice(end))?.[0] ?? "";
  return insert(end + comments.length, (isRoot ? "\n" : "") + blockOf(added, column));
}

function removal(text: string, map: YAMLMap, pair: Pair): Splice {
  const [from, to] = [rangeOf(pair.key)[0], rangeOf(pair.value)[1]];
  if (!map.flow) return { from: lineStart(text, from), to: endOfPair(text, pair), text: "" };
  // One comma goes with it: the one after it, or else the one before.
  const after = /^\s*, */.exec(text.slice(to))?.[0];
  const before = text.slice(0, from).trimEnd();
  if (after !== undefined) return { from, to: to + after.length, text: "" };
  return { from: before.endsWith(",") ? before.length - 1 : from, to, text: "" };
}

/** The offset just past the line on which the pair's last value ends. */
function endOfPair(text: string, pair: Pair): number {
  const { key, value } = pair;
  if (isMap(value) && !value.flow) return endOfPair(text, value.items.at(-1) as Pair);
  const [from, to] = rangeOf(value);
  return text.indexOf("\n", from === to ? rangeOf(key)[1] : to - 1) + 1;
}

function blockOf(changes: Changes, indent: number): string {
  return yamlOf(changes, "block").replace(/^(?=.)/gm, " ".repeat(indent));
}

function flowOf(changes: Changes): string {
  return yamlOf(changes, "flow").trimEnd();
}

function yamlOf(changes: Changes, collectionStyle: "block" | "flow"): string {
  const document = new Document(changes, { aliasDuplicateObjects: false });
  // Whatever a file is named, its key stays on one line and is never read as YAML's own `<<`.
  visit(document, {
    Scalar(role, node) {
      if (role === "key" && !/^[\p{L}\p{N}_./-]+$/u.test(String(node.value))) node.type = "QUOTE_DOUBLE";
    },
  });
  return document.toString({ collectionStyle, lineWidth: 0, doubleQuotedAsJSON: true });
}
