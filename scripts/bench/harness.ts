import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** One line of the table. Speed is always a ratio to a baseline measured in the same run. */
export interface Row {
  job: string;
  baseline: string;
  /** The two measurements, as they should be shown. */
  ours: string;
  theirs: string;
  result: string;
  target: string;
  met: boolean;
}

export interface Bench {
  /** The compiled binary. */
  decree: string;
  /** Everything under this folder is deleted afterwards. */
  scratch: string;
}

/** A new folder with these files in it. */
export function makeFolder(bench: Bench, files: Record<string, string> = {}): string {
  const dir = mkdtempSync(join(bench.scratch, "b"));
  addFiles(dir, files);
  return dir;
}

export function addFiles(dir: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
}

/** Wall time of a command in milliseconds. It must succeed, or the figure would mean nothing. */
export function time(argv: string[], cwd: string, env: Record<string, string | undefined> = process.env): number {
  const start = performance.now();
  const child = Bun.spawnSync(argv, { cwd, env, stdin: "ignore" });
  const elapsed = performance.now() - start;
  if (!child.success) throw new Error(`${argv.join(" ")} exited with ${child.exitCode}:\n${child.stderr}`);
  return elapsed;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

type Measure = () => number | Promise<number>;

/** Medians of two measurements taken in turns, so that a busy moment weighs on both. */
export async function compare(rounds: number, ours: Measure, theirs: Measure): Promise<[number, number]> {
  const [a, b]: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    b.push(await theirs());
    a.push(await ours());
  }
  return [median(a), median(b)];
}

export const msText = (ms: number): string => `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;

/** A row whose target is "at most this many times the baseline". */
export function ratioRow(job: string, baseline: string, [ours, theirs]: [number, number], most: number): Row {
  const ratio = ours / theirs;
  const result = `${ratio.toFixed(ratio < 0.1 ? 3 : 2)}x`;
  return {
    job,
    baseline,
    ours: msText(ours),
    theirs: msText(theirs),
    result,
    target: `≤ ${most}x`,
    met: ratio <= most,
  };
}
