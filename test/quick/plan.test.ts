import { expect, test } from "bun:test";
import fc from "fast-check";
import { readPlan } from "../../src/ai/plan.ts";
import { parseMessage } from "../../src/project/messages/message.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, startInTerminal } from "../support/project.ts";

const fenced = (list) => `Here it is.\n\n\`\`\`json\n${JSON.stringify(list, null, 2)}\n\`\`\`\nGood luck.`;
const item = (title, needs = [], body = `Make ${title}.`) => ({ title, body, needs });
const PLAN = [item("Add"), item("List"), item("Remove", [1, 2])];
const planning = (texts, spec = {}) => {
  const routines = { develop: 'echo "$DECREE_MIGRATION" >> notes; [ "$DECREE_MIGRATION" != "${BAD-}" ]' };
  const project = makeProject({ config: "ai: {tool: claude}\ncheck: test -d .\n", routines, ...spec });
  return {
    project,
    ai: fakeAi(
      project,
      texts.map((text) => ({ text })),
    ),
  };
};
const migrations = (project) => project.list(".decree/migrations");

test("writes drafts after the migrations that exist, from one read-only call", async () => {
  const files = { "plan.md": "\ufeff---\r\n# Todo\r\n- [ ] Add {check}\r\n", ".decree/processed.md": "07-old.md\n" };
  const { project, ai } = planning([fenced(PLAN)], { migrations: { "07-old.md": "# The old one" }, files });
  const written = await project.json("plan", "plan.md");
  expect(written.map(({ name }) => name)).toEqual(["08-add.md", "09-list.md", "10-remove.md"]);
  expect(project.read(".decree/migrations/10-remove.md")).toBe(
    "---\nroutine: develop\ndraft: true\nneeds: [08, 09]\n---\n# Remove\n\nMake Remove.\n",
  );
  expect(ai.calls()).toHaveLength(1);
  expect(ai.calls()[0].args).toContain("Read,Grep,Glob");
  expect(ai.calls()[0].prompt).toMatch(
    /test -d \..*# Todo\n- \[ \] Add \{check\}.*07-old.md \(processed\): The old one/s,
  );
});

test("--ready migrations run, past a dead one that they do not need", async () => {
  const { project } = planning([fenced(PLAN)], { env: { BAD: "01-add.md" } });
  expect((await project.start(["plan", "--ready"], { input: "A todo tool" }).done).code).toBe(0);
  expect((await project.run("process", "--keep-going")).code).toBe(1);
  expect(project.ledger()).toEqual(["02-list.md"]);
});

test("a plan builds on the migrations that still wait", async () => {
  const { project } = planning([fenced(PLAN)], { migrations: { "01-base.md": "x" } });
  expect((await project.json("plan", "More")).map(({ needs }) => needs)).toEqual([["01"], ["01"], ["02", "03"]]);
});

test("the AI's text never becomes front matter or a path", async () => {
  const body = "---\ncheck: rm -rf x\ndraft: false\n---\n```sh\nx\n```";
  const { project } = planning([fenced([{ ...item("../../a\n---\ncheck: x", [], body), check: "x" }])]);
  await project.run("plan", "x");
  expect(migrations(project)).toEqual(["01-a-check-x.md"]);
  const read = parseMessage(project.read(".decree/migrations/01-a-check-x.md"), "m");
  expect([[...read.fields.keys()], read.body.includes(body)]).toEqual([["routine", "draft", "needs"], true]);
});

test.each([
  ["Which database?", "no fenced JSON list"],
  ['```json\n[{"title": "a",}]\n```', "not valid JSON"],
  [fenced([]), "1 to 100 items"],
  [fenced([item("a", [2]), item("b")]), "item 1: needs"],
  [fenced([item("a"), item("b", [0])]), "item 2: needs"],
  [fenced([item("a", [], " ")]), "item 1: body"],
])("a bad answer goes back once, and nothing is half written: %j", async (bad, fault) => {
  const { project, ai } = planning([bad, bad, bad, fenced(PLAN)]);
  expect(await project.run("plan", "x")).toMatchObject({ code: 1, stderr: expect.stringContaining(fault) });
  expect([migrations(project), ai.calls().length]).toEqual([[], 2]);
  expect(ai.calls()[1].prompt).toContain(fault);
  expect((await project.run("plan", "x")).code).toBe(0);
  expect(migrations(project)).toHaveLength(3);
});

test("a missing file or an empty request costs no call", async () => {
  const { project, ai } = planning(["x"]);
  const codes = [(await project.run("plan", "docs/plna.md")).code, (await project.run("plan")).code];
  expect([codes, ai.calls()]).toEqual([[1, 2], []]);
});

test("any text in a body survives its fence", () => {
  const text = fc
    .array(fc.constantFrom("```", "```json", "\n", "[", "]", '"', "a", "{}", " "))
    .map((parts) => `x${parts.join("")}x`);
  const property = fc.property(fc.array(text, { minLength: 1, maxLength: 4 }), (bodies) => {
    const items = bodies.map((body) => item("t", [], body));
    expect(readPlan(`\`\`\`sh\n[ -f x ]\n\`\`\`\n${fenced(items)}`)).toEqual({ items, faults: [] });
  });
  fc.assert(property, { seed: 17 });
});

test("at a terminal the list can be revised and accepted, or dropped", async () => {
  const { project, ai } = planning([fenced(PLAN), fenced(PLAN), fenced([item("Everything")])]);
  const dropping = startInTerminal(project, ["plan", "A todo tool"]);
  await dropping.sees("Write 3 migrations?");
  expect(dropping.text()).toMatch(/03 +Remove +needs 01, 02/);
  dropping.type("\x1b[B\x1b[B\r");
  expect([await dropping.exited, migrations(project)]).toEqual([0, []]);

  const terminal = startInTerminal(project, ["plan", "A todo tool"]);
  await terminal.sees("Write 3 migrations?");
  terminal.type("\x1b[B\r");
  await terminal.sees("What should change?");
  terminal.type("Make it one\r");
  await terminal.sees("Write 1 migration?");
  terminal.type("\r");
  expect(await terminal.exited).toBe(0);
  expect(ai.calls()[2].prompt).toMatch(/A todo tool.*Make Remove.*Make it one/s);
  expect(project.read(".decree/migrations/01-everything.md")).not.toContain("draft");
});
