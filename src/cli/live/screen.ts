// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these patterns are about control characters
import { KIB } from "../../os/files.ts";

const FRAME_MS = 16;
const SAVE = "\x1b7";
const RESTORE = "\x1b8";
const PLAIN = "\x1b[0m";
const CLEAR_BELOW = `${PLAIN}\x1b[J`;

/**
 * Shows scrolling output with a footer below it.
 * Between draws the cursor rests where the output goes on, above the footer. So erasing needs no count of rows, which
 * a resize would spoil, and no mode is set that a kill -9 would leave on.
 */
export function openScreen(footerFor: (columns: number, rows: number) => string[]) {
  const scrollback = openScrollback();
  let frame: Timer | undefined;
  let footerIsUp = false;
  let midLine = false;
  // A terminal that has hung up must not end the run.
  process.stdout.on("error", () => {});

  const paint = (all: boolean): void => {
    clearTimeout(frame);
    frame = undefined;
    // The last column stays empty, since terminals differ on when a full row wraps.
    const width = (process.stdout.columns || 80) - 1;
    const footer = footerFor(width, (process.stdout.rows || 24) - 2);
    const lines = scrollback.take(all);
    let text = (footerIsUp ? `\r${SAVE}${CLEAR_BELOW}${RESTORE}` : "") + lines;
    if (lines !== "") midLine = !/[\r\n]$/.test(lines);
    footerIsUp = footer.length > 0;
    if (midLine && (footerIsUp || all)) {
      text += "\n";
      midLine = false;
    }
    if (footerIsUp) text += below([Bun.sliceAnsi(scrollback.unfinished(), -width), ...footer]);
    if (all) text += PLAIN;
    if (text !== "") process.stdout.write(text);
  };
  const draw = (): void => paint(false);
  /** Draws within a frame's time, so that a flood of small changes costs one write. */
  const drawSoon = (): void => {
    frame ??= setTimeout(draw, FRAME_MS);
  };
  return {
    write(data: string | Uint8Array): void {
      scrollback.add(data);
      // Writing to a terminal blocks, which holds back a child that prints faster than it scrolls.
      if (scrollback.size() > 64 * KIB) draw();
      else drawSoon();
    },
    drawSoon,
    draw,
    /** Writes all that is held and leaves the cursor at the start of an empty line. The footer must be empty by now. */
    finish: () => paint(true),
  };
}

/** Draws rows below the cursor and puts it back. It scrolls first: a saved position does not move with the text. */
function below(rows: string[]): string {
  const room = `${"\n".repeat(rows.length - 1)}\x1b[${rows.length - 1}A`;
  return `${room}${SAVE}${CLEAR_BELOW}${rows.join("\n")}${RESTORE}`;
}

/** A line longer than this is let through in pieces, so that memory stays bounded. */
const LONGEST_HELD = 16 * KIB;

/** Turns chunks of output into whole lines that can only scroll, whatever the program that wrote them meant to do. */
export function openScrollback() {
  const decoder = new TextDecoder();
  let held = "";
  let childWroteLast = false;
  return {
    /** Text is decree's own; bytes are a child's. */
    add(data: string | Uint8Array): void {
      const isOwn = typeof data === "string";
      // A child's colours, and a character that it left half written, end where decree's own text starts.
      if (isOwn && childWroteLast) held += decoder.decode() + PLAIN;
      held += isOwn ? data : decoder.decode(data, { stream: true });
      childWroteLast = !isOwn;
    },
    /** How many characters have been added and not yet taken. */
    size: () => held.length,
    /** Removes and returns the whole lines, or with `all`, everything. */
    take(all: boolean): string {
      const end = all ? held.length : endOfReady(held);
      const ready = held.slice(0, end);
      held = held.slice(end);
      return stripUnsafeControls(ready);
    },
    /** The line that has no end yet, as plain text. */
    unfinished(): string {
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

function stripUnsafeControls(text: string): string {
  return text.replace(CONTROLS, (control) => (HARMLESS.test(control) ? control : ""));
}
