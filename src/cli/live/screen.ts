import { KIB } from "../../os/files.ts";
import { openScrollback, PLAIN } from "./scrollback.ts";

/** Scrolling output with a footer below it. */
interface Screen {
  write(data: string | Uint8Array): void;
  /** Draws within a frame's time, so that a flood of small changes costs one write. */
  drawSoon(): void;
  draw(): void;
  /** Writes all that is held and leaves the cursor at the start of an empty line. The footer must be empty by now. */
  finish(): void;
}

const FRAME_MS = 16;
const SAVE = "\x1b7";
const RESTORE = "\x1b8";
const CLEAR_BELOW = `${PLAIN}\x1b[J`;

/**
 * Between draws the cursor rests where the output goes on, above the footer. So erasing needs no count of rows, which
 * a resize would spoil, and no mode is set that a kill -9 would leave on.
 */
export function openScreen(footerFor: (columns: number, rows: number) => string[]): Screen {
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
  const drawSoon = (): void => {
    frame ??= setTimeout(draw, FRAME_MS);
  };
  return {
    write(data) {
      scrollback.add(data);
      // Writing to a terminal blocks, which holds back a child that prints faster than it scrolls.
      if (scrollback.size() > 64 * KIB) draw();
      else drawSoon();
    },
    drawSoon,
    draw,
    finish: () => paint(true),
  };
}

/** Scrolls first to make room, because a saved position does not move with the text. Saving also keeps the colours. */
function below(rows: string[]): string {
  const room = `${"\n".repeat(rows.length - 1)}\x1b[${rows.length - 1}A`;
  return `${room}${SAVE}${CLEAR_BELOW}${rows.join("\n")}${RESTORE}`;
}
