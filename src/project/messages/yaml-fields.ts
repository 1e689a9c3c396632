import { isMap, isScalar, type Node, type Tags } from "yaml";
import { UserError } from "../../os/user-error.ts";
import { parseYaml } from "../yaml.ts";

export type YamlField = { key: string; value: unknown; quoted: boolean; line: number };

// TypeScript's library does not declare this yet.
const { rawJSON } = JSON as unknown as { rawJSON(text: string): object };

/** Keys are text. A number or boolean that JSON can hold as written stays one, and any other spelling is text. */
const AS_TYPED: Tags = [
  { tag: "key", default: "key", test: /^(?!<<$)/, resolve: String },
  { tag: "json", default: true, test: /^(true|false|-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?)$/, resolve: rawJSON },
  "null",
];

/** Reads front matter, keeping scalars as they were typed: `007` and `1.10` are not numbers here. */
export function parseYamlFields(text: string, file: string, firstLine: number): YamlField[] {
  const { document, lineAt, toValue } = parseYaml(text, file, firstLine, { schema: "failsafe", customTags: AS_TYPED });
  const root = document.contents;
  if (root === null || (isScalar(root) && root.value === null)) return [];
  if (!isMap(root)) {
    const cause = "the front matter is not `key: value` lines";
    const next = "Put a space after each colon. If this is text and not front matter, remove the first `---`.";
    throw new UserError({ file, line: lineAt(root.range[0]), cause, next });
  }
  const pairs = new Map(root.items.map((pair) => [isScalar(pair.key) ? pair.key.value : "", pair]));
  return Object.entries(toValue() as Record<string, unknown>).map(([key, value]) => {
    const pair = pairs.get(key);
    const line = lineAt((pair?.key as Node | undefined)?.range?.[0] ?? 0);
    return { key, value, quoted: isScalar(pair?.value) && pair.value.type !== "PLAIN", line };
  });
}
