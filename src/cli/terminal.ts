import { fstatSync } from "node:fs";
import type { Colors } from "picocolors/types";
import { printable } from "../os/text.ts";
import { describeProblem, type Problem } from "../os/user-error.ts";

/** Avoids `process.stdout` and `node:tty` unless it must: loading them costs more than a short command. */
export function isTerminal(fd: 0 | 1 | 2): boolean {
  return fstatSync(fd).isCharacterDevice() && (require("node:tty") as typeof import("node:tty")).isatty(fd);
}

/** Whether a person is there to answer. Nothing asks a question otherwise. */
export function canAsk(): boolean {
  return isTerminal(0) && isTerminal(1);
}

const wantsColor = !process.argv.includes("--no-color") && !process.env.NO_COLOR && process.env.TERM !== "dumb";

/** picocolors touches `process.stdout` as it loads, so without colour every style is simply `String`. */
export const color: Colors =
  wantsColor && isTerminal(1)
    ? (require("picocolors") as typeof import("picocolors")).createColors(true)
    : new Proxy({} as Colors, { get: () => String });

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

export function problemLine(level: "error" | "warning", problem: Problem): string {
  const paint = level === "error" ? color.red : color.yellow;
  return `${paint(`${level}:`)} ${printable(describeProblem(problem))}`;
}

export function printProblem(level: "error" | "warning", problem: Problem): void {
  // With "%s", Bun neither colours the line red nor reads a percent sign in it.
  console.error("%s", problemLine(level, problem));
}
