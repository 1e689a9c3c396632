import { expect, test } from "bun:test";
import { waitFor } from "../support/project.ts";
import { forRoutine, makeRepo } from "../support/repo.ts";
import { makeWorktreeRepo, shell } from "../support/worktrees.ts";

const ROUNDS = 12;

test.each([
  ["one run", 'touch "$HOME/begun"; echo work >app'],
  ["a chain", `touch "$HOME/begun" first; decree send --routine sh 'echo work >app'`],
])(
  "a cancel that races the end and the landing of %s either wins whole or says that it lost",
  async (_, line) => {
    const outcomes = new Set();
    for (let round = 0; round < ROUNDS; round++) {
      // The first round cannot be lost, and the last cannot be won.
      const migrations = { "01.md": shell(round === 0 ? `${line}; sleep 20` : line) };
      const project = makeWorktreeRepo({ migrations, config: "check: sleep 0.05" });
      const running = project.start(["process"]);
      await waitFor(() => project.exists("../home/begun"));
      await (round === ROUNDS - 1 ? running.done : Bun.sleep(round * 20));
      const [cancel, run] = [await project.run("cancel", "01"), await running.done];
      const won = cancel.code === 0;
      const found = [run.code, project.subjects().length, project.ledger().length, project.exists("app")];
      expect(found, cancel.output + run.output).toEqual(won ? [4, 0, 0, false] : [0, 1, 1, true]);
      if (!won) expect(cancel.stderr).toMatch(/too late|no running/);
      expect(await project.json("status")).toMatchObject({ inbox: [], dead: [], interrupted: [] });
      outcomes.add(won);
    }
    expect(outcomes.size).toBe(2);
  },
  180_000,
);

test("no run starts once `pause` has returned, and `stop` loses and repeats nothing", async () => {
  const names = Array.from({ length: 100 }, (_, at) => `${1000 + at}`);
  const project = makeRepo({ migrations: Object.fromEntries(names.map((n) => [`${n}.md`, forRoutine("note", n)])) });
  while (project.ledger().length < names.length) {
    const before = project.runs().length;
    const running = project.start(["process"]);
    await waitFor(() => project.runs().length > before);
    await project.exits(0, "pause");
    const started = project.runs().length;
    await Bun.sleep(100);
    await project.exits(0, "stop");
    expect([0, 4]).toContain((await running.done).code);
    expect(project.runs()).toHaveLength(started);
  }
  expect(project.ran()).toEqual(names);
}, 180_000);

test("a notify command that hangs is ended after 30 seconds, and changes nothing", async () => {
  const configure = (text) => `${text}notify: sleep 600\n`;
  const project = makeRepo({ configure, migrations: { "01.md": forRoutine("note", "one") } });
  expect(await project.exits(0, "process")).toContain("the notify command took over 30 seconds");
  expect(project.ledger()).toEqual(["01.md"]);
}, 90_000);
