import { describe, expect, test } from "bun:test";
import { makeGated } from "../support/gates.ts";
import { fails, forRoutine, passes } from "../support/repo.ts";
import { approves } from "../support/review.ts";

const migrations = { "01.md": forRoutine("develop", "Greet.") };
const write = { "greet.txt": "hello\n" };
const KILLED = { write, run: 'kill -9 "$DECREE_RUNNER_PID"; sleep 5' };

describe.each(["checkout", "no hooks", "no git"])("what a dead run has left (%s)", (place) => {
  async function afterDeath(turns, config) {
    const project = makeGated(place, { migrations, config, turns: [KILLED, ...turns] });
    await project.run("process");
    await project.exits(1, "process");
    return project;
  }

  test("is the next run's work, which the reviewer sees", async () => {
    const project = await afterDeath([passes(), approves()], { review: true });
    await project.exits(0, "process");
    expect(project.ai.calls().at(-1).prompt).toContain("+hello");
  });

  test("outlasts the rollback of a second run that dies", async () => {
    const project = await afterDeath([fails({ write: { "other.txt": "x" } }), passes()]);
    await project.exits(1, "process");
    expect([project.read("greet.txt"), project.exists("other.txt")]).toEqual(["hello\n", place !== "checkout"]);
    await project.exits(0, "process");
  });

  test("is no work of the next run's once a person has changed it", async () => {
    const project = await afterDeath([passes()]);
    project.write("greet.txt", "mine\n");
    expect(await project.exits(1, "process")).toContain("changed no file");
  });
});
