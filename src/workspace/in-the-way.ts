import { readlinkSync, type Stats } from "node:fs";
import { runGit } from "../os/git.ts";
import {
  blobOf,
  type Difference,
  hashFiles,
  lookAt,
  onDisk,
  parentsOf,
  pathsOf,
  type Repository,
  readEntries,
  type TreeEntry,
} from "./repository.ts";
import { filesIn } from "./walk.ts";

export const isSubmodule = (entry: TreeEntry): boolean => entry.startsWith("160000");

/**
 * The person's files that `work` would overwrite. At each of its paths, the index and the file must have the old
 * version or the new, absence being a version. Ignored files count, and so do those that git is told to assume
 * unchanged.
 */
export async function findInTheWay(
  repo: Repository,
  work: Difference[],
  staged: Difference[],
  fileMode: boolean,
): Promise<string[]> {
  const byPath = new Map(work.map((each) => [each.path, each]));
  const added = work.filter(({ after }) => after);
  const newFolders = new Set(added.flatMap(({ path }) => parentsOf(path)));
  const inIndex = staged.filter(({ path, after }) => {
    const ours = byPath.get(path);
    if (ours) return after !== ours.after;
    return after && (newFolders.has(path) || parentsOf(path).some((folder) => byPath.get(folder)?.after));
  });
  const asFolders = [...newFolders].filter((path) => !byPath.has(path) && lookAt(repo, path)?.isDirectory() === false);
  const [others, missing]: [string[], string[]] = [[], []];
  const toCompare: (Difference & { stat: Stats })[] = [];
  for (const each of work) {
    const { path, before, after } = each;
    const stat = lookAt(repo, path);
    if (stat && !stat.isDirectory()) toCompare.push({ ...each, stat });
    else if (isSubmodule(after) || !after) continue;
    else if (before && !isSubmodule(before)) (stat ? others : missing).push(path);
    else if (stat) others.push(...filesIn(repo.top, path).filter((file) => !byPath.has(file)));
  }
  // A file that a sparse checkout leaves out has not been deleted.
  const listed = new Set(missing.length > 0 ? (await runGit(repo.top, ["ls-files", "-tz"])).split("\0") : []);
  others.push(...missing.filter((path) => !listed.has(`S ${path}`)));
  const changed = await findChanged(repo, toCompare, fileMode);
  return [...new Set([...pathsOf(inIndex), ...asFolders, ...others, ...changed])];
}

async function findChanged(
  repo: Repository,
  files: (Difference & { stat: Stats })[],
  fileMode: boolean,
): Promise<string[]> {
  const {
    links = [],
    plain = [],
    special = [],
  } = Object.groupBy(files, ({ stat }) => (stat.isSymbolicLink() ? "links" : stat.isFile() ? "plain" : "special"));
  const linkEntries = links
    .flatMap(({ before, after }) => [before, after])
    .filter((entry) => entry.startsWith("120000"));
  const targets = linkEntries.length > 0 ? readEntries(repo, linkEntries) : undefined;
  const changedLinks = links.filter(({ path, before, after }) => {
    const target = readlinkSync(onDisk(repo, path), "latin1");
    return targets?.get(before) !== target && targets?.get(after) !== target;
  });
  let changed = plain;
  // A file that was committed before git was told to convert it matches only as it is.
  for (const filters of [[], ["--no-filters"]]) {
    const blobs = await hashFiles(repo, pathsOf(changed), filters);
    changed = changed.filter(({ before, after, stat }, at) => {
      const hasMode = (entry: TreeEntry): boolean =>
        !fileMode || entry.startsWith(stat.mode & 0o100 ? "100755" : "100644");
      return ![before, after].some((entry) => blobOf(entry) === blobs[at] && hasMode(entry));
    });
  }
  return [...changedLinks, ...changed, ...special].map(({ path }) => path);
}
