import { homedir } from "node:os";
import { resolve } from "node:path";
import type { Env } from "../os/child.ts";
import { runGit } from "../os/git.ts";
import { parseSwitch } from "../os/text.ts";
import { type Repository, toText } from "./repository.ts";

/** What the person's git config says about making a commit. */
export interface GitSettings {
  /** Absolute, since a relative one such as husky's names a folder that a new worktree lacks. */
  hooksPath: string;
  sign: boolean;
  /** Whether the executable bit counts. */
  fileMode: boolean;
  excludesFile: string;
  /** The person's identity, or decree's where git has none. */
  identity: Env;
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
    excludesFile: pathOf("core.excludesfile", `${env.XDG_CONFIG_HOME || `${homedir()}/.config`}/git/ignore`),
    identity: Object.fromEntries(identity),
  };
}
