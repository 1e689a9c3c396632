import { sortByBytes } from "../../os/files.ts";
import { localTime } from "../../os/time.ts";

/** `01-a.md`, `0007_b.spec.md`, or `99z100_c.md` once the digits have run out. */
const NUMBER_FIRST = /^((?:\d+z)*)(\d+)[a-z]?([-_ ]+|\.(?!md$))?/i;
/** `V3__a.md` or `spec-01-a.md`. */
const WORD_FIRST = /^([a-z]+[-_]?(?:\d+z)*)(\d+)(?:([-_ ]+)|(?=\.md$))/i;
/** `2024-01-15-a.md` or `V20240115103000__a.md`. Letters after the stamp order those that share it. */
const DATED = new RegExp(
  String.raw`^(?<word>[A-Za-z]+[-_]?)?(?<stamp>(?:19|20)\d\d(?<dash>[-_.]?)(?:0[1-9]|1[0-2])\k<dash>(?:0[1-9]|[12]\d|3[01])` +
    String.raw`(?:[-_T]?(?:[01]\d|2[0-3])(?:[-:]?[0-5]\d){1,2})?)(?<letters>[a-z]*)(?:(?<separator>[-_ ]+)|(?=\.[A-Za-z]))`,
);

/**
 * A name for `slug` that goes on with the numbering of `names`, and sorts after the numbered ones by bytes. It is
 * `widened` if the plain next number would have sorted too early, as 100 does after 99.
 */
export function nextMigrationName(names: string[], slug: string, now: number = Date.now()) {
  const sorted = sortByBytes([...names]);
  const lastIn = (form: RegExp): RegExpExecArray | null => form.exec(sorted.findLast((name) => form.test(name)) ?? "");
  const last = lastIn(NUMBER_FIRST) ?? lastIn(WORD_FIRST);
  if (!last) return { name: `01-${slug}.md`, widened: false };
  const ending = last.input.endsWith(".spec.md") ? ".spec.md" : ".md";
  const dated = DATED.exec(last.input)?.groups;
  if (dated) {
    const alike = sorted.findLast((name) => DATED.test(name) && DATED.exec(name)?.groups?.word === dated.word);
    return { name: nextDatedName(alike ?? last.input, slug + ending, now), widened: false };
  }

  const [, prefix, digits = "", separator = "-"] = last;
  const next = String(BigInt(digits) + 1n).padStart(digits.length, "0");
  const named = (number: string): string => `${prefix}${number}${separator}${slug}${ending}`;
  if (next.length === digits.length) return { name: named(next), widened: false };
  // 99-a is followed by 99100-b. An underscore sorts after the digits, so there a letter must come between.
  return { name: named(`${digits}${named(digits + next) > last.input ? "" : "z"}${next}`), widened: true };
}

/** The present date, written as in `last`. Where that would not sort after it, its own date goes on with a letter. */
function nextDatedName(last: string, rest: string, now: number): string {
  const { word = "", stamp = "", letters = "", separator = "-" } = DATED.exec(last)?.groups ?? {};
  const digits = [...localTime(now).replace(/\D/g, "")];
  const present = stamp.replace(/\d/g, () => digits.shift() ?? "0");
  const named = (start: string): string => `${word}${start}${separator}${rest}`;
  if (named(present) > last) return named(present);
  const final = letters.at(-1) ?? "a";
  const next = final === "z" ? "zb" : String.fromCharCode(final.charCodeAt(0) + 1);
  return named(stamp + letters.slice(0, -1) + next);
}
