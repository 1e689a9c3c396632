import { fstatSync, lstatSync, readdirSync, type Stats } from "node:fs";
import { findGitFolder } from "../os/git.ts";
import { orProblem } from "../os/user-error.ts";
import { listUncommitted } from "./final-commit.ts";
import { findRepository, lookAt, parentsOf } from "./repository.ts";

const NOT_WORK = /(^|\/)(\.decree|node_modules)(\/|$)/;

/** Whether any of the project's files has changed since then, apart from ignored ones and decree's own output. */
export async function hasChangedSince(root: string, time: number): Promise<boolean> {
  const outputs = [1, 2].map((fd) => fstatSync(fd));
  const isNew = (stat?: Stats): boolean =>
    !!stat && stat.ctimeMs >= time && !outputs.some(({ dev, ino }) => stat.dev === dev && stat.ino === ino);
  // A deletion shows in the time of the folder.
  const walk = (path: string): boolean => {
    const stat = orProblem(() => lstatSync(`${root}/${path}`)).value;
    const names = (stat?.isDirectory() && orProblem(() => readdirSync(`${root}/${path}`)).value) || [];
    return isNew(stat) || names.some((name) => !NOT_WORK.test(name) && walk(`${path}/${name}`));
  };
  if (!findGitFolder(root)) return walk(".");
  const repo = findRepository(root);
  const nearest = (path: string): Stats | undefined =>
    [path, ...parentsOf(path), "."].map((each) => lookAt(repo, each)).find(Boolean);
  const paths = await listUncommitted(repo, []).catch(() => undefined);
  return !paths || [...paths.keys()].some((path) => !NOT_WORK.test(path) && isNew(nearest(path)));
}
