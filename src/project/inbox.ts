import { existsSync } from "node:fs";
import { MIB, readHead, statOf } from "../os/files.ts";
import { slugOf } from "../os/text.ts";
import { orProblem } from "../os/user-error.ts";
import { writeAtomic } from "../os/writes.ts";
import { parseId } from "./ids.ts";
import { listMarkdown, type Project, stemOf } from "./layout.ts";
import {
  composeMessage,
  fieldText,
  formatMessage,
  type Message,
  messageIfReadable,
  parseMessage,
  titleOf,
} from "./message.ts";
import { progressFile } from "./run-record.ts";

/**
 * The inbox holds all unfinished work, and a file's name tells how far it has come:
 *
 *   anything.md                 dropped by some program, which may still be writing it
 *   sent-<time>-<pid>-words.md  written whole by `send`
 *   <parent id>+0001.md         a follow-up, which gets its seq when it starts
 *   <id>.md                     has its id: started, cut off, fired by cron, or a dead letter moved back
 */

/** Bookkeeping in a follow-up's header: its parent's id, its depth, and the migration that began its chain. */
export const PARENT = "decree_parent";
export const DEPTH = "decree_depth";
export const ORIGIN = "decree_origin";
/** Marks a message sent by onDeadLetter, whose own death must not fire that hook again. */
export const ALERT = "decree_alert";

const SENT = /^sent-\d{16}-\d+-(.*)\.md$/s;
const FOLLOW_UP = /^(.+)-(\d+)\+\d{4,}\.md$/s;

export function followUpName(chain: string, parentSeq: number, index: number): string {
  return `${chain}-${parentSeq}+${String(index + 1).padStart(4, "0")}.md`;
}

/** Writes a message whole, under a name that sorts after every earlier one, and returns that name. */
export function postMessage(folder: string, message: Message): string {
  const micros = String(Math.round((performance.timeOrigin + performance.now()) * 1000)).padStart(16, "0");
  const name = `sent-${micros}-${process.pid}-${slugOf(titleOf(message.body), 30) || "message"}.md`;
  writeAtomic(`${folder}/${name}`, formatMessage(message), { sync: true });
  return name;
}

/** The name part of the id that a file will get. */
export function chainNameOf(fileName: string): string {
  return SENT.exec(fileName)?.[1] ?? stemOf(fileName);
}

/** Whether decree wrote the file, so that it is known to be whole. */
export function isOwnFile(fileName: string): boolean {
  return SENT.test(fileName) || FOLLOW_UP.test(fileName) || parseId(stemOf(fileName)) !== undefined;
}

/** The chain of a follow-up's file, whether it is waiting or has started. */
export function chainOfFile(fileName: string): string | undefined {
  return (FOLLOW_UP.exec(fileName) ?? /^(.+)-\d+\.md$/s.exec(fileName))?.[1];
}

/** The inbox in run order: unfinished chains, depth first, and then the rest by name. */
export function listInbox(project: Project): string[] {
  const names = listMarkdown(project.inbox);
  if (names.length < 2) return names;
  const waitingChains = new Set(names.map((name) => FOLLOW_UP.exec(name)?.[1]));
  const chains = Map.groupBy(names, (name) => {
    const chain = SENT.test(name) ? undefined : chainOfFile(name);
    if (chain === undefined || waitingChains.has(chain)) return chain;
    const begun = parseId(stemOf(name))?.seq || existsSync(progressFile(`${project.runs}/${stemOf(name)}`));
    return begun ? chain : undefined;
  });
  // The step that has started comes first, and then the children of the latest parent.
  const parentSeq = (name: string): number => Number(FOLLOW_UP.exec(name)?.[2] ?? Number.MAX_SAFE_INTEGER);
  const unfinished = [...chains].flatMap(([chain, steps]) =>
    chain === undefined ? [] : steps.sort((a, b) => parentSeq(b) - parentSeq(a)),
  );
  return unfinished.concat(chains.get(undefined) ?? []);
}

/** The agent whose run a message is. Only that agent takes it from the inbox. */
export function agentOf(message: Message): string | undefined {
  return /^agent:(.+)$/.exec(fieldText(message, "trigger") ?? "")?.[1];
}

export function taskOf(message: Message): string | undefined {
  return agentOf(message) && fieldText(message, "task");
}

export interface DeadLetter {
  name: string;
  path: string;
  /** True for a follow-up that was refused into `outbox/dead/`, and so never ran. */
  refused: boolean;
  /** Absent if the file cannot be read. */
  message?: Message;
}

export function listDeadLetters(project: Project): DeadLetter[] {
  return [project.dead, project.refused].flatMap((folder) =>
    listMarkdown(folder).map((name) => readLetter(project, folder, name)),
  );
}

export function readLetter(project: Project, folder: string, name: string): DeadLetter {
  const path = `${folder}/${name}`;
  return { name, path, refused: folder === project.refused, message: messageIfReadable(project, path) };
}

/** The task that an agent gave up with this letter, if it is one. */
export function letterTask({ message, refused }: DeadLetter): string | undefined {
  return message && !refused ? taskOf(message) : undefined;
}

export function letterField(letter: DeadLetter, key: string): string | undefined {
  return letter.refused ? undefined : fieldText(letter.message ?? salvage(letter.path, letter.name), key);
}

/** A file that cannot be read, as an empty message. A migration's follow-up keeps its place, and so holds the queue. */
export function salvage(path: string, file: string): Message {
  const readHeader = (): Message => {
    const head = statOf(path)?.isFile() ? readHead(path, MIB).toString() : "";
    const lines = ["chain", PARENT, ORIGIN].map((key) => new RegExp(`^${key}: .*\\s`, "m").exec(head)?.[0] ?? "");
    return parseMessage(`---\n${lines.join("\n")}\n---\n`, file);
  };
  const header = orProblem(readHeader).value;
  return header?.fields.has(ORIGIN) ? header : composeMessage(file, {}, "");
}
