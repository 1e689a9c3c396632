import { parseId } from "../project/ids.ts";
import { PARENT } from "../project/inbox.ts";
import { stemOf } from "../project/layout.ts";
import { fieldError, fieldText, type Message } from "../project/message.ts";

interface StatedIdentity {
  id?: string;
  chain?: string;
  seq?: number;
  /** Where to start looking, if the chain is stated and the seq is not. */
  firstFreeSeq: number;
}

/** What a message's header and its inbox file's name say of its id. Throws if that could not name a run folder. */
export function statedIdentity(message: Message, inboxName = ""): StatedIdentity {
  const [id, statedChain] = [folderName(message, "id"), folderName(message, "chain")];
  const statedSeq = fieldText(message, "seq");
  if (statedSeq !== undefined && !/^\d{1,9}$/.test(statedSeq)) {
    throw fieldError(message, "seq", `seq must be a whole number, not "${statedSeq}"`, "Remove the field.");
  }
  const stem = stemOf(inboxName);
  const named = parseId(id ?? "") ?? parseId(stem);
  const chain = statedChain ?? named?.chain;
  const [, stemChain, stemSeq] = /^(.+)-(\d{1,9})$/s.exec(stem) ?? [];
  // A name that decree gave the file wins over a seq that came with no chain.
  const seqOfName = named?.chain === chain ? named?.seq : stemChain === chain ? Number(stemSeq) : undefined;
  const seq = statedChain !== undefined && statedSeq !== undefined ? Number(statedSeq) : seqOfName;
  const parentSeq = /-(\d{1,9})$/.exec(fieldText(message, PARENT) ?? "")?.[1];
  return {
    id: statedChain !== undefined && statedSeq !== undefined ? id : undefined,
    chain,
    seq,
    firstFreeSeq: parentSeq === undefined ? 0 : Number(parentSeq) + 1,
  };
}

function folderName(message: Message, key: string): string | undefined {
  const name = fieldText(message, key);
  if (name === undefined || (!/^\.|[/\p{Cc}]/u.test(name) && Buffer.byteLength(name) <= 200)) return name;
  const cause = `invalid ${key} "${name.slice(0, 60)}": it names a run folder, so it must be short, with no slash or leading dot`;
  throw fieldError(message, key, cause, "Remove the field, and decree will fill it in.");
}
