import { existsSync } from "node:fs";
import { statIfReadable } from "../os/files.ts";
import { SECOND } from "../os/time.ts";
import { orProblem, type Problem } from "../os/user-error.ts";
import { listMarkdown, type Project, shown, stemOf } from "../project/layout.ts";
import { checkExportable } from "../project/messages/field-variables.ts";
import { composeMessage, fieldError, fieldText, type Message, readMessage } from "../project/messages/message.ts";
import { readLedger } from "../project/migrations/ledger.ts";
import { listMigrations } from "../project/migrations/migrations.ts";
import { BRANCH, DEPTH, PARENT, parseFollowUpName, parseId } from "../project/queue/inbox.ts";
import { isRun, readRunMessage, recentRunIds, recordIfReadable } from "./folders.ts";
import { readUnfinished } from "./journal.ts";
import { runsOfMigration } from "./lookup.ts";
import { type MigrationRef, type Origin, originInHeader } from "./origin.ts";

/** What a file's name and header say of its id. A follow-up that has not started knows only its chain. */
export interface StatedIdentity {
  id?: string;
  chain?: string;
  seq?: number;
}

/** A message's file in the inbox or among the dead letters, with what decree knows of it. */
export interface QueuedFile extends StatedIdentity {
  name: string;
  path: string;
  /** Empty if the file cannot run, and then `broken` says why. */
  message: Message;
  broken?: Problem;
  origin: Origin;
  /** The git branch on which it may go on. */
  branch?: string;
  /** Set for a follow-up in `outbox/dead/`, which never ran. Its parent's record may have been pruned. */
  refusal?: { parent?: string; reason?: string };
}

/** Undefined if the file has gone. */
export function readQueued(project: Project, folder: string, name: string): QueuedFile | undefined {
  const path = `${folder}/${name}`;
  const { value: read, problem: broken } = orProblem(() => {
    const message = readMessage(project, path);
    checkExportable(message);
    return { message, identity: statedIdentity(name, message) };
  });
  if (broken && !existsSync(path)) return undefined;
  const message = read?.message ?? composeMessage(shown(project, path), {}, "");
  const identity = read?.identity ?? statedIdentity(name, message);
  const unfinished = identity.id === undefined ? undefined : readUnfinished(project, identity.id);
  const origin = unfinished?.origin ?? originOfFile(project, name, message, identity.id);
  const branch = unfinished?.branch ?? (origin.kind === "follow-up" ? fieldText(message, BRANCH) : undefined);
  return { ...identity, name, path, message, broken, origin, branch };
}

export function listQueued(project: Project, folder: string, only?: (name: string) => boolean): QueuedFile[] {
  return listMarkdown(folder).flatMap((name) => ((only?.(name) ?? true) && readQueued(project, folder, name)) || []);
}

/** The messages that failed, and then the follow-ups that were refused. */
export function listDeadLetters(project: Project): QueuedFile[] {
  return [...listQueued(project, project.dead), ...listRefused(project)];
}

/** Only a recorded run can make a file a migration, a task or a step of a migration's chain. */
function originOfFile(project: Project, name: string, message: Message, id: string | undefined): Origin {
  const step = parseFollowUpName(name);
  if (step) {
    const parent = fieldText(message, PARENT) ?? `${step.chain}-${step.parentSeq}`;
    const depth = Number(fieldText(message, DEPTH)) || 0;
    return { kind: "follow-up", parent, depth, migration: migrationOfChain(project, step.chain) };
  }
  if (id !== undefined && isRun(project, id)) return recordedOrigin(project, id) ?? originInHeader(message);
  const claimed = originInHeader(message);
  return claimed.kind === "cron" ? claimed : { kind: "message" };
}

function recordedOrigin(project: Project, id: string): Origin | undefined {
  const record = recordIfReadable(project, id);
  if (record?.origin?.kind) return record.origin;
  const message = readRunMessage(project, id);
  return message && originInHeader(message, record?.migration_sum);
}

function migrationOfChain(project: Project, chain: string): MigrationRef | undefined {
  const first = recordedOrigin(project, `${chain}-0`);
  return first?.kind === "migration" ? { name: first.name, sum: first.sum } : undefined;
}

/** Throws if the id could not name a run folder. */
function statedIdentity(fileName: string, message: Message): StatedIdentity {
  const step = parseFollowUpName(fileName);
  if (step) return { chain: step.chain };
  const [id, statedChain] = [folderName(message, "id"), folderName(message, "chain")];
  const statedSeq = fieldText(message, "seq");
  if (statedSeq !== undefined && !/^\d{1,9}$/.test(statedSeq)) {
    throw fieldError(message, "seq", `seq must be a whole number, not "${statedSeq}"`, "Remove the field.");
  }
  if (statedChain !== undefined && statedSeq !== undefined) {
    return { id: id ?? `${statedChain}-${Number(statedSeq)}`, chain: statedChain, seq: Number(statedSeq) };
  }
  const named = parseId(id ?? "") ?? parseId(stemOf(fileName));
  if (named && named.chain === (statedChain ?? named.chain)) return named;
  const [, chain, seq] = /^(.+)-(\d{1,9})$/s.exec(stemOf(fileName)) ?? [];
  return chain && chain === statedChain ? { id: `${chain}-${seq}`, chain, seq: Number(seq) } : { chain: statedChain };
}

function folderName(message: Message, key: string): string | undefined {
  const name = fieldText(message, key);
  if (name === undefined || (!/^\.|[/\p{Cc}]/u.test(name) && Buffer.byteLength(name) <= 200)) return name;
  const cause = `invalid ${key} "${name.slice(0, 60)}": it names a run folder, so it must be short, with no slash or leading dot`;
  throw fieldError(message, key, cause, "Remove the field, and decree will fill it in.");
}

/** How far back the parent of a refused follow-up is looked for, besides among the next migration's runs. */
const RUNS_SEARCHED = 1000;

/** A refused file stays as its routine wrote it, so only the record of its parent says whose it is. */
export function listRefused(project: Project): QueuedFile[] {
  const letters = listMarkdown(project.refused).map((name): QueuedFile => {
    const path = `${project.refused}/${name}`;
    return { name, path, message: composeMessage(name, {}, ""), origin: { kind: "message" }, refusal: {} };
  });
  if (letters.length === 0) return letters;
  const movedAt = ({ path }: QueuedFile): number => statIfReadable(path)?.ctimeMs ?? 0;
  const bareName = (name: string): string => name.replace(/(\.\d+)*\.md$/i, "");
  const unexplained = Map.groupBy(
    letters.toSorted((a, b) => movedAt(b) - movedAt(a)),
    ({ name }) => bareName(name),
  );
  const [next] = listMigrations(project, readLedger(project)).pending;
  const newestFirst = [...(next ? runsOfMigration(project, next) : []), ...recentRunIds(project, RUNS_SEARCHED)];
  for (const parent of new Set(newestFirst.reverse())) {
    if (letters.every(({ chain }) => chain)) break;
    const { refused, end = "" } = recordIfReadable(project, parent) ?? {};
    for (const entry of Array.isArray(refused) ? refused : []) {
      const namesakes = unexplained.get(bareName(String(entry?.file))) ?? [];
      // A later run's file of the same name may have been dropped since.
      const letter = namesakes[0] && movedAt(namesakes[0]) + SECOND >= Date.parse(end) ? namesakes.shift() : undefined;
      if (!letter) continue;
      letter.chain = parent.replace(/-\d+$/, "");
      letter.refusal = { parent, reason: entry.reason };
      letter.origin = { kind: "follow-up", parent, depth: 0, migration: migrationOfChain(project, letter.chain) };
    }
  }
  return letters;
}
