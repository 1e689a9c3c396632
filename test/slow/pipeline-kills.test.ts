import { expect, test } from "bun:test";
import fc from "fast-check";
import { makeProject, message } from "../support/project.ts";

const STEPS = ["a", "b", "c", "d"];
const stepFile = (name, next = "") => message({ description: name, output: `out/${name}.md`, next }, `Do ${name}.\n`);

test.each(["checkout", "worktree"])(
  "a pipeline in the %s does each step once, however it is killed",
  async (workspace) => {
    for (const delays of fc.sample(fc.array(fc.nat(400), { minLength: 4, maxLength: 4 }), { seed: 17, numRuns: 4 })) {
      const project = makeProject({
        // Its answer is the number of earlier answers in its prompt.
        config: `workspace: ${workspace}\nmax_attempts: 5\nai:\n  command: grep -c '^<answer' || true\n`,
        migrations: { "01.md": message({ routine: "a" }) },
        files: {
          ...Object.fromEntries(
            STEPS.map((name, at) => [`.decree/routines/${name}.md`, stepFile(name, STEPS[at + 1])]),
          ),
          ".decree/.gitignore": "runs\ninbox\noutbox\n",
        },
      });
      await project.sh('git init -q && "$DECREE" routine-sync && git add -A && git commit -qm Start');
      for (const delay of delays) {
        const runner = project.start(["process"]);
        await Promise.race([Bun.sleep(delay), runner.done]);
        runner.kill("SIGKILL");
        await runner.done;
      }
      const { code, output } = await project.run("process");
      expect(code, output).toBe(0);
      expect(STEPS.map((name) => project.read(`out/${name}.md`))).toEqual(["0\n", "1\n", "2\n", "3\n"]);
      expect([project.runs().length, project.ledger()]).toEqual([4, ["01.md"]]);
      expect((await project.sh("git rev-list --count HEAD")).stdout).toBe(workspace === "worktree" ? "2\n" : "1\n");
    }
  },
);
