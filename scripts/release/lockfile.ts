import lockfile from "../../package-lock.json";

interface LockedPackage {
  version: string;
  integrity?: string;
  license?: string;
  dev?: boolean;
  devOptional?: boolean;
  optional?: boolean;
}

/** By their folder, such as `node_modules/yaml`. */
export const LOCKED_PACKAGES: Record<string, LockedPackage> = lockfile.packages;
