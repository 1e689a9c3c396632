import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { Env } from "../os/child.ts";
import { fingerprint } from "../os/files.ts";
import { runGit } from "../os/git.ts";
import { parseSwitch } from "../os/text.ts";
import { SECOND } from "../os/time.ts";
import { type Repository, toText } from "./repository.ts";

/** What the person's git config says about making a commit. */
export interface GitSettings {
  /** Absolute, since a relative one such as husky's names a folder that a new worktree lacks. */
  hooksPath: string;
  sign: boolean;
  /** Whether the executable bit counts. */
  fileMode: boolean;
  /** Whether a filter other than that of Git LFS may convert files as they are stored. */
  hasFilters: boolean;
  excludesFile: string;
  /** The person's identity, or decree's where git has none. */
  identity: Env;
}

let recent: { key: string; at: number; settings: Promise<GitSettings> } | undefined;

/** Runs that start within a second of each other share one reading, unless the repository's config has changed. */
export function recentGitSettings(repo: Repository): Promise<GitSettings> {
  const [key, at] = [`${repo.top} ${fingerprint(`${repo.commonDir}/config`)}`, performance.now()];
  if (recent?.key !== key || at - recent.at > SECOND) recent = { key, at, settings: readGitSettings(repo) };
  return recent.settings;
}

export function hasCommitHooks({ hooksPath }: GitSettings): boolean {
  const names = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
  return names.some((name) => existsSync(`${hooksPath}/${name}`));
}

export async function readGitSettings({ top, commonDir }: Repository): Promise<GitSettings> {
  const listing = toText(await runGit(top, ["config", "-z", "--list", "--show-scope"]));
  const rows = [...listing.matchAll(/(\w+)\0([^\n\0]+)(?:\n([^\0]*))?\0/g)].filter(([, scope]) => scope !== "command");
  const config = new Map(rows.map(([, , key, value = "true"]) => [key, value]));
  const pathOf = (key: string, fallback: string): string =>
    resolve(top, config.get(key)?.replace(/^~(?=\/)/, homedir()) || fallback);
  const { env } = process;
  const identity = ["AUTHOR", "COMMITTER"].flatMap((role) => {
    const own = (field: string): string | undefined =>
      env[`GIT_${role}_${field.toUpperCase()}`] ||
      config.get(`${role.toLowerCase()}.${field}`) ||
      config.get(`user.${field}`);
    return [
      [`GIT_${role}_NAME`, own("name") || "decree"],
      [`GIT_${role}_EMAIL`, own("email") || env.EMAIL || "decree@localhost"],
    ];
  });
  return {
    hooksPath: pathOf("core.hookspath", `${commonDir}/hooks`),
    sign: parseSwitch(config.get("commit.gpgsign") ?? "") ?? config.get("commit.gpgsign") === "1",
    fileMode: parseSwitch(config.get("core.filemode") ?? "") ?? true,
    hasFilters: config.keys().some((key = "") => /^filter\.(?!lfs\.)/.test(key)),
    excludesFile: pathOf("core.excludesfile", `${env.XDG_CONFIG_HOME || `${homedir()}/.config`}/git/ignore`),
    identity: Object.fromEntries(identity),
  };
}
