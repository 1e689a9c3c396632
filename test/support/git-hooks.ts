import * as fs from "node:fs";
import { join } from "node:path";
import { makeProject, repoRoot } from "./project.ts";

export const HOOK_CONFIG = "hooks:\n  beforeEach: git-baseline\n  afterEach: git-stash-changes\n";

/** A project (`spec` is makeProject's) with the shipped git hooks switched on, after the bash command `spec.setUp`. */
export function makeHookProject(spec = {}) {
  const project = makeProject({ ...spec, config: HOOK_CONFIG + (spec.config ?? "") });
  project.write(".decree/.gitignore", "inbox/\noutbox/\nruns/\n");
  for (const name of ["git-baseline.sh", "git-stash-changes.sh"]) {
    project.write(`.decree/routines/${name}`, fs.readFileSync(join(repoRoot, "templates/routines", name)));
  }
  /** Runs a command that must succeed, and returns all that it printed. */
  const must = (command, env = {}) => {
    const run = Bun.spawnSync(["bash", "-ec", command], { cwd: project.dir, env: { ...project.env, ...env } });
    if (!run.success) throw new Error(`${command} exited ${run.exitCode}:\n${run.stdout}${run.stderr}`);
    return `${run.stdout}${run.stderr}`;
  };
  must(spec.setUp ?? "git init -q && git add -A && git commit -qm start");
  const linesOf = (command) => must(command).split("\n").filter(Boolean);
  return Object.assign(project, {
    must,
    stashes: () => linesOf("git stash list --format=%gs"),
    snapshots: () => linesOf("git for-each-ref --format='%(refname:lstrip=2)' refs/decree"),
    tree: () => listTree(project.dir),
  });
}

/** Each file outside `.git` and `.decree`: its text, with `x:` before an executable's, or `-> target` for a link. */
export function listTree(root, folder = "") {
  const files = {};
  for (const entry of fs.readdirSync(join(root, folder), { withFileTypes: true })) {
    const [name, path] = [folder + entry.name, join(root, folder + entry.name)];
    if (entry.name === ".git" || entry.name === ".decree") continue;
    if (entry.isDirectory()) Object.assign(files, listTree(root, `${name}/`));
    else if (entry.isSymbolicLink()) files[name] = `-> ${fs.readlinkSync(path)}`;
    else files[name] = (fs.statSync(path).mode & 0o100 ? "x:" : "") + fs.readFileSync(path, "utf8");
  }
  return files;
}

export const filesIn = (diff) => [...diff.matchAll(/^diff --git a\/.* b\/(.*)$/gm)].map(([, name]) => name);
