import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export const repoRoot: string = join(import.meta.dir, "..");
export const distBinary: string = join(repoRoot, "dist/decree");

const BUILD_FLAGS = [
  "--compile",
  "--format=esm",
  "--splitting",
  "--minify",
  "--sourcemap",
  "--trim",
  // Without these the binary would load .env and run bunfig.toml's scripts from the user's folder.
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
  "--asset=examples",
];

/**
 * Machine code spares a short run the JIT's warm-up, a fifth of its time. Bun calls that experimental, so it is used
 * only on the platform where every test suite runs against it.
 */
function codeFlag(extraFlags: string[]): string {
  const target =
    extraFlags.find((flag) => flag.startsWith("--target=")) ?? `--target=bun-${process.platform}-${process.arch}`;
  return target === "--target=bun-linux-x64" ? "--aot" : "--bytecode";
}

/** Compiles one self-contained executable, and returns its path. */
export function compile(outfile: string = distBinary, entry = "src/main.ts", extraFlags: string[] = []): string {
  // Bun drops source maps beside its output, so it builds elsewhere.
  const scratch = mkdtempSync(join(tmpdir(), "decree-build-"));
  try {
    const built = join(scratch, "decree");
    const argv = [
      process.execPath,
      "build",
      ...BUILD_FLAGS,
      codeFlag(extraFlags),
      ...extraFlags,
      entry,
      "--outfile",
      built,
    ];
    const build = Bun.spawnSync(argv, { cwd: repoRoot });
    if (!build.success) throw new Error(`bun build failed:\n${build.stderr}`);
    mkdirSync(dirname(outfile), { recursive: true });
    // A rename, because a binary that is running cannot be overwritten.
    copyFileSync(built, `${outfile}.${process.pid}`);
    renameSync(`${outfile}.${process.pid}`, outfile);
    return outfile;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The files and folders that the binary is made from. npm's hidden lockfile stands for the installed packages. */
const INPUTS = [
  "src",
  "templates",
  "examples",
  "scripts/compile.ts",
  "package.json",
  "tsconfig.json",
  "bunfig.toml",
  "node_modules/.package-lock.json",
];

/** A checksum of the names and contents of all files at or below these paths. */
function sumOf(paths: string[]): string {
  const hasher = new Bun.CryptoHasher("sha256");
  const add = (path: string): void => {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isFile()) hasher.update(`${path}\0${stats.size}\0`).update(readFileSync(path));
    if (stats?.isDirectory()) for (const name of readdirSync(path).sort()) add(join(path, name));
  };
  for (const path of paths) add(path);
  return hasher.digest("hex");
}

/** Calls `build`, unless `output` is still the file that this Bun last built from the same `inputs`. */
export function buildIfStale(output: string, inputs: string[], build: () => void): void {
  const stampFile = `${output}.sum`;
  const sources = sumOf(inputs);
  const stamp = (): string => `${Bun.revision} ${sources} ${sumOf([output])}\n`;
  if (existsSync(stampFile) && readFileSync(stampFile, "utf8") === stamp()) return;
  rmSync(stampFile, { force: true });
  build();
  // A file that was saved during the build may or may not be in the output.
  if (sumOf(inputs) === sources) writeFileSync(stampFile, stamp());
}

/** Brings `dist/decree` up to date, and returns its path. */
export function compileIfStale(): string {
  const inputs = INPUTS.map((name) => join(repoRoot, name));
  buildIfStale(distBinary, inputs, compile);
  return distBinary;
}

if (import.meta.main) console.log(compileIfStale());
