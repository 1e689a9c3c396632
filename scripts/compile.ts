import { copyFileSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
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

if (import.meta.main) console.log(compile());
