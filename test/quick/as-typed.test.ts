import { expect, test } from "bun:test";
import fc from "fast-check";
import { parseConfig } from "../../src/project/config/load.ts";
import { composeMessage, formatMessage, parseMessage } from "../../src/project/messages/message.ts";
import { parseTask } from "../../src/sources/backlog/tasks.ts";
import { makeProject, message, startInTerminal, waitFor } from "../support/project.ts";

const COMMANDS = [
  "! grep -q TODO f",
  '! grep -q "a: b #1" f',
  "[ -f x ]",
  '[ "$(cat x)" = y ] && [ ! -e z ]',
  "[[ -s x ]]",
  "{ make; make test; }",
  'grep -q "done #1" f',
  "grep -q 'status: done' f",
  '"./my tests" --all',
];

test.each(COMMANDS)("%s means what was typed, in every key that holds a command", (command) => {
  for (const end of ["\n", "  \r\n", " # why\n"]) {
    const line = (key) => `${key}: ${command}${end}`;
    const text = `${line("check")}${line("setup")}ai:\n  ${line("command")}routines:\n  a:\n    ${line("Check")}`;
    const { check, setup, ai, routines } = parseConfig(text).config;
    expect([check, setup, ai.command, routines.a.check]).toEqual(Array(4).fill(command));
    const read = parseMessage(`---\n${line("check")}---\n`, "m");
    expect(parseMessage(formatMessage(read), "m").fields.get("check").value).toBe(command);
  }
});

test.each([
  "check:\n  ! grep -q TODO f\n",
  "check: ! grep -q\n  TODO f\n",
  "check: [npm test, npm run lint]\n",
  'check: [ "npm test" ]\n',
  "check: [-f x]\n",
  "check:\n  - npm test\n",
  "routines: {a: {check: ! grep x f}}\n",
  "ai:\n  check: npm test\n",
])("%j is refused, since it would not mean what was typed", (yaml) => {
  expect(() => parseConfig(yaml)).toThrow();
  expect(() => parseMessage(`---\n${yaml}---\n`, "m")).toThrow();
});

test("lines inside a block of text, and YAML's own forms, stay as they are", () => {
  const { fields } = parseMessage("---\nnote: |\n  check: ! a\n  b: {c}.d\ncheck: !!str x\nsetup: [a, b]\n---\n", "m");
  expect([...fields.values()].map(({ value }) => value)).toEqual(["check: ! a\nb: {c}.d\n", "x", '["a","b"]']);
});

test("a check of shell words is read as typed, or refused", () => {
  const word = fc.constantFrom(
    "!",
    "[",
    "]",
    "-f",
    "x",
    "&&",
    "|",
    "'a: b'",
    '"c #d"',
    "{",
    "};",
    "$x",
    "a:",
    "[[",
    "]]",
  );
  const property = fc.property(fc.array(word, { minLength: 2, maxLength: 6 }), (words) => {
    const command = words.join(" ");
    let read = command;
    try {
      read = parseMessage(`---\ncheck: ${command}\n---\n`, "m").fields.get("check").value;
    } catch (error) {
      expect(error.problem.line).toBe(2);
    }
    expect(read).toBe(command);
  });
  fc.assert(property, { seed: 17, numRuns: 1000 });
});

test("a negated check fails unfinished work, and the registry is still kept in step", async () => {
  const project = makeProject({
    config:
      "check: '! test -e never'\nmax_retries: 1\nroutines:\n  develop:\n    check: [ -f f ] && ! grep -q TODO f\n",
    routines: { develop: 'echo "$text" > f', other: "" },
    migrations: { "1.md": message({ text: "ok" }), "2.md": message({ text: "TODO", check: "! grep -q TODO f" }) },
  });
  expect((await project.run("process")).code).toBe(1);
  expect(project.ledger()).toEqual(["1.md"]);
  expect(project.read(".decree/config.yml")).toEndWith("! grep -q TODO f\n  other:\n    enabled: true\n");
});

test.each([
  ["ai:\n  tool: claude\n  check: npm test\n", 3, "to the start of its line, or under routines.NAME"],
  ["model: opus\n", 1, "under ai"],
  ["\nbeforeEach: x\n", 2, "under hooks"],
  ["routines:\n  a:\n    max_cost: 3\n", 3, "under budget"],
])("a known key in the wrong place is an error: %j", async (config, line, place) => {
  const { code, stderr } = await makeProject({ config }).run("process");
  expect([code, stderr]).toEqual([1, expect.stringMatching(`config.yml:${line}: .* wrong place.*\n.*${place}`)]);
});

test("values in curly quotes are named", () => {
  const [warning] = parseConfig("ai:\n  allow: [node, “npm test”]\n").warnings;
  expect(warning).toMatchObject({ line: 2, cause: expect.stringContaining("“npm test” is in curly quotes") });
  expect(parseMessage("---\nskills: [a, ‘ui’]\n---\n", "m").warnings[0].cause).toContain("skills ‘ui’ is in curly");
  const { warning: ofTask } = parseTask("---\nid: TASK-1\nassignee:\n  - “@dev”\n---\n", "t.md");
  expect(ofTask.cause).toContain("the assignee “@dev” is in curly quotes");
});

test.each([
  "---\n# Export\n\n- CSV\n- JSON\n\n---\nMore.\n",
  "---\n# Export\n---\nMore.\n",
  "---\n\n## Export\nRequirements:\n- CSV\n\n## Later\nGoal: speed\n---\n",
  "---\r\nThe export must do all of this:\r\n- CSV\r\n---\r\n",
  "---\n1. Read: the file\n2. Write\n---\n",
  "---\n# Export\n\nNo other rule follows.\n",
  "Posts get this header:\n\n```\n---\ndraft: true\n---\n```\n",
])("%j is all body", (text) => {
  expect(parseMessage(text, "m")).toMatchObject({ body: text, warnings: [], fields: new Map() });
});

test.each(["# a note\nlevel: 3", "# Note\nDraft: no", "Due date: May", "# routine: x", "{level: 3}"])(
  "%j is still front matter",
  (yaml) => expect(parseMessage(`---\n${yaml}\n---\nx`, "m").body).toBe("x"),
);

test.each([
  ["—\ndraft: true\n—\n# Plan\n", '"—" is not the three hyphens'],
  ["–––\r\nroutine: develop\r\nDraft: Yes\r\n–––\r\n", "is not the three hyphens"],
  ["+++\ndraft = true\n+++\n", "is not the three hyphens"],
  ["---\ndraft: true\n# Plan\n\nDo it.\n", "never closed"],
  ["---\ndraft: true\n—\nDo it.\n", "never closed"],
  ["---\ncheck: npm test\nDo it.\n", "never closed"],
  ["# Plan\n---\ndraft: true\n---\n", "does not open the file"],
  ["draft: true\n\n# Plan\n", "does not open the file"],
])("a draft or a check in broken front matter stops: %j", async (text, cause) => {
  const project = makeProject({ routines: { develop: "" }, migrations: { "1.md": text } });
  expect(await project.run("process")).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  expect(project.runs()).toEqual([]);
  // Given as a body, the same text stays one.
  expect(parseMessage(formatMessage(composeMessage("m", {}, text)), "m").body).toBe(text);
});

test.each([
  [{ "pnpm-workspace.yaml": "" }, "pnpm test"],
  [{ "yarn.lock": "" }, "yarn test"],
  [{ "package.json": '{"packageManager": "pnpm@10.0.0"}' }, "pnpm test"],
])("init in a package of a workspace proposes its package manager", async (files, check) => {
  const manifest = { "packages/api/package.json": '{"scripts": {"test": "x"}}' };
  const project = makeProject({ bare: true, files: { ...files, ...manifest } });
  await project.start(["init", "--ai", "claude"], { cwd: "packages/api" }).done;
  expect(parseConfig(project.read("packages/api/.decree/config.yml")).config.routines.develop.check).toBe(check);
});

test("SIGTERM in a picker gives the cursor back", async () => {
  const terminal = startInTerminal(makeProject({ routines: { a: "", b: "" } }), ["routine"]);
  await terminal.sees("Which routine?");
  terminal.kill("SIGTERM");
  expect(await terminal.exited).toBe(143);
  const isShown = () => terminal.raw().lastIndexOf("\x1b[?25h") > terminal.raw().lastIndexOf("\x1b[?25l");
  // The terminal's last bytes may come after the exit.
  await Bun.sleep(50);
  expect(await waitFor(isShown)).toBe(true);
});
