import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { namesIfReadable } from "./files.ts";
import { orProblem } from "./user-error.ts";

/** The files below `folder`, relative to it, that other processes of this user have open for writing. */
export function openForWriting(folder: string): Set<string> {
  const paths = existsSync("/proc/self/fd") ? askProc() : askLsof();
  return new Set(paths.filter((path) => path.startsWith(`${folder}/`)).map((path) => path.slice(folder.length + 1)));
}

/** Each open file is a link in `/proc`, which has the write bit if the file is open for writing. */
function askProc(): string[] {
  const pids = namesIfReadable("/proc").filter((name) => /^\d+$/.test(name) && Number(name) !== process.pid);
  const links = pids.flatMap((pid) => namesIfReadable(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`));
  return links.flatMap((link) => orProblem(() => (lstatSync(link).mode & 0o200 ? readlinkSync(link) : [])).value ?? []);
}

/** lsof prints a file's access mode on an `a` line, and its name on the `n` line after it. */
function askLsof(): string[] {
  const lsof = Bun.which("lsof", { PATH: `${process.env.PATH}:/usr/sbin` });
  const listing = lsof && Bun.spawnSync([lsof, "-nPw", "-Fan", "-p", `^${process.pid}`], { timeout: 10_000 }).stdout;
  return [...`${listing}`.matchAll(/^a[wu]\nn(.*)/gm)].map(([, path = ""]) => path);
}
