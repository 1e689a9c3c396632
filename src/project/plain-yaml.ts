const WORD = String.raw`[A-Za-z][\w./-]*`;
const VALUE = [
  `"[ !#-[\\]-~]*"`,
  "'[ -&(-~]*'",
  String.raw`0|[1-9]\d{0,14}`,
  `${WORD}(?: [\\w./-]+)*`,
  `\\[(?:${WORD}(?:, ${WORD})*)?\\]`,
].join("|");
const KEY = `(?!(?:null|true|false):)(${WORD}):`;
const LINE = new RegExp(`^ {0,8}(?:${KEY}(?: (?:${VALUE}))?|- (?:${VALUE}))?(?:(?:^| +)#[ -~]*)?$`, "i");
const LONGEST_LINE = 500;

/**
 * Reads plain keys and values, as most configs are, with Bun's own parser: loading the library costs a short
 * command a third of its time. Undefined for anything else, since Bun's names no lines and lets a repeated key pass.
 */
export function parsePlainYaml(text: string): unknown {
  const lines = text.split("\n").map((line) => (line.length <= LONGEST_LINE ? LINE.exec(line) : null));
  if (lines.includes(null)) return undefined;
  const keys = lines.filter((line) => line?.[1]).length;
  try {
    const value: unknown = Bun.YAML.parse(text) ?? {};
    return countKeys(value) === keys ? value : undefined;
  } catch {
    return undefined;
  }
}

function countKeys(value: unknown): number {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return 0;
  return Object.values(value).reduce((sum: number, child) => sum + 1 + countKeys(child), 0);
}
