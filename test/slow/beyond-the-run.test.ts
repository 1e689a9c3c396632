import { describe, expect, test } from "bun:test";
import { flagKinds, makeGated, runs } from "../support/gates.ts";
import { message } from "../support/project.ts";
import { forRoutine, passes } from "../support/repo.ts";

const migrations = { "01.md": forRoutine("develop", "Work.") };

describe.each(["worktree", "checkout"])("in a %s", (place) => {
  const unchecked = message({ routine: "note", check: '""', cron: '"0 0 1 1 *"' });

  test.each([".decree/migrations/02.md", ".decree/cron/job.md", "agents/dev.md"])(
    "the AI cannot add %s with gates of its own",
    async (path) => {
      const project = makeGated(place, { migrations, turns: [passes({ write: { [path]: unchecked, a: "" } })] });
      expect(await project.exits(1, "process")).toContain(`${path} (a message of the AI's cannot set check`);
      expect([project.exists(path), project.ran()]).toEqual([false, []]);
    },
  );

  test("it can if `may_change` says so", async () => {
    const project = makeGated(place, {
      migrations: { "01.md": message({ routine: "develop", may_change: "[.decree/migrations]" }) },
      turns: [passes({ write: { ".decree/migrations/02.md": unchecked } })],
    });
    await project.exits(0, "process");
    expect(project.exists(".decree/migrations/02.md")).toBe(true);
  });

  test("a person can, during the run", async () => {
    const run = `printf -- '---\\nroutine: note\\ncheck: ""\\n---\\n' >"$(dirname "$(git rev-parse --git-common-dir)")/.decree/migrations/02.md"`;
    const project = makeGated(place, { migrations, turns: [passes({ write: { a: "" }, run })] });
    await project.exits(0, "process");
    expect(project.exists(".decree/migrations/02.md")).toBe(true);
  });
});

describe("a person's stash", () => {
  async function afterRun(run) {
    const project = makeGated("worktree", { migrations, turns: [passes({ run: `(${run}) >&2; echo a >a` })] });
    project.must("echo mine >notes.txt; git stash -qu");
    await project.exits(0, "process");
    return project;
  }

  test("that the AI pops is flagged, with the command that brings it back", async () => {
    const project = await afterRun("git stash -q; git stash pop");
    project.must(/git stash store .*/.exec(await project.flags())[0]);
    expect(project.must("git show stash^3:notes.txt")).toBe("mine\n");
  });

  test("that they pop themselves is not", async () => {
    const project = await afterRun('git -C "$(git rev-parse --git-common-dir)/.." stash pop');
    expect([project.read("notes.txt"), flagKinds(project.record("-0"))]).toEqual(["mine\n", []]);
  });
});

test("the AI's commits in a chain's later step are not taken for commits on the branch", async () => {
  const commits = "echo x >>a; git add a; git commit -qm a";
  const turns = [runs(`${commits}; decree send --routine develop More.`), runs(commits)];
  const project = makeGated("worktree", { migrations, turns });
  expect(await project.exits(0, "process")).not.toContain("past the gates");
});
