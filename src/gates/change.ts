import { lstatSync, readdirSync } from "node:fs";
import { readText, statOf, writeAtomic } from "../os/files.ts";
import { orProblem } from "../os/user-error.ts";

/** What builds and decree itself leave, which is no evidence of work. */
const IGNORED = /\/(\.git|node_modules|target|\.venv|__pycache__|\.pytest_cache)$|^\.\/\.decree\/(runs|inbox|state)$/;

/**
 * Lists the files under `root` in `listFile`, whose own time then says when the work began. 1.0's scripts wrote the
 * same list with `find`, so a run that they began is judged alike.
 */
export function saveFileList(root: string, listFile: string): void {
  writeAtomic(listFile, listFiles(root).join("\n"));
}

/** Why an AI's success does not count: no file has changed since `saveFileList`, and its answer gives no reason. */
export function noChangeFault(root: string, listFile: string, answer: string): string | undefined {
  if (/^[^\p{L}\n]*NO CHANGE NEEDED/mu.test(answer) || hasChanged(root, listFile)) return undefined;
  return "the AI reported success, but changed no file and gave no reason why none was needed";
}

function hasChanged(root: string, listFile: string): boolean {
  const files = listFiles(root);
  const sorted = (list: string): string => list.split("\n").filter(Boolean).sort().join("\n");
  if (sorted(files.join("\n")) !== sorted(readText(listFile) ?? "")) return true;
  const since = statOf(listFile)?.mtimeMs ?? 0;
  // File times advance in ticks, so a quick edit can have the same time as the list.
  return files.some((file) => (orProblem(() => lstatSync(`${root}/${file}`)).value?.mtimeMs ?? -1) >= since);
}

function listFiles(root: string, dir = "."): string[] {
  const { value: entries = [] } = orProblem(() => readdirSync(`${root}/${dir}`, { withFileTypes: true }));
  return entries.flatMap((entry) => {
    const path = `${dir}/${entry.name}`;
    return IGNORED.test(path) ? [] : entry.isDirectory() ? listFiles(root, path) : path;
  });
}
