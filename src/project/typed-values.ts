// Reads YAML as people type it. A command after `check:` is typed as in a shell, and YAML would misread some.

/** Keys whose value is a command or a sentence, in which a colon or a quoted `#` is text. */
const TEXT_KEY = /^(check|setup|notify|command|ai[-_]?(router|interactive)|description)$/i;
const LINE = /^([ \t]*)([\w-]+)([ \t]*:[ \t]+)(\S.*)/gm;
/** A line up to its comment, which in a shell cannot start inside quotes. */
const BEFORE_COMMENT = /^(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?![ \t]#).)*/;

/** `! grep` would lose its `!` as a tag, and `{name}.md` would be a map. */
const MISREAD_ANYWHERE = /^(!(?!!\w)|\{\w+\})/;
const MISREAD_IN_TEXT = [
  /^\[\[? +([-!(]|"?\$|\S+ +([!=]?=|=~|-[a-z]{2}) )/, // [ -f x ], but not the list [ a, b ]
  /^\{ .*; *\}/, // { a; b; }
  /^&&/, // not an anchor
  /^("(\\.|[^"\\])*"|'[^']*') +\S/, // "./my script" --all
  /^[^"'[{|>&*!#`].*(:( |$)|[ \t]#)/, // grep "a: b #1" f
];

/** The values in YAML text that must be taken as they were typed, by their offsets. */
export function findTypedValues(yaml: string): Map<number, string> {
  const values = new Map<number, string>();
  for (const { 1: indent = "", 2: key = "", 3: colon = "", 4: rest = "", index } of yaml.matchAll(LINE)) {
    const forms = TEXT_KEY.test(key) ? [MISREAD_ANYWHERE, ...MISREAD_IN_TEXT] : [MISREAD_ANYWHERE];
    if (rest.length > 10_000 || !forms.some((form) => form.test(rest))) continue;
    const value = BEFORE_COMMENT.exec(rest)?.[0].trimEnd() ?? "";
    if (forms.some((form) => form.test(value))) values.set(index + indent.length + key.length + colon.length, value);
  }
  return values;
}

/** The text with a plain word of the same length in place of each value, so that every offset holds. */
export function maskValues(yaml: string, values: Map<number, string>): string {
  let masked = "";
  for (const [at, { length }] of values) masked += yaml.slice(masked.length, at) + "x".repeat(length);
  return masked + yaml.slice(masked.length);
}

/** A word processor's quotes are no quotes to YAML, so a value that opens with one matches nothing. */
export function aboutCurlyQuotes(what: string, value: string): { cause: string; next: string } | undefined {
  if (!/^\s*@?[“”„‘’‚«»]/.test(value)) return undefined;
  const cause = `${what} ${value.slice(0, 60)} is in curly quotes, which are read as part of it`;
  return { cause, next: "Type straight quotes, or none." };
}

/** Keys that differ only in letter case, dashes or underscores are the same key. */
export function sameKey(a: string, b: string): boolean {
  const bare = (key: string): string => key.toLowerCase().replace(/[-_]/g, "");
  return a === b || bare(a) === bare(b);
}
