import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, message } from "../support/project.ts";

const prompt = (fields, body = "Do the step.\n") => message({ description: "Does a step.", ...fields }, body);
const withRoutines = (markdown, { files, ...spec } = {}) =>
  makeProject({
    config: "ai: {tool: claude}\n",
    ...spec,
    files: {
      ...Object.fromEntries(Object.entries(markdown).map(([name, text]) => [`.decree/routines/${name}.md`, text])),
      ...files,
    },
  });
const answers = (project, ...texts) =>
  fakeAi(
    project,
    texts.map((text) => ({ text })),
  );
const idea = (fields = {}) => ({ "01-van.md": message({ routine: "a", ...fields }, "A repair van.\n") });

test("four steps with no bash and no git carry a field and the first answer to the last", async () => {
  const project = withRoutines(
    {
      a: prompt({ next: "b", read_only: true, model: "small" }, "Size the market in {city}. Keep {braces}.\n"),
      b: prompt({ next: "[c]", output: "{chain_dir}/b.txt" }),
      c: prompt({ next: "D.md", output: "{name}.md" }),
      d: prompt({ output: "reports/{city}/{name}.md" }, "Decide.\n"),
    },
    { migrations: idea({ city: "Linz" }) },
  );
  const ai = answers(project, "First $(answer) {city}", "Second", "Third", "---\nLast");
  expect(await project.run("process")).toMatchObject({ code: 0, stderr: "" });
  const [first, , , last] = ai.calls();
  expect(first.prompt).toContain("Size the market in Linz. Keep {braces}.");
  expect(first.args.join(" ")).toMatch(/--tools Read,Grep,Glob.*--model small/);
  expect(last.prompt).toMatch(/city: Linz.*A repair van.*First \$\(answer\) \{city\}.*Second.*Third.*Decide/s);
  expect(project.read("reports/Linz/01-van.md")).toBe("---\nLast\n");
  expect([project.read("01-van.md"), project.read(`${project.runDir("-0")}/b.txt`)]).toEqual(["Third\n", "Second\n"]);
  expect(project.ledger()).toEqual(["01-van.md"]);
});

test("bash and markdown steps share a folder, and the first message's fields", async () => {
  const project = withRoutines(
    { a: prompt({ next: "middle" }), c: prompt({ next: "end" }) },
    {
      routines: {
        middle: 'echo kept > "$DECREE_CHAIN_DIR/x"; decree send --inherit --routine c --set size=big "Own words"',
        end: 'cat "$DECREE_CHAIN_DIR"/{x,answers/a.md,answers/c.md} > notes; echo "$city $size ${check-}" >> notes',
      },
      migrations: idea({ city: "Linz", size: "small", check: "true" }),
    },
  );
  const ai = answers(project, "One", "Two");
  expect((await project.run("process")).code).toBe(0);
  expect(ai.calls()[1].prompt).toMatch(/A repair van.*size: big.*Own words.*One/s);
  expect(project.lines("notes")).toEqual(["kept", "One", "Two", "Linz small "]);
  expect((await project.run("send", "--inherit", "x")).code).toBe(2);
});

test("in a worktree the outputs land with the chain, as one commit, or not at all", async () => {
  const project = withRoutines(
    { a: prompt({ next: "b", output: "out/a.md" }), b: prompt({ output: "private/{name}.md" }) },
    {
      config: "ai: {tool: claude}\nworkspace: worktree\nmax_retries: 1\n",
      migrations: idea(),
      files: { ".gitignore": "private/\n.decree/runs\n.decree/inbox\n.decree/outbox\n" },
    },
  );
  await project.sh("git init -q && git add -A && git commit -qm start");
  const ai = fakeAi(project, [{ text: "One" }, { error: "Bad request" }, { text: "Two" }]);
  expect((await project.run("process")).code).toBe(1);
  expect(project.exists("out")).toBe(false);
  await project.run("retry");
  expect((await project.run("process")).code).toBe(0);
  expect((await project.sh("git rev-list --count HEAD; git show HEAD:out/a.md")).stdout).toBe("2\nOne\n");
  expect((await project.sh("git log -1")).stdout).toContain("Wrote out/a.md: One");
  expect([project.read("private/01-van.md"), ai.calls().length]).toEqual(["Two\n", 3]);
});

test.each([
  [{ output: "../x.md" }, "outside the project"],
  [{ output: "/tmp/x.md" }, "outside the project"],
  [{ output: "~/x.md" }, "outside the project"],
  [{ output: "link/x.md" }, "outside the project"],
  [{ output: ".decree/processed.md" }, "decree's own files"],
  [{ output: "{message_dir}/run.json" }, "decree's own files"],
  [{ next: "nope" }, "next: routine not found: nope"],
  [{ next: "a" }, "loop: b → a → b"],
  [{ ouput: "x.md" }, 'did you mean "output"'],
  [{ check: "false" }, "check does nothing here"],
  [{ tool: "clippy" }, "tool must be one of"],
])("a later step with %j is refused before any call, and by verify", async (fields, cause) => {
  const project = withRoutines({ a: prompt({ next: "b" }), b: prompt(fields) }, { migrations: idea() });
  fs.symlinkSync(project.home, project.path("link"));
  const ai = answers(project, "x");
  expect(await project.run("verify")).toMatchObject({ code: 3, stdout: expect.stringContaining(cause) });
  const { code, output } = await project.run("process");
  expect([code, ai.calls(), project.ledger()]).toEqual([1, [], []]);
  expect(output).toContain(cause.replace("b → a → b", "a → b → a"));
});

test.each([
  [{ city: "../../x" }, "outside the project"],
  [{}, 'needs the field "city"'],
])("a message with %j cannot steer the output", async (fields, cause) => {
  const project = withRoutines({ a: prompt({ output: "out/{city}.md" }) }, { migrations: idea(fields) });
  const ai = answers(project, "x");
  expect(await project.run("process")).toMatchObject({ code: 1, output: expect.stringContaining(cause) });
  expect(ai.calls()).toEqual([]);
});

test("a limit and a failed check each lead to one follow-up, and the AI's own file is kept", async () => {
  const project = withRoutines(
    { a: prompt({ next: "note", output: "a.md" }) },
    { routines: { note: "echo ran >> notes" }, migrations: idea({ check: "grep -q Good a.md" }) },
  );
  const ai = fakeAi(project, [{ text: "Bad" }, { limit: 1 }, { write: { "a.md": "Good" }, text: "I wrote it." }]);
  expect((await project.run("process")).code).toBe(0);
  expect(ai.calls()[1].prompt).toContain("the check failed");
  expect([project.read("a.md"), project.lines("notes")]).toEqual(["Good\n", ["ran"]]);
});

test("it stands wherever a script can: listed, routed to, shared, completed, and as a hook", async () => {
  const saved = `\ufeff---\nDescription: Research: the market\nRead-Only: yes\noutput: {topic}.md\n---\nLook.\n`;
  const project = withRoutines(
    { a: saved.replaceAll("\n", "\r\n"), README: "# Our routines\n", last: prompt({ output: "last.md" }) },
    {
      config: `ai: {tool: claude}\ncommands: {ai_router: "echo {prompt} > asked; echo team"}\nhooks: {afterAll: last}
routine_source: shared\nshared_routines: {team: {enabled: true}}\n`,
      files: { "shared/team.md": prompt({ output: "{name}.txt" }), ".decree/router.md": "{routines}" },
      inbox: { "note.md": "Anything.\n" },
    },
  );
  answers(project, "Shared", "Hooked");
  expect(await project.json("routine", "a")).toMatchObject({
    description: "Research: the market",
    parameters: [{ name: "topic" }],
  });
  expect((await project.run("completions", "--names", "routine")).stdout).toBe("a\nlast\nteam\n");
  expect([(await project.run("verify")).code, (await project.run("process")).code]).toEqual([0, 0]);
  expect(project.read("asked")).toContain("**a**: Research: the market");
  expect([project.read("note.txt"), project.read("last.md")]).toEqual(["Shared\n", "Hooked\n"]);
  expect((await project.run("doctor")).stdout).toContain("2 routines ready");
});

test("a script that follows gets the answers from decree context, with secrets masked", async () => {
  const key = "sk-0123456789abcdefghij";
  const project = withRoutines(
    { a: prompt({ next: "[note, b]" }), b: prompt({}) },
    { routines: { note: "decree context > notes" }, migrations: idea(), env: { SHOP_API_KEY: key } },
  );
  const ai = answers(project, `The design, with ${key}`);
  expect((await project.run("process")).code).toBe(0);
  for (const text of [project.read("notes"), ai.calls()[1].prompt]) expect(text).toContain("The design, with [masked");
});
