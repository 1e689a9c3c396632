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

export const LARGE_REPO_FILES = 20_000;
export const largeRepoFile = (n: number): string => `src/module${n % 50}/part${n % 1000}/file${n}.txt`;

/** A git repository of 20,000 committed files. */
export async function makeLargeRepo(bench: Bench): Promise<string> {
  const files = Array.from({ length: LARGE_REPO_FILES }, (_, n) => [
    largeRepoFile(n),
    `line of file ${n}\n`.repeat(20),
  ]);
  const dir = makeFolder(bench, Object.fromEntries(files));
  // git rereads files that are as new as its index, which would slow the baseline and flatter the ratio.
  await Bun.sleep(1100);
  const commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm start";
  time(["bash", "-ec", `git init -q; git add -A; ${commit}`], dir);
  return dir;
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
