import { sortByBytes } from "../os/files.ts";

/** `01-a.md`, `0007_b.spec.md`, or `99z100_c.md` once the digits have run out. */
const NUMBER_FIRST = /^((?:\d+z)*)(\d+)[a-z]?([-_ ]+|\.(?!md$))?/i;
/** `V3__a.md` or `spec-01-a.md`. */
const WORD_FIRST = /^([a-z]+[-_]?(?:\d+z)*)(\d+)(?:([-_ ]+)|(?=\.md$))/i;

interface NextName {
  name: string;
  /** Whether the plain next number would have sorted too early, as 100 does after 99. */
  widened: boolean;
}

/** A name for `slug` that goes on with the numbering of `names`, and sorts after the numbered ones by bytes. */
export function nextMigrationName(names: string[], slug: string): NextName {
  const sorted = sortByBytes([...names]);
  const lastIn = (form: RegExp): RegExpExecArray | null => form.exec(sorted.findLast((name) => form.test(name)) ?? "");
  const last = lastIn(NUMBER_FIRST) ?? lastIn(WORD_FIRST);
  if (!last) return { name: `01-${slug}.md`, widened: false };

  const [, prefix, digits = "", separator = "-"] = last;
  const next = String(BigInt(digits) + 1n).padStart(digits.length, "0");
  const named = (number: string): string =>
    `${prefix}${number}${separator}${slug}${last.input.endsWith(".spec.md") ? ".spec.md" : ".md"}`;
  if (next.length === digits.length) return { name: named(next), widened: false };
  // 99-a is followed by 99100-b. An underscore sorts after the digits, so there a letter must come between.
  return { name: named(`${digits}${named(digits + next) > last.input ? "" : "z"}${next}`), widened: true };
}
