import { cpSync, renameSync } from "node:fs";
import { join } from "node:path";
import { makeProject, repoRoot } from "./project.ts";

/** A copy of the project that the Rust decree left on disk. */
export function storedProject() {
  const project = makeProject({ bare: true });
  cpSync(join(repoRoot, "test/fixtures/decree-0.3-project"), project.dir, { recursive: true });
  renameSync(project.path("decree"), project.path(".decree"));
  return project;
}

/** Routine text that says it has started, then waits until the test writes the file `go`. */
export const UNTIL_GO = "touch started; until [ -e go ]; do sleep 0.02; done";
