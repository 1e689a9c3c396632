/** A notice is short, so patterns only ever see this much of a line, and hostile input stays cheap. */
const LONGEST_LINE = 4000;
const LONGEST_TAIL = 65_536;

export const STACK_FRAME = /^\s+at \S.*(?::\d+\)?|\((?:<anonymous>|native|index \d+)\))(?: \{)?$/;

/** The last lines that have something on them, without colour. Indentation stays. */
export function lastLines(text: string): string[] {
  return text
    .slice(-LONGEST_TAIL)
    .split(/[\r\n]/)
    .map((line) => Bun.stripANSI(line).trimEnd())
    .filter((line) => line !== "");
}

/** One line with single spaces and straight apostrophes, and with the escapes of nested JSON undone. */
export function flatten(text: string): string {
  const half = LONGEST_LINE / 2;
  return (text.length > LONGEST_LINE ? `${text.slice(0, half)} ${text.slice(-half)}` : text)
    .replace(/\\{1,8}u([\da-f]{4})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\\{1,8}(["'/n])/g, (_, char: string) => (char === "n" ? " " : char))
    .replace(/[‘’]/g, "'")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
}
