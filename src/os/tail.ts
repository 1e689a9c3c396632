/** The last bytes of a stream of any length. */
export interface Tail {
  add(chunk: Uint8Array): void;
  text(): string;
}

const MOST_PIECES = 256;

/** Chunks are held as they come and not copied, since in a flood nearly all are dropped unread. */
export function keepTail(limit: number): Tail {
  let pieces: Uint8Array[] = [];
  let size = 0;
  const bytes = (): Buffer => Buffer.concat(pieces).subarray(-limit);
  return {
    add(chunk) {
      pieces.push(chunk);
      size += chunk.length;
      while (pieces.length > 1 && size - (pieces[0]?.length ?? 0) >= limit) size -= pieces.shift()?.length ?? 0;
      if (pieces.length <= MOST_PIECES) return;
      // A small chunk may keep a large buffer alive.
      pieces = [bytes()];
      size = Math.min(size, limit);
    },
    text: () => bytes().toString(),
  };
}
