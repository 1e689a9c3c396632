import type { Sink } from "../os/child.ts";
import { cut, singleSpaced } from "../os/text.ts";

// A stream comes from another program, in any version of it, so each field is read without trusting its shape.

/** The value at a dotted path. */
export function pick(value: unknown, path: string): unknown {
  return path.split(".").reduce((inner, key) => (inner as Record<string, unknown> | null | undefined)?.[key], value);
}

/** Empty if there is no text at the path. */
export function textAt(value: unknown, path: string): string {
  const found = pick(value, path);
  return typeof found === "string" ? found : "";
}

export function numberAt(value: unknown, path: string): number | undefined {
  const found = pick(value, path);
  return typeof found === "number" && found >= 0 && found < 1e15 ? found : undefined;
}

export function sumAt(value: unknown, ...paths: string[]): number {
  return paths.reduce((sum, path) => sum + (numberAt(value, path) ?? 0), 0);
}

/** The items of a list, or the values of an object. */
export function itemsAt(value: unknown, path: string): unknown[] {
  const found = pick(value, path);
  return typeof found === "object" && found !== null ? Object.values(found) : [];
}

/** Epoch seconds, as milliseconds. */
export function instantAt(value: unknown, path: string): number | undefined {
  const seconds = numberAt(value, path);
  return seconds && seconds < 1e11 ? seconds * 1000 : undefined;
}

/** A tool's or a model's text, made fit for a line of a report. */
export function oneLine(text: string, length = 300): string {
  const flat = singleSpaced(Bun.stripANSI(cut(text.trim(), 4 * length)));
  return flat.length > length ? `${cut(flat, length - 1)}…` : flat;
}

interface LineReader {
  add: Sink;
  /** Hands over a last line that has no line end. */
  end(): void;
}

/** Splits bytes into lines. A line of over `limit` bytes is dropped, so that memory stays bounded. */
export function readLines(limit: number, onLine: (line: string) => void): LineReader {
  let pieces: Uint8Array[] = [];
  let size = 0;
  const hold = (piece: Uint8Array): void => {
    size += piece.length;
    if (size > limit) pieces = [];
    else pieces.push(piece);
  };
  const end = (): void => {
    const line = Buffer.concat(pieces).toString();
    [pieces, size] = [[], 0];
    if (line) onLine(line);
  };
  return {
    add(chunk) {
      let start = 0;
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, start)) {
        hold(chunk.subarray(start, at));
        end();
        start = at + 1;
      }
      hold(chunk.subarray(start));
    },
    end,
  };
}
