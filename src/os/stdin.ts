import { MIB } from "./files.ts";
import { UserError } from "./user-error.ts";
import { TEXT_LIMIT } from "./user-text.ts";

/** All of stdin. It is refused as soon as it passes the limit; `what` names it then. */
export async function readStdin(what: string): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of Bun.stdin.stream()) {
    size += chunk.length;
    if (size > TEXT_LIMIT) throw tooLarge(what);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function tooLarge(what: string): UserError {
  const cause = `${what} is over the limit of ${TEXT_LIMIT / MIB} MiB`;
  return new UserError({ cause, next: "Put the bulk in a file, and name that." });
}
