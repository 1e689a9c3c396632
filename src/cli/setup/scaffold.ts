import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { readText } from "../../os/files.ts";
import { rewriteUserFile, writeAtomic } from "../../os/writes.ts";
import type { Project } from "../../project/layout.ts";

/** Makes the project's folders and those of `files` that are missing. Returns the paths that it wrote. */
export function scaffold(project: Project, files: Record<string, string>): string[] {
  const { migrations, cron, prompts, routines, dead, refused, runs } = project;
  for (const folder of [migrations, cron, prompts, routines, dead, refused, runs]) {
    mkdirSync(folder, { recursive: true });
  }
  showToGit(project);
  // A link that leads nowhere is still the user's file.
  const missing = Object.entries(files).filter(
    ([name]) => !lstatSync(join(project.root, name), { throwIfNoEntry: false }),
  );
  for (const [name, text] of missing) {
    writeAtomic(join(project.root, name), text, { mode: name.endsWith(".sh") ? 0o755 : undefined });
  }
  return missing.map(([name]) => name);
}

/** In a project that was never initialised, `decree agent` writes a `.gitignore` that ignores itself. */
function showToGit(project: Project): void {
  const path = `${project.dir}/.gitignore`;
  const text = readText(path) ?? "";
  const kept = text.replace(/^\.gitignore[ \t]*(\r?\n|$)/gm, "");
  if (kept !== text) rewriteUserFile(path, kept);
}
