// Which of decree's own files a landing commits, as the checkout has them.

import { existsSync } from "node:fs";
import { fingerprint } from "../os/files.ts";
import { type Project, STARTER_FILES } from "../project/layout.ts";
import { receiptName } from "../project/migrations/receipts.ts";
import {
  blobOf,
  findIgnored,
  listUncommitted,
  lstatOf,
  parentsOf,
  type Repository,
  storeFiles,
  type TreeEntry,
  tipOf,
  toBytes,
} from "./repository.ts";

export interface OwnFiles {
  paths: OwnPaths;
  /** The uncommitted migration, other uncommitted receipts and, the first time, the files that `init` wrote. */
  copied: Map<string, TreeEntry>;
  /** Which of the ledger and the new receipt git would keep. */
  writable: Set<string>;
  /** Changes when the answer may. */
  stamp: string;
}

/** decree's files as git names them. `migration` and `receipt` are empty for a run that is no migration's. */
export type OwnPaths = Record<"folder" | "ledger" | "migration" | "receipt", string>;

export function ownPaths({ prefix }: Repository, name?: string): OwnPaths {
  const folder = `${prefix}.decree`;
  return {
    folder,
    ledger: `${folder}/processed.md`,
    migration: name ? `${folder}/migrations/${toBytes(name)}` : "",
    receipt: name ? `${folder}/receipts/${toBytes(receiptName(name))}` : "",
  };
}

/** `name` is the migration that is recorded, if one is. An `earlier` answer is given again if it still holds. */
export async function findOwnFiles(
  project: Project,
  repo: Repository,
  name?: string,
  earlier?: OwnFiles,
): Promise<OwnFiles> {
  const files = [...STARTER_FILES, "receipts", `migrations/${name ?? ""}`];
  const stamp = `${await tipOf(repo)} ${name} ${files.map((file) => fingerprint(`${project.dir}/${file}`))}`;
  // Until a commit holds them, `git gc` may drop the stored files.
  const isStored = (entry: TreeEntry): boolean =>
    !entry || existsSync(`${repo.commonDir}/objects/${blobOf(entry).replace(/^../, "$&/")}`);
  if (earlier?.stamp === stamp && earlier.copied.values().every(isStored)) return earlier;
  const paths = ownPaths(repo, name);
  const [copied, writable] = await Promise.all([
    copyUncommitted(project, repo, paths),
    findWritable(repo, name ? [paths.receipt, paths.ledger] : []),
  ]);
  return { paths, copied, writable, stamp };
}

async function copyUncommitted(project: Project, repo: Repository, paths: OwnPaths): Promise<Map<string, TreeEntry>> {
  const { folder, ledger, migration, receipt } = paths;
  const [migrations, receipts] = [`${folder}/migrations/`, `${folder}/receipts/`];
  const uncommitted = await listUncommitted(repo, [`:(literal)${project.dir}`]);
  const starters = uncommitted.get(`${folder}/config.yml`) ? STARTER_FILES.map((name) => `${folder}/${name}`) : [];
  // A skipped migration's file goes with its receipt, or a clone would find it missing.
  const isProcessed = (path: string): boolean =>
    path.startsWith(migrations) && uncommitted.has(`${receipts}${path.slice(migrations.length)}.json`);
  const isWanted = (path: string): boolean => {
    if (!migration) return starters.includes(path);
    if (path === receipt || path === ledger) return false;
    return starters.includes(path) || path === migration || path.startsWith(receipts) || isProcessed(path);
  };
  return storeFiles(repo, [...uncommitted.keys()].filter(isWanted));
}

/** Those of these paths at which git would keep a file: they are not ignored, and no link leads to them. */
async function findWritable(repo: Repository, paths: string[]): Promise<Set<string>> {
  const isLink = (path: string): boolean => lstatOf(repo, path)?.isSymbolicLink() ?? false;
  const plain = paths.filter((path) => ![path, ...parentsOf(path)].some(isLink));
  return new Set(plain).difference(new Set(await findIgnored(repo, plain)));
}
