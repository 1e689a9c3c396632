import { listNames, readJson } from "../../os/files.ts";
import { cut, shortSum } from "../../os/text.ts";
import { orProblem } from "../../os/user-error.ts";
import type { Project } from "../layout.ts";

/** Something that passed and that a person should look at. */
export interface Flag {
  kind: string;
  text: string;
}

/** The flags of a record or a receipt, whose file may hold anything. */
export function flagsIn({ flags }: { flags?: Flag[] }): Flag[] {
  return Array.isArray(flags) ? flags.map((flag) => ({ kind: String(flag?.kind), text: String(flag?.text) })) : [];
}

/** The record of one processed migration. It is committed with the ledger, so a clone knows what the night knew. */
export interface Receipt {
  /** Of the migration's text. */
  hash?: string;
  outcome: "done" | "skipped" | "undone";
  title?: string;
  date: string;
  /** The first run of its chain. The rest is of the whole chain. */
  run?: string;
  summary?: string;
  files?: string[];
  /** Of what its commit changed, so that `undo` can tell whether a person has rewritten that commit. */
  changes_sum?: string;
  flags?: Flag[];
  cost_usd?: number;
  /** The part of `cost_usd` that reviews took. */
  review_cost_usd?: number;
}

/** The same on every file system, and never too long for one. */
export function receiptName(migration: string): string {
  const name = migration.normalize();
  const fits = name.length < 60 || Buffer.byteLength(name) <= 250;
  return `${fits ? name : `${cut(name, 50)}-${shortSum(name)}`}.json`;
}

export const formatReceipt = (receipt: Receipt): string => `${JSON.stringify(receipt, null, 2)}\n`;

export const receiptFile = (project: Project, name: string): string => `${project.receipts}/${receiptName(name)}`;

/** The names of the receipts' files, as `receiptName` gives them. */
export function listReceipts(project: Project): Set<string> {
  return new Set(listNames(project.receipts).flatMap((name) => (name.endsWith(".json") ? name.normalize() : [])));
}

/** Undefined too for one that cannot be read, as after a merge conflict. A person may have typed anything into it. */
export function readReceipt(project: Project, name: string): Receipt | undefined {
  const stored = orProblem(() => readJson<Receipt>(receiptFile(project, name))).value;
  if (typeof stored?.outcome !== "string") return undefined;
  const text = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
  const files = Array.isArray(stored.files) ? stored.files.map(String) : undefined;
  return { ...stored, title: text(stored.title), summary: text(stored.summary), files };
}
