import { runGit } from "../../os/git.ts";
import { type Problem, problemOf } from "../../os/user-error.ts";
import { readGitSettings } from "../../workspace/git-settings.ts";
import { DEPENDENCY_FOLDERS, findRepository, toText } from "../../workspace/repository.ts";

/** A folder with no commit often has no `.gitignore` yet either. */
const LEFT_OUT = [...DEPENDENCY_FOLDERS.map((name) => `${name}/`), ".env", ".env.*", "!.env.example"];

/** The files that a first commit would hold, from the project's folder. */
export async function listFirstFiles(root: string): Promise<string[]> {
  const excludes = LEFT_OUT.map((pattern) => `--exclude=${pattern}`);
  const listing = await runGit(root, ["ls-files", "-z", "--cached", "--others", "--exclude-standard", ...excludes]);
  return toText(listing).split("\0").filter(Boolean);
}

/** Returns why git refused, if it did. */
export async function makeFirstCommit(root: string): Promise<Problem | undefined> {
  try {
    const paths = Buffer.from((await listFirstFiles(root)).join("\0")).toString("latin1");
    await runGit(root, ["--literal-pathspecs", "add", "--pathspec-from-file=-", "--pathspec-file-nul"], paths);
    const { identity, hooksPath } = await readGitSettings(findRepository(root));
    await runGit(root, ["-c", `core.hooksPath=${hooksPath}`, "commit", "-qm", "Start the project"], "", identity);
    return undefined;
  } catch (error) {
    const cause = `the first commit could not be made: ${problemOf(error)?.cause ?? error}`;
    return { cause, next: "Make it yourself. Until then, runs work in the checkout." };
  }
}
