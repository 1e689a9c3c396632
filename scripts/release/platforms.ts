export const PLATFORMS = [
  "linux-x64",
  "linux-arm64",
  "linux-x64-musl",
  "linux-arm64-musl",
  "darwin-x64",
  "darwin-arm64",
] as const;

export type Platform = (typeof PLATFORMS)[number];

/** Without the version, which is in the folder's name, so that a host's "latest" address works too. */
export function archiveName(platform: Platform): string {
  return `decree-${platform}.tar.gz`;
}
