import { message } from "./project.ts";
import { makeRepo } from "./repo.ts";

export const WORKSPACES = ["worktree", "checkout"];

/** A fake reviewer's turn: these lines, and then its verdict. */
export const approves = (...lines) => ({ text: [...lines, "VERDICT: PASS"].join("\n"), cost: 0.25 });
export const rejects = (...lines) => ({ text: [...lines, "VERDICT: FAIL"].join("\n"), cost: 0.25 });

/** A repository with one migration for `develop`, whose body is `spec`. `fields` go in its header. */
export function makeReviewed(workspace, { spec, fields, check, attempts = 1, review, ...rest }) {
  const settings = { workspace, check: check && JSON.stringify(check), max_retries: attempts, review };
  const lines = Object.entries(settings).flatMap(([key, value]) => (value === undefined ? [] : `${key}: ${value}\n`));
  const project = makeRepo({
    ...rest,
    migrations: { "01.md": message({ routine: "develop", ...fields }, `${spec}\n`) },
    configure: (text) => text.replace(/^ *(max_retries|check|review):.*\n/gm, "") + lines.join(""),
  });
  return Object.assign(project, {
    reviews: () => project.ai.calls().filter(({ args }) => args.includes("Read,Grep,Glob")),
    flagsOf: (kind) => (project.record("-0").flags ?? []).filter((flag) => flag.kind === kind).map(({ text }) => text),
  });
}
