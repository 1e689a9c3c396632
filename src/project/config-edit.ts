import { isMap, isScalar, type Node, type Pair, parseDocument, stringify, type YAMLMap } from "yaml";
import { sameKey } from "./config.ts";

/** Entries to change in one block: a map of changes below a key, a value for it, or undefined to remove it. */
export interface Changes {
  [key: string]: Changes | boolean | string | undefined;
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
  const root = parseDocument(text).contents;
  const splices = isMap(root)
    ? editMap(text, root, changes, true)
    : [{ from: text.length, to: text.length, text: blockOf(changes, 0) }];
  // From the end, so that offsets hold; of two insertions at one place, the deeper one comes first.
  const ordered = splices
    .map((splice, index) => ({ ...splice, index }))
    .sort((a, b) => b.from - a.from || b.index - a.index);
  return ordered.reduce(
    (all, at) => all.slice(0, at.from) + at.text.replaceAll("\n", newline) + all.slice(at.to),
    text,
  );
}

const rangeOf = (node: unknown): [number, number, number] => (node as Node).range ?? [0, 0, 0];
const lineStart = (text: string, offset: number): number => text.lastIndexOf("\n", offset - 1) + 1;
const columnOf = (text: string, node: unknown): number => rangeOf(node)[0] - lineStart(text, rangeOf(node)[0]);
const isChanges = (value: unknown): value is Changes => typeof value === "object" && value !== null;

function editMap(text: string, map: YAMLMap, changes: Changes, isRoot = false): Splice[] {
  if (map.flow) {
    const [from, to] = rangeOf(map);
    const value = stringify(merged(map.toJSON(), changes), { collectionStyle: "flow", lineWidth: 0 }).trimEnd();
    return [{ from, to, text: value }];
  }
  const pairs = new Map(map.items.map((pair) => [isScalar(pair.key) ? pair.key.source : "", pair]));
  const splices: Splice[] = [];
  const added: Changes = {};
  for (const [key, change] of Object.entries(changes)) {
    // Settings may be typed in any case, but a routine's name is exact.
    const loose = isRoot || !isChanges(change);
    const pair = pairs.get(key) ?? (loose ? [...pairs].find(([typed = ""]) => sameKey(typed, key))?.[1] : undefined);
    if (pair) splices.push(...editPair(text, pair, change));
    else if (change !== undefined) added[key] = change;
  }
  if (Object.keys(added).length === 0) return splices;
  const end = endOfPair(text, map.items.at(-1) as Pair);
  const block = blockOf(added, columnOf(text, map.items[0]?.key));
  return [...splices, { from: end, to: end, text: isRoot ? `\n${block}` : block }];
}

function editPair(text: string, pair: Pair, change: Changes[string]): Splice[] {
  const end = endOfPair(text, pair);
  if (change === undefined) return [{ from: lineStart(text, rangeOf(pair.key)[0]), to: end, text: "" }];
  if (isChanges(change) && isMap(pair.value) && pair.value.items.length > 0) return editMap(text, pair.value, change);
  const [from, to] = rangeOf(pair.value);
  if (!isChanges(change)) return [{ from, to, text: `${from === to ? " " : ""}${JSON.stringify(change)}` }];
  // An empty value, `null` or `{}` gives way to a block, and a comment after it stays.
  const cleared = { from: from === to ? to : text.slice(0, from).trimEnd().length, to, text: "" };
  return [cleared, { from: end, to: end, text: blockOf(change, columnOf(text, pair.key) + 2) }];
}

/** The offset just past the line on which the pair's last value ends. */
function endOfPair(text: string, pair: Pair): number {
  const { key, value } = pair;
  if (isMap(value) && !value.flow) return endOfPair(text, value.items.at(-1) as Pair);
  const [from, to] = rangeOf(value);
  return text.indexOf("\n", from === to ? rangeOf(key)[1] : to - 1) + 1;
}

function blockOf(changes: Changes, indent: number): string {
  return stringify(changes, { lineWidth: 0, aliasDuplicateObjects: false }).replace(/^(?=.)/gm, " ".repeat(indent));
}

function merged(value: unknown, changes: Changes): object {
  const result: Record<string, unknown> = { ...(value as object) };
  for (const [key, change] of Object.entries(changes)) {
    result[key] = isChanges(change) ? merged(result[key], change) : change;
  }
  return result;
}
