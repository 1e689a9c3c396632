import { MIB } from "../os/files.ts";

const SESSION = /Session(?: ID)?:[ \t]*([\w-]{1,200})(?=[^\w-])/i;
const OVERLAP = 256;

/** Finds the first `Session ID: x` that a routine prints, in its first few MiB or its last lines. */
export function sessionScanner(): { add(chunk: Uint8Array): void; found(tail: string): string | undefined } {
  let id: string | undefined;
  let carried = "";
  let scanned = 0;
  return {
    add(chunk) {
      if (id !== undefined || scanned > 4 * MIB) return;
      scanned += chunk.length;
      const text = carried + Buffer.from(chunk).toString("latin1");
      id = SESSION.exec(text)?.[1];
      carried = text.slice(-OVERLAP);
    },
    found: (tail) => id ?? SESSION.exec(`${tail}\n`)?.[1],
  };
}
