import { repoRoot } from "./project.ts";

function show(commit, name) {
  const git = Bun.spawnSync(["git", "show", `${commit}:templates/routines/${name}.sh`], { cwd: repoRoot });
  return git.stdout.toString();
}

export const lacksOldScripts = show("91cc482", "develop") === "";
if (lacksOldScripts) console.warn("Skipping the tests of 1.0's scripts: this checkout lacks their git history.");

/** A script as `init` wrote it in 1.0. */
export function oldScript(name, { commit = "39732c7", tool = "claude" } = {}) {
  const shared = () => show(commit, "parts/implement").replace(/^# shellcheck .*\n/, "");
  return show(commit, name)
    .replace("{tool}", tool)
    .replace(/^source .*\n/m, shared);
}
