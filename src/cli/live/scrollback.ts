// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these patterns are about control characters
import { KIB } from "../../os/files.ts";

export const PLAIN = "\x1b[0m";

/** Turns chunks of output into whole lines that can only scroll, whatever the program that wrote them meant to do. */
interface Scrollback {
  /** Text is decree's own; bytes are a child's. */
  add(data: string | Uint8Array): void;
  /** How many characters have been added and not yet taken. */
  size(): number;
  /** Removes and returns the whole lines, or with `all`, everything. */
  take(all: boolean): string;
  /** The line that has no end yet, as plain text. */
  unfinished(): string;
}

/** A line longer than this is let through in pieces, so that memory stays bounded. */
const LONGEST_HELD = 16 * KIB;

export function openScrollback(): Scrollback {
  const decoder = new TextDecoder();
  let held = "";
  let childWroteLast = false;
  return {
    add(data) {
      const isOwn = typeof data === "string";
      // A child's colours, and a character that it left half written, end where decree's own text starts.
      if (isOwn && childWroteLast) held += decoder.decode() + PLAIN;
      held += isOwn ? data : decoder.decode(data, { stream: true });
      childWroteLast = !isOwn;
    },
    size: () => held.length,
    take(all) {
      const end = all ? held.length : endOfReady(held);
      const ready = held.slice(0, end);
      held = held.slice(end);
      return defuse(ready);
    },
    unfinished() {
      // A progress meter rewrites its line after each carriage return.
      const latest = held.split("\r").findLast((part) => part !== "") ?? "";
      return latest.replaceAll("\t", " ").replace(CONTROLS, "").replaceAll("\b", "");
    },
  };
}

function endOfReady(text: string): number {
  const afterLines = text.lastIndexOf("\n") + 1;
  if (text.length - afterLines <= LONGEST_HELD) return afterLines;
  // Never inside an escape sequence, and for a progress meter, between two of its updates.
  const near = text.length - KIB;
  return [text.lastIndexOf("\r") + 1, text.lastIndexOf("\x1b")].find((at) => at > near) ?? text.length;
}

/** Control sequences, strings (titles, the clipboard), other escapes and control characters, finished or not. */
const CONTROLS =
  /\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\0-\x07\v\f\x0e-\x1f\x7f-\x9f]/g;
/** Colours, the bell, and moving or erasing within the line. */
const HARMLESS = /^(\x1b\[[\d;:]*[mCDGK]|\x07)$/;

function defuse(text: string): string {
  return text.replace(CONTROLS, (control) => (HARMLESS.test(control) ? control : ""));
}
