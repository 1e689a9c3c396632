import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { shellWord } from "../../src/os/text.ts";
import { decreeBin, message, repoRoot, scratchDir } from "../support/project.ts";
import { cloneOf } from "../support/repo.ts";
import { makeWorktreeRepo } from "../support/worktrees.ts";

const workflow = /```yaml\n(.*?)```/s.exec(readFileSync(join(repoRoot, "docs/ci.md"), "utf8"))[1];
const steps = Bun.YAML.parse(workflow).jobs.night.steps.slice(2);
const spec = (title, line) => message({ routine: "sh", needs: "[]", max_retries: 1 }, `# ${title}\n${line}\n`);

test("the manual's workflow pushes what passed, opens one pull request, and runs nothing twice", async () => {
  const [origin, pr] = [join(scratchDir(), "origin.git"), join(scratchDir(), "pr")];
  const project = makeWorktreeRepo();
  project.must(`git init -q --bare -b nightshift ${origin}`);
  const push = (migrations) => {
    for (const [name, text] of Object.entries(migrations)) project.write(`.decree/migrations/${name}`, text);
    project.must(`git add -A; git commit -qm specs --allow-empty; git push -q ${origin} HEAD`);
  };
  const night = async () => {
    const machine = cloneOf({ dir: origin });
    machine.program("decree", `exec ${shellWord(decreeBin)} "$@"`);
    machine.program(
      "gh",
      `case $2 in create) test ! -e ${pr} && cp "\${@: -1}" ${pr};; comment) cat "\${@: -1}" >>${pr};; esac`,
    );
    const variables = `GITHUB_REF_NAME=nightshift RUNNER_TEMP=$HOME GITHUB_STEP_SUMMARY=$HOME/summary`;
    const codes = [];
    for (const { run } of steps) codes.push((await machine.sh(`${variables} bash -ec ${shellWord(run)}`)).code);
    return [...codes, machine.lines(machine.inHome("starts")).length];
  };
  push({});
  expect([await night(), await Bun.file(pr).exists()]).toEqual([[0, 0, 0, 0], false]);
  push({ "01.md": spec("Impossible", "test -e fixed"), "02.md": spec("Add a store", "echo x >store") });
  expect(await night()).toEqual([0, 1, 0, 2]);
  expect(await Bun.file(pr).text()).toMatch(/\*\*dead\*\*: 01.md[\s\S]*\*\*Add a store\*\* \(02.md\): done, \w{7}/);
  project.write("fixed", "");
  push({});
  expect(await night()).toEqual([0, 0, 0, 1]);
  expect(await Bun.file(pr).text()).toContain("**Impossible** (01.md): done");
  expect(project.must(`git -C ${origin} show decree/night:.decree/processed.md`)).toBe("02.md\n01.md\n");
});
