import { shellWord } from "../os/text.ts";
import { Stopped } from "./events.ts";

/** What a dead follow-up of a migration does to the queue. */
export function blockedByFollowUp(id: string, origin: string): Stopped {
  const word = shellWord(id);
  const cause = `${id}, a follow-up of ${origin}, is a dead letter; the rest of its chain and later migrations wait for it`;
  const next = `Read \`decree log ${word}\`, then run \`decree retry ${word}\` or \`decree skip ${word}\`.`;
  return new Stopped({ kind: "failed", problem: { cause, next } });
}
