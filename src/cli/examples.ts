import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { titleOf } from "../project/messages/message.ts";

// The compile step embeds the folder in the binary's own file system.
const FOLDER = Bun.isStandaloneExecutable ? "/$bunfs/root/examples" : join(import.meta.dir, "../../examples");

/** Every folder of `examples/`. Its summary is its README's title. */
export const EXAMPLES = Object.fromEntries(
  readdirSync(FOLDER, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name)
    .sort()
    .map((name) => [name, readExample(join(FOLDER, name))]),
);

/** `files` has each file's text, by its path from the project's root. */
function readExample(root: string): { summary: string; files: Record<string, string> } {
  const paths = readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  const files = Object.fromEntries(paths.sort().map((path) => [relative(root, path), readFileSync(path, "utf8")]));
  return { summary: titleOf(files["README.md"] ?? ""), files };
}
