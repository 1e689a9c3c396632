import { expect, test } from "bun:test";
import fc from "fast-check";
import { tableRows } from "../../src/cli/terminal.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, startInTerminal } from "../support/project.ts";

async function linesAt(cols, project, args, lastWords) {
  const screen = startInTerminal(project, args, { cols });
  await screen.sees(lastWords);
  await screen.exited;
  return screen.text().split("\r\n");
}

const wordsOf = (text) => text.split(/\s+/).filter(Boolean);

test.each([50, 80])("status fits %d columns, loses no word and breaks no command", async (cols) => {
  const project = makeProject({
    config: "ai: {tool: claude}\ncheck: 'false'\nmax_retries: 2",
    routines: { develop: "decree ai go" },
    migrations: { "01-billing.md": "a\n" },
  });
  fakeAi(project, [{}]);
  await project.run("process");
  const lines = await linesAt(cols, project, ["status"], "`decree skip 01-billing.md`.");
  const piped = (await project.run("status")).stdout;
  expect(lines.filter((line) => line.length > cols)).toEqual([]);
  expect(wordsOf(lines.join("\n"))).toEqual(wordsOf(piped));
  expect(lines.filter((line) => line.split("`").length % 2 === 0)).toEqual([]);
  expect(piped).toMatch(/01-billing-0 +develop +dead +01-billing.md .*tokens/);
});

test("init's report fits 50 columns", async () => {
  const lines = await linesAt(50, makeProject({ bare: true }), ["init", "--ai", "claude"], "run what is pending");
  const report = lines.slice(lines.indexOf("Decree initialized successfully."));
  expect(report.filter((line) => line.length > 50)).toEqual([]);
  expect(report).toContain("    or write one yourself");
});

test("a table of short words fits any width and keeps them in order", () => {
  const cell = fc.array(fc.stringMatching(/^[a-z]{1,12}$/), { maxLength: 6 }).map((words) => words.join(" "));
  const table = fc.array(fc.array(cell, { minLength: 1, maxLength: 5 }), { maxLength: 4 });
  fc.assert(
    fc.property(table, fc.integer({ min: 20, max: 120 }), (rows, width) => {
      const text = tableRows(rows, "  ", width).join("\n");
      expect(text.split("\n").filter((line) => line.length > width)).toEqual([]);
      expect(wordsOf(text)).toEqual(wordsOf(rows.flat().join(" ")));
    }),
    { numRuns: 2000 },
  );
});
