import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { ifExists, KIB, readBytes, statOf } from "../../os/files.ts";

const CHUNK = 256 * KIB;
const buffer = Buffer.allocUnsafe(CHUNK);

/** Opens a log that may grow, or be replaced by its own tail when it passes `max_log_size`. */
export function openLogReader(path: string) {
  // Only a plain file is opened, since opening a FIFO would block.
  const open = (): number | undefined => (statOf(path)?.isFile() ? ifExists(() => openSync(path, "r")) : undefined);
  const first = open();
  if (first === undefined) return undefined;
  let [fd, position] = [first, 0];
  const readOn = (take: (bytes: Uint8Array) => void): void => {
    for (let length = CHUNK; length === CHUNK; position += length) {
      length = readSync(fd, buffer, 0, CHUNK, position);
      if (length > 0) take(buffer.subarray(0, length));
    }
  };
  return {
    /** Hands over what is new since the last call. The bytes are valid only during `take`. */
    drain(take: (bytes: Uint8Array) => void): void {
      // Look for a replacement before reading: once replaced, the old file is complete.
      const { ino, size } = fstatSync(fd);
      const replacement = statOf(path)?.ino === ino ? undefined : open();
      if (size < position) position = 0;
      readOn(take);
      if (replacement === undefined) return;
      const seen = readBytes(fd, -4 * KIB, 4 * KIB);
      closeSync(fd);
      [fd, position] = [replacement, endOfOverlap(replacement, seen)];
      readOn(take);
    },
    close: () => closeSync(fd),
  };
}

/** Where the bytes last `seen` end in a truncated log, or 0 if they have already been cut away. */
function endOfOverlap(fd: number, seen: Buffer): number {
  const head = readBytes(fd, 0, 100).toString("latin1");
  const bodyStart = head.startsWith("[log truncated") ? head.indexOf("\n") + 1 : 0;
  const anchor = seen.subarray(-32);
  for (let end = fstatSync(fd).size; anchor.length > 0 && end > bodyStart; end -= CHUNK) {
    const start = Math.max(bodyStart, end - CHUNK - seen.length);
    const window = readBytes(fd, start, end - start);
    const lowest = start === bodyStart ? 0 : seen.length - anchor.length;
    for (let at = window.lastIndexOf(anchor); at >= lowest; at = at === 0 ? -1 : window.lastIndexOf(anchor, at - 1)) {
      const before = window.subarray(0, at + anchor.length).subarray(-seen.length);
      if (before.equals(seen.subarray(-before.length))) return start + at + anchor.length;
    }
  }
  return 0;
}
