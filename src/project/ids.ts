import { existsSync, mkdirSync } from "node:fs";
import { MINUTE } from "../os/clock.ts";
import { cut } from "../os/text.ts";
import { errorCode } from "../os/user-error.ts";
import { inFolderOf } from "../os/writes.ts";
import { type Stamp, stampAt } from "./day-stamp.ts";
import type { Project } from "./layout.ts";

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

/** Makes a run's folder, which is what reserves its id. False if the id is taken. */
export function reserveId(project: Project, id: string): boolean {
  const dir = `${project.runs}/${id}`;
  try {
    inFolderOf(dir, () => mkdirSync(dir));
    return true;
  } catch (error) {
    if (errorCode(error) === "EEXIST") return false;
    throw error;
  }
}

/** Gives out the first id of a new chain, with its run folder made. */
export type NewChain = (name: string, now: number) => Identity;

export function chainNamer(project: Project): NewChain {
  let stamp: Stamp | undefined;
  let minute = Number.NaN;
  /** How often each name has been used this minute. */
  const uses = new Map<string, number>();
  return (name, now) => {
    if (!stamp || minute !== Math.floor(now / MINUTE)) {
      stamp = stampAt(project, now, stamp);
      minute = Math.floor(now / MINUTE);
      uses.clear();
    }
    const base = `D${String(stamp.day).padStart(4, "0")}-${stamp.time}-${fitName(name)}`;
    for (let use = (uses.get(base) ?? 0) + 1; ; use++) {
      const chain = use === 1 ? base : `${base}_${use}`;
      if (existsSync(`${project.inbox}/${chain}-0.md`) || !reserveId(project, `${chain}-0`)) continue;
      uses.set(base, use);
      return { id: `${chain}-0`, chain, seq: 0 };
    }
  };
}

/** Short enough that every file name made from an id fits in 255 bytes. */
function fitName(name: string): string {
  const plain = name.replace(/[/\p{Cc}]/gu, "-");
  return cut(plain, Buffer.byteLength(plain) === plain.length ? 150 : 40) || "message";
}
