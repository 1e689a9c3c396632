import { forRoutine, makeRepo } from "./repo.ts";

/** A message whose body is one line of bash, which the routine `sh` runs. */
export const shell = (line) => forRoutine("sh", line);

/**
 * A repository whose migrations run in a worktree. `spec` is makeRepo's, with `config` added at the config's top. Its
 * migrations are left uncommitted, as a person leaves them at bedtime.
 */
export function makeWorktreeRepo({ config = "", migrations = {}, routines, ...spec } = {}) {
  const project = makeRepo({
    ...spec,
    routines: { sh: 'echo "$message_id" >>"$HOME/starts"; eval "$(tail -n 1 "$message_file")"', ...routines },
    configure: (text) => `${text.replace(/^ *workspace:.*\n/gm, "")}workspace: worktree\n${config}\n`,
  });
  for (const [name, text] of Object.entries(migrations)) project.write(`.decree/migrations/${name}`, text);
  return Object.assign(project, {
    starts: () => project.lines(project.inHome("starts")).length,
    subjects: () => project.linesOf("git log --reverse --format=%s").slice(1),
    /** The paths outside `.decree/` that the newest commit changes. */
    landed: () => project.linesOf("git show --name-only --format= HEAD").filter((path) => !path.includes(".decree/")),
    dirty: () => project.linesOf("git status --porcelain"),
  });
}

/** Bash that commits a file in the checkout, as a person would during a run, the first time that it is reached. */
export const personCommits = (file, text) =>
  `mkdir "$HOME/${text}" 2>/dev/null && (cd "$DECREE_CHECKOUT"; echo ${text} >${file}; git add ${file}; git commit -qm ${text} ${file}) || true`;
