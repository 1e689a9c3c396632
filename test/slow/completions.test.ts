import { expect, test } from "bun:test";
import { makeProject } from "../support/project.ts";
import { systemProgram } from "../support/release.ts";
import { testCompletions } from "../support/shells.ts";

const zsh = () => [systemProgram("zsh"), "--no-rcs"];
const compinit = "autoload -U compinit; compinit -u -D";

testCompletions("bash", () => [systemProgram("bash"), "--norc"], 'eval "$(cat ~/bash)"');
testCompletions("zsh, sourced", zsh, `${compinit}; source ~/zsh`);
testCompletions("zsh, from fpath", zsh, `mkdir ~/f; mv ~/zsh ~/f/_decree; fpath=(~/f $fpath); ${compinit}`);
testCompletions("fish", () => [systemProgram("fish"), "--no-config"], "source ~/fish");

test("the bash script passes shellcheck", async () => {
  const check = `"$DECREE" completions bash | ${systemProgram("shellcheck")} --shell bash -`;
  expect(await makeProject().sh(check)).toMatchObject({ code: 0, output: "" });
});
