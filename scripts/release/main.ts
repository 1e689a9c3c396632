import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { version } from "../../package.json";
import { configJsonSchema } from "../../src/cli/commands/schema.ts";
import { printProblem } from "../../src/cli/terminal.ts";
import { UserError, usageError } from "../../src/os/user-error.ts";
import { compile, repoRoot } from "../compile.ts";
import { thirdPartyLicences } from "./licences.ts";
import { archiveName, PLATFORMS, type Platform } from "./platforms.ts";
import { runTool } from "./run-tool.ts";
import { fetchRuntime } from "./runtime.ts";
import { formulaText, installerText, type Release, readAddress, type Sums, sha256, sumsText } from "./texts.ts";

const USAGE =
  "Run `npm run release -- --url ADDRESS [--homepage ADDRESS]`. Users will download from ADDRESS/vVERSION/.";
const releaseDir = join(repoRoot, "dist/release");

try {
  const release = readArguments();
  await buildRelease(release);
  console.log(`Upload the files in dist/release to ${release.url}/v${release.version}/`);
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  printProblem("error", error.problem);
  process.exitCode = error.exitCode;
}

function readArguments(): Release {
  const { url, homepage } = readFlags();
  if (!url) throw usageError("the download address is missing", USAGE);
  return { version, url: readAddress("--url", url), homepage: readAddress("--homepage", homepage ?? url) };
}

function readFlags(): { url?: string; homepage?: string } {
  try {
    return parseArgs({ options: { url: { type: "string" }, homepage: { type: "string" } } }).values;
  } catch (error) {
    throw usageError((error as Error).message, USAGE);
  }
}

/** Builds beside `dist/release` and renames, so that the folder never holds part of a release or a mix of two. */
async function buildRelease(release: Release): Promise<void> {
  const dir = `${releaseDir}.partial`;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  const sums: Sums = new Map();
  for (const platform of PLATFORMS) {
    const archive = join(dir, archiveName(platform));
    await buildArchive(platform, archive);
    sums.set(archiveName(platform), sha256(readFileSync(archive)));
    console.log(`Built ${archiveName(platform)}`);
  }
  const texts = {
    "install.sh": installerText(release),
    "decree.rb": formulaText(release, sums),
    "config.schema.json": `${JSON.stringify(configJsonSchema(), null, 2)}\n`,
  };
  for (const [name, text] of Object.entries(texts)) {
    writeFileSync(join(dir, name), text);
    sums.set(name, sha256(text));
  }
  writeFileSync(join(dir, "SHA256SUMS"), sumsText(sums));
  rmSync(releaseDir, { recursive: true, force: true });
  renameSync(dir, releaseDir);
}

async function buildArchive(platform: Platform, archive: string): Promise<void> {
  const scratch = mkdtempSync(join(tmpdir(), "decree-release-"));
  try {
    const runtime = await fetchRuntime(platform, scratch);
    compile(join(scratch, "decree"), undefined, [`--target=bun-${platform}`, `--compile-executable-path=${runtime}`]);
    copyFileSync(join(repoRoot, "LICENSE"), join(scratch, "LICENSE"));
    writeFileSync(join(scratch, "THIRD-PARTY-LICENSES"), thirdPartyLicences());
    await runTool("tar", "-czf", archive, "-C", scratch, "decree", "LICENSE", "THIRD-PARTY-LICENSES");
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
