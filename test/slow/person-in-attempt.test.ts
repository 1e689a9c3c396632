import { expect, test } from "bun:test";
import { inStream, makeGated } from "../support/gates.ts";
import { fails, forRoutine } from "../support/repo.ts";

const files = { "app.txt": "old\n", "notes.txt": "old\n" };
const write = { "app.txt": "broken\n" };
/** What no action of the stream does is, to decree, a person's doing. */
const SAVE = "sleep 1.2; echo mine >notes.txt; sleep 1.2";

async function failWith(turn, routine = "develop") {
  const project = makeGated("checkout", {
    files,
    migrations: { "01.md": forRoutine(routine, "Work.") },
    routines: { own: "decree ai --verdict Work." },
    turns: [fails(turn)],
  });
  return { project, output: await project.exits(1, "process") };
}

test("a file that is saved while the AI thinks is not rolled back, and is flagged", async () => {
  const { project } = await failWith({ write, run: SAVE });
  expect([project.read("app.txt"), project.read("notes.txt")]).toEqual(["old\n", "mine\n"]);
  expect(await project.flags()).toMatch(/while the AI was thinking\): notes\.txt/);
});

test.each([
  ["while a command runs", { write, run: inStream(SAVE) }, "develop"],
  ["beside a routine that may be at work too", { write, run: SAVE }, "own"],
])("one that is saved %s is taken out, and a flag has the command that brings it back", async (_, turn, routine) => {
  const { project } = await failWith(turn, routine);
  expect(project.read("notes.txt")).toBe("old\n");
  const [, command] = /`(git restore \S+) FILE` brings one back: notes\.txt$/m.exec(await project.flags());
  project.must(`${command} notes.txt`);
  expect([project.read("app.txt"), project.read("notes.txt")]).toEqual(["old\n", "mine\n"]);
});

test("a stream that tells of no action leaves all changes to the run, and they are named", async () => {
  const { project, output } = await failWith({ run: SAVE });
  expect(project.read("notes.txt")).toBe("old\n");
  expect(output).toContain("brings one back: notes.txt");
});
