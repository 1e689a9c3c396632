import { expect } from "bun:test";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { makeProject, message, repoRoot, scratchDir } from "./project.ts";

export function findProgram(name) {
  return Bun.which(name, { PATH: `${process.env.PATH}:${join(repoRoot, ".cache", name, "bin")}` }) ?? undefined;
}

/** The path of a program that `.ci/install-release` provides. */
export function systemProgram(name) {
  const found = findProgram(name);
  if (!found) throw new Error(`${name} is not installed; run .ci/install-release`);
  return found;
}

/** A copy of the working tree's files, as a fresh clone of them would be. */
export async function copyOfRepo() {
  const copy = scratchDir();
  const listed = await Bun.$`git ls-files -z --cached --others --exclude-standard`.cwd(repoRoot).text();
  const files = listed.split("\0").filter((file) => file !== "" && existsSync(join(repoRoot, file)));
  for (const file of files) cpSync(join(repoRoot, file), join(copy, file));
  return copy;
}

/** Runs a migration and its follow-up with this command line as `decree`, which takes the lock and opens pipes. */
export async function expectToRunMigrations(decree, { followUp = true, files } = {}) {
  const project = makeProject({
    routines: {
      first: `echo "to stderr" >/dev/stderr; echo first >>order; ${followUp ? "decree send --routine second next" : ""}`,
      second: "echo second >>order",
    },
    migrations: { "01-first.md": message({ routine: "first" }) },
    files,
  });
  const result = await project.sh(`${decree} process`);
  expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining("Processed 1 migration") });
  expect(project.lines("order")).toEqual(followUp ? ["first", "second"] : ["first"]);
  expect(project.ledger()).toEqual(["01-first.md"]);
  expect(project.read(`${project.runDir("01-first-0")}/routine.log`)).toContain("to stderr");
  return project;
}
