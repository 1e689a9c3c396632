import { writeAtomic } from "../../os/files.ts";
import { maskSecrets } from "../../os/secrets.ts";
import { slugOf } from "../../os/text.ts";
import { listMarkdown, type Project, stemOf } from "../layout.ts";
import { formatMessage, type Message, titleOf } from "../messages/message.ts";

/**
 * The inbox holds all unfinished work, and a file's name tells how far it has come:
 *
 *   anything.md                 dropped by some program, which may still be writing it
 *   sent-<time>-<pid>-words.md  written whole by `send`
 *   <parent id>+0001.md         a follow-up, which gets its seq when it starts
 *   <id>.md                     has its id: started, cut off, fired by cron, or a dead letter moved back
 */

/** Bookkeeping in a follow-up's header: its parent's id, its depth, and its chain's migration and git branch. */
export const PARENT = "decree_parent";
export const DEPTH = "decree_depth";
export const CHAIN_MIGRATION = "decree_origin";
export const BRANCH = "decree_branch";
/** Marks a message sent by onDeadLetter, whose own death must not fire that hook again. */
export const ALERT = "decree_alert";
/** Marks the step that does nothing but land its chain's work, when the step that would have landed it was dropped. */
export const LAND = "decree_land";

const SENT = /^sent-\d{16}-\d+-(.*)\.md$/s;
const FOLLOW_UP = /^(.+)-(\d+)\+\d{4,}\.md$/s;

export function followUpName(chain: string, parentSeq: number, index: number): string {
  return `${chain}-${parentSeq}+${String(index + 1).padStart(4, "0")}.md`;
}

export function parseFollowUpName(fileName: string): { chain: string; parentSeq: number } | undefined {
  const [, chain, parentSeq] = FOLLOW_UP.exec(fileName) ?? [];
  return chain === undefined ? undefined : { chain, parentSeq: Number(parentSeq) };
}

/** Writes a message whole, under a name that sorts after every earlier one, and returns that name. */
export function postMessage(folder: string, message: Message): string {
  const micros = String(Math.round((performance.timeOrigin + performance.now()) * 1000)).padStart(16, "0");
  const name = `sent-${micros}-${process.pid}-${slugOf(maskSecrets(titleOf(message.body)), 30) || "message"}.md`;
  writeAtomic(`${folder}/${name}`, formatMessage(message), { sync: true });
  return name;
}

/** The name part of the id that a file will get. */
export function chainNameOf(fileName: string): string {
  return SENT.exec(fileName)?.[1] ?? stemOf(fileName);
}

export const isSentFile = (fileName: string): boolean => SENT.test(fileName);

/** Whether decree wrote the file, so that it is known to be whole. */
export function isOwnFile(fileName: string): boolean {
  return SENT.test(fileName) || FOLLOW_UP.test(fileName) || parseId(stemOf(fileName)) !== undefined;
}

/** The chain of a follow-up's file, whether it is waiting or has started. */
export function chainOfFile(fileName: string): string | undefined {
  return (FOLLOW_UP.exec(fileName) ?? /^(.+)-\d+\.md$/s.exec(fileName))?.[1];
}

/**
 * The inbox in run order: unfinished chains, depth first, and then the rest by name. `listBegun` gives the ids of
 * unfinished runs.
 */
export function listInbox(project: Project, listBegun: (project: Project) => string[]): string[] {
  const names = listMarkdown(project.inbox);
  if (names.length < 2) return names;
  const begun = listBegun(project);
  const waitingChains = new Set(names.map((name) => FOLLOW_UP.exec(name)?.[1]));
  const chains = Map.groupBy(names, (name) => {
    const chain = SENT.test(name) ? undefined : chainOfFile(name);
    if (chain === undefined || waitingChains.has(chain)) return chain;
    return parseId(stemOf(name))?.seq || begun.includes(stemOf(name)) ? chain : undefined;
  });
  // The message that has started comes first, and then the children of the latest parent.
  const parentSeq = (name: string): number => Number(FOLLOW_UP.exec(name)?.[2] ?? Number.MAX_SAFE_INTEGER);
  const unfinished = [...chains].flatMap(([chain, files]) =>
    chain === undefined ? [] : files.sort((a, b) => parentSeq(b) - parentSeq(a)),
  );
  return unfinished.concat(chains.get(undefined) ?? []);
}

/** A run's id is `<chain>-<seq>`, unless its message states another. */
export interface Identity {
  id: string;
  chain: string;
  seq: number;
}

/** Splits an id of decree's own form, `D0001-0930-name-2`. */
export function parseId(id: string): Identity | undefined {
  const [, chain, seq] = /^(D\d{4,}-\d{4}-.+)-(\d{1,9})$/s.exec(id) ?? [];
  return chain === undefined ? undefined : { id, chain, seq: Number(seq) };
}

export function chainOf(id: string): string {
  return id.replace(/-\d+$/, "");
}

/** Task ids are the same whatever their letter case and leading zeros. */
export function plainTaskId(id: string): string {
  return id.toLowerCase().replace(/(?<!\d)0+(?=\d)/g, "");
}

export function sameTask(id: string | undefined, word: string): boolean {
  return id !== undefined && plainTaskId(id) === plainTaskId(word);
}

/** The id with which the name of a task's file begins. */
export const taskIdOfFile = (path: string): string => path.replace(/^.*\//s, "").replace(/( .*|\.md)$/s, "");
