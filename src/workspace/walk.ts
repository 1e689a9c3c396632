// The one walk of a folder on disk. As in `repository.ts`, its paths hold one character for each byte.
import { lstatSync, readdirSync, type Stats, statSync } from "node:fs";
import { orProblem } from "../os/user-error.ts";
import { toBytes } from "./repository.ts";

interface WalkOptions {
  /** The paths to pass over, with all that lies below them. */
  skips?(path: string): boolean;
  /** `start` itself may be a link to a folder. No other link is ever followed. */
  mayBeLink?: boolean;
}

/** `start` and all that lies below it, each folder before its content. What cannot be read is left out. */
export function* walk(top: string, start: string, options: WalkOptions = {}): Generator<[path: string, stat: Stats]> {
  const { skips, mayBeLink } = options;
  if (skips?.(start)) return;
  const file = Buffer.from(`${toBytes(top)}/${start}`, "latin1");
  const stat = orProblem(() => (mayBeLink ? statSync : lstatSync)(file, { throwIfNoEntry: false })).value;
  if (!stat) return;
  yield [start, stat];
  const names = stat.isDirectory() ? orProblem(() => readdirSync(file, "latin1")).value : undefined;
  for (const name of names ?? []) yield* walk(top, start === "." ? name : `${start}/${name}`, { skips });
}

/** The paths of a walk that are no folders. */
export function filesIn(top: string, start: string, options?: WalkOptions): string[] {
  return [...walk(top, start, options)].flatMap(([path, stat]) => (stat.isDirectory() ? [] : path));
}
