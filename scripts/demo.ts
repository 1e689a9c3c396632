import { mkdirSync, mkdtempSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { compile } from "./compile.ts";

/** Runs the demo example in a folder of its own, which is left there to look at. */
function demo(): void {
  const binary = compile();
  const base = mkdtempSync(join(tmpdir(), "decree-demo-"));
  const cwd = join(base, "site");
  mkdirSync(cwd);
  // The person's signing key, hooks and identity have no part in this.
  const git = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_PAGER: "cat" };
  const env = {
    ...process.env,
    ...git,
    PATH: `${dirname(binary)}:${process.env.PATH}`,
    XDG_STATE_HOME: `${base}/state`,
  };
  const run = (command: string, shown = true): void => {
    if (shown) console.log(`\n$ ${command}`);
    const stdout = shown ? "inherit" : "ignore";
    const { exitCode } = Bun.spawnSync(["sh", "-ec", command], { cwd, env, stdio: ["ignore", stdout, "inherit"] });
    if (exitCode !== 0) process.exit(exitCode || 1);
  };
  console.log("Three migrations build a small website, and each lands as one commit.");
  console.log("The last one fails its check, and its retry passes.");
  run("git init -q -b main; decree init --example demo; echo 'workspace: worktree' >>.decree/config.yml", false);
  run("git add -A; git -c user.name=demo -c user.email=demo@localhost commit -qm 'Write the pages'", false);
  for (const command of ["decree process", "decree status", "git log --oneline"]) run(command);
  console.log(`\nThe project is in ${cwd}`);
  console.log(`Its public/ folder now holds ${readdirSync(join(cwd, "public")).sort().join(", ")}`);
}

demo();
