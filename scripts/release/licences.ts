import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { repoRoot } from "../compile.ts";
import { LOCKED_PACKAGES } from "./lockfile.ts";

/** Bun's own package has no licence file. This page of its manual also covers the libraries that it links. */
const BUN_NOTICE = "node_modules/bun-types/docs/project/license.mdx";

/** The notices of every package that the binary may hold: all that is installed for running decree. */
export function thirdPartyLicences(): string {
  const shipped = Object.entries(LOCKED_PACKAGES).filter(
    ([path, { dev, devOptional, optional }]) => path !== "" && !(dev || devOptional || optional),
  );
  const sections = shipped.map(([path, { version, license }]) => {
    const name = path.split("node_modules/").at(-1);
    const files = name === "bun" ? [BUN_NOTICE] : licenceFiles(path);
    const texts = files.map((file) => readFileSync(join(repoRoot, file), "utf8").trim());
    return [`${"=".repeat(80)}\n${name} ${version}: ${license}`, ...texts].join("\n\n");
  });
  return `decree is built with these packages, each under its own licence.\n\n${sections.join("\n\n")}\n`;
}

function licenceFiles(folder: string): string[] {
  const names = readdirSync(join(repoRoot, folder)).filter((name) => /^(licen[cs]e|copying|notice)/i.test(name));
  return names.sort().map((name) => join(folder, name));
}
