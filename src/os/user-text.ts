import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { MIB } from "./files.ts";
import { UserError } from "./user-error.ts";

/** The most that a message, or any other file that a person writes, may hold. */
export const TEXT_LIMIT: number = 10 * MIB;

const utf8 = new TextDecoder();

/** Reads a file that a person wrote, without its BOM. `shownAs` names it in errors. */
export function readUserText(path: string, shownAs: string, limit: number = TEXT_LIMIT): string {
  const stat = statSync(path);
  const refuse = (cause: string, next: string): UserError => new UserError({ file: shownAs, cause, next });
  if (!stat.isFile()) throw refuse("this is not a plain file", "Move it out of the way.");
  if (stat.size > limit) throw refuse(`the file is over the limit of ${limit / MIB} MiB`, "Split or shorten it.");
  return decodeUserText(readFileSync(path), shownAs);
}

export function decodeUserText(bytes: Buffer, shownAs: string): string {
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw new UserError({ file: shownAs, cause: "this is not UTF-8 text", next: "Save it as UTF-8." });
  }
  const text = utf8.decode(bytes);
  return endsLinesWithCr(text) ? text.replace(/\r\n?/g, "\n") : text;
}

/** Whether lines end in a lone CR. Read as it is, such a file would be one long comment. */
export function endsLinesWithCr(text: string): boolean {
  return /^[^\n\r]*\r(?!\n|$)/.test(text) && !text.trimEnd().includes("\n");
}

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
