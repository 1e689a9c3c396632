import { shellWord } from "../../src/os/text.ts";
import { inCheckout, makeRepo } from "./repo.ts";

/** Bash for a fake claude that runs a command, and tells of it in its stream as the real one does. */
export function inStream(command) {
  const use = { type: "tool_use", id: `${Bun.hash(command)}`, name: "Bash", input: { command } };
  return `printf '%s\\n' ${shellWord(JSON.stringify({ type: "assistant", message: { content: [use] } }))}\n(${command}) >&2`;
}

/** A fake AI's turn that runs this command and claims success. */
export const runs = (command, more = {}) => ({ run: inStream(command), text: "Made it.\nVERDICT: PASS", ...more });

/**
 * A project as `init` makes it, whose develop routine and agents work in `place`: `worktree`, `checkout`, `no hooks` (a
 * checkout without the git hooks) or `no git`. It has one attempt and no review, unless `config` says otherwise.
 */
export function makeGated(place, { config = {}, check = "true", ...spec } = {}) {
  const settings = { max_retries: 1, review: false, ...(place === "worktree" && { workspace: place }), ...config };
  const configure = (text) =>
    inCheckout(text)
      .replace(/^ *(max_retries|review):.*\n/gm, "")
      .replace(/^ {2}develop:\n/m, () => `  develop:\n    check: ${JSON.stringify(check)}\n`)
      .replace(/^( {2}rust-develop:\n {4}enabled:) true/m, "$1 false")
      .replace(/ai_router: .*/, 'ai_router: ""')
      .replace(/(Each:) "git-.*"/g, place === "no hooks" ? '$1 ""' : "$&") +
    Object.entries(settings)
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`)
      .join("");
  return makeRepo({ git: place !== "no git", configure, ...spec });
}

export const flagKinds = (record) => (record.flags ?? []).map(({ kind }) => kind);
