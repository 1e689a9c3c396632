import type { Sink } from "../os/child.ts";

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
