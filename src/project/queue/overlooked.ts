import { existsSync } from "node:fs";
import { namesIfReadable } from "../../os/files.ts";
import { someOf } from "../../os/text.ts";
import { orProblem, type Problem } from "../../os/user-error.ts";
import { isStray, type Project, shown } from "../layout.ts";
import { listMigrationFolder } from "../migrations/migrations.ts";

/**
 * Other endings that editors give a markdown file. Backups, attachments and `x.md.disabled` are passed over on purpose.
 */
const MISNAMED = /\.(markdown|mdown|mkd|mdx|md\.(txt|rtf)|md\s+)$/i;

/** Files that look like work or settings, but that decree does not read under their names. */
export function findOverlooked(project: Project): Problem[] {
  const migrations = orProblem(() => listMigrationFolder(project.migrations)).value;
  return [
    ...misnamedConfig(project),
    // A number marks a file, or a folder of them, as a migration.
    ...misnamedIn(project, project.migrations, /^v?\d+[-_ ][^.]*$/i, migrations?.others),
    ...misnamedIn(project, project.inbox, /\.txt$/i),
    ...overlookedCronFiles(project),
  ];
}

export function overlookedCronFiles(project: Project): Problem[] {
  return misnamedIn(project, project.cron, /\.(txt|ya?ml|cron)$|^crontab$/i);
}

function misnamedConfig(project: Project): Problem[] {
  const path = [`${project.dir}/config.yaml`, `${project.config}.txt`].find(existsSync);
  if (!path) return [];
  const next = `Keep the settings in ${shown(project, project.config)}, and remove this file.`;
  return [{ file: shown(project, path), cause: "this file is not read", next }];
}

function misnamedIn(project: Project, folder: string, alsoLikely: RegExp, listed?: readonly string[]): Problem[] {
  const names = (listed ?? namesIfReadable(folder)).filter(
    (name) => !name.endsWith(".md") && !isStray(name) && (MISNAMED.test(name) || alsoLikely.test(name)),
  );
  if (names.length === 0) return [];
  const cause = `only *.md files directly in this folder run, so not: ${someOf(names.sort())}`;
  return [{ file: shown(project, folder), cause, next: "Rename or move what should run." }];
}
