import { join } from "node:path";
import { shellWord } from "../../src/os/text.ts";
import { repoRoot, scratchDir, waitFor } from "./project.ts";

/** The commit that was released as 1.0. */
export const RELEASED = "39732c7";

export const hasReleasedCommit = () =>
  Bun.spawnSync(["git", "cat-file", "-e", `${RELEASED}^{commit}`], { cwd: repoRoot }).success;

/** Compiles the released commit as it compiled itself, and returns the binary's path. */
export async function buildReleased() {
  const dir = scratchDir();
  await Bun.$`git archive ${RELEASED} | tar -x -C ${dir}`.cwd(repoRoot);
  await Bun.$`ln -s ${join(repoRoot, "node_modules")} node_modules`.cwd(dir);
  await Bun.$`${process.execPath} scripts/compile.ts`.cwd(dir).quiet();
  return join(dir, "dist/decree");
}

/** Starts another binary in a project of makeRepo's: `{sees, stop, done}`. `done` gives `{code, output}`. */
export function startWith(binary, project, args) {
  const name = `started-${crypto.randomUUID()}`;
  const read = (ending) => project.lines(project.inHome(`${name}.${ending}`)).join("\n");
  const command = [binary, ...args].map(shellWord).join(" ");
  const done = project
    .sh(`echo $$ >"$HOME/${name}.pid"; exec ${command} >"$HOME/${name}.out" 2>&1`)
    .then(({ code }) => ({ code, output: read("out") }));
  return {
    done,
    sees: (text) => waitFor(() => read("out").includes(text), `${args[0]} to print "${text}"`),
    async stop(signal) {
      process.kill(Number(await waitFor(() => read("pid"))), signal);
      return done;
    },
  };
}
