import { join } from "node:path";
import { UserError } from "../../src/os/user-error.ts";
import { LOCKED_PACKAGES } from "./lockfile.ts";
import type { Platform } from "./platforms.ts";
import { runTool } from "./run-tool.ts";

/**
 * Unpacks a platform's Bun into `dir`, and returns its path. Bun could download it too, but npm knows the
 * machine's registry, proxy and cache, and the lockfile says which bytes to expect.
 */
export async function fetchRuntime(platform: Platform, dir: string): Promise<string> {
  const name = `@oven/bun-${platform.replace("arm64", "aarch64")}`;
  const locked = LOCKED_PACKAGES[`node_modules/${name}`];
  const spec = `${name}@${locked?.version}`;
  const packed = await runTool("npm", "pack", spec, "--json", "--prefer-offline", "--pack-destination", dir);
  const [{ filename, integrity }] = JSON.parse(packed) as [{ filename: string; integrity: string }];
  if (integrity !== locked?.integrity) {
    throw new UserError({
      cause: `${spec} is not the package that package-lock.json records`,
      next: "Check npm's registry setting, and run `npm cache verify`.",
    });
  }
  await runTool("tar", "-xzf", join(dir, filename), "-C", dir);
  return join(dir, "package/bin/bun");
}
