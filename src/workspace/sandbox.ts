// What a worktree run's sandbox may write and cannot see. It guards against accidents: the network is open, and git's
// refs are writable.
import { mkdirSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { homeOf, type Mount, mounts } from "../os/bubblewrap.ts";
import type { Env } from "../os/child.ts";
import { findGitFolder } from "../os/git.ts";
import type { Project } from "../project/layout.ts";
import type { Worktree } from "./worktree.ts";

/** In the home folder, by the program that needs each. */
const CACHES: Record<string, string[]> = {
  npm: [".npm"],
  pnpm: [".local/share/pnpm/store", ".local/state/pnpm"],
  yarn: [".yarn/berry"],
  bun: [".bun/install/cache"],
  cargo: [".cargo/registry", ".cargo/git"],
  go: ["go/pkg"],
  uv: [".local/share/uv/python"],
  bundle: [".bundle/cache"],
  mvn: [".m2"],
  gradle: [".gradle"],
  dotnet: [".nuget/packages"],
};
const CACHE_VARIABLES = [
  "npm_config_cache",
  "NPM_CONFIG_CACHE",
  "YARN_CACHE_FOLDER",
  "BUN_INSTALL_CACHE_DIR",
  "CARGO_TARGET_DIR",
  "GOCACHE",
  "GOMODCACHE",
  "PIP_CACHE_DIR",
  "UV_CACHE_DIR",
  "GRADLE_USER_HOME",
];
const KEYS = [
  ".ssh",
  ".gnupg",
  ".aws",
  ".azure",
  ".kube",
  ".docker",
  ".config/gcloud",
  ".config/gh",
  ".password-store",
  ".local/share/keyrings",
  ".netrc",
  ".git-credentials",
];

/** `listed` is the `sandbox` setting, and `env` is that of one of the run's steps. */
export function sandboxOf(project: Project, { repo, state }: Worktree, listed: true | string[], env: Env): Mount[] {
  const home = homeOf(env);
  const inHome = (paths: string[]): string[] => paths.map((path) => `${home}/${path}`);
  const below = (folder: string | undefined, ...names: string[]): string[] =>
    folder ? names.map((name) => `${folder}/${name}`) : [];
  const withHome = (path: string): string => path.replace(/^(~|\$HOME)(?=\/|$)/, () => home);
  const absolute = (path: string): string => resolve(project.root, withHome(path));
  const { commonDir, gitDir } = repo;
  // What is not there cannot be made read-only.
  mkdirSync(`${commonDir}/hooks`, { recursive: true });
  return [
    ...Object.entries(CACHES).flatMap(([program, paths]) =>
      mounts(Bun.which(program) ? "create" : "write", inHome(paths)),
    ),
    ...mounts("create", [env.XDG_CACHE_HOME || `${home}/.cache`, ...CACHE_VARIABLES.map((name) => env[name])]),
    ...mounts("create", [...below(env.CARGO_HOME, "registry", "git"), ...below(env.GOPATH?.split(":")[0], "pkg")]),
    ...mounts("hide", [...inHome(KEYS), env.GNUPGHOME]),
    ...mounts("read", [
      repo.top,
      project.state,
      process.execPath,
      `${state.top}/.git`,
      ...below(gitDir, "HEAD", "index"),
    ]),
    ...mounts("read", below(commonDir, "hooks", "config", "config.worktree", "worktrees", "modules")),
    ...mounts("write", [commonDir, dirname(state.top), findGitFolder(state.top)?.gitDir]),
    ...mounts("create", [env.DECREE_RUN_DIR, env.DECREE_CHAIN_DIR]),
    ...mounts("create", listed === true ? [] : listed.map(absolute)),
  ];
}
