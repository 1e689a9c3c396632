import { expect, test } from "bun:test";
import fc from "fast-check";
import { sortByBytes } from "../../src/os/files.ts";
import { nextMigrationName } from "../../src/project/migrations/numbering.ts";
import { makeProject } from "../support/project.ts";

test("writes a draft and prints only its path", async () => {
  const project = makeProject({ routines: { develop: "true" } });
  const result = await project.run("new", "Café:", "add {title} & $HOME/../x", "--routine", "Develop.sh");
  const path = ".decree/migrations/01-café-add-title-home-x.md";
  expect(result).toMatchObject({ code: 0, stdout: `${path}\n`, stderr: "" });
  expect(project.read(path)).toStartWith("---\nroutine: develop\ndraft: true\n---\n# Café: add {title} & $HOME/../x\n");
});

test("the path works from the folder where it was printed", async () => {
  const project = makeProject({ files: { "src/a": "" } });
  expect((await project.sh('cd src && cat "$($DECREE new "?!")"')).stdout).toContain("# ?!");
  expect(project.list(".decree/migrations")).toEqual(["01-migration.md"]);
});

test("a processed migration's number is not used again after its file is deleted", async () => {
  const project = makeProject({
    migrations: { "01-a.md": "a" },
    files: { ".decree/processed.md": "01-a.md\n02-b.md" },
  });
  expect((await project.json("new", "c")).name).toBe("03-c.md");
});

test("an unknown routine or an empty title writes nothing", async () => {
  const project = makeProject({ routines: { develop: "true" } });
  const [misspelt, empty] = [await project.run("new", "x", "--routine", "devlop"), await project.run("new", " ")];
  expect([misspelt.code, empty.code]).toEqual([1, 2]);
  expect(misspelt.stderr).toContain("Did you mean 'develop'?");
  expect(project.list(".decree/migrations")).toEqual([]);
});

test("says when the new one will not run last", async () => {
  const { stderr } = await makeProject({ migrations: { "add-2fa.md": "", "01-a.md": "" } }).run("new", "b");
  expect(stderr).toContain("02-b.md sorts before add-2fa.md");
});

test.each([
  ["09-a.md", "10-x.md"],
  ["0041_a.spec.md", "0042_x.spec.md"],
  ["03b-a.md", "04-x.md"],
  ["07.md", "08-x.md"],
  ["V3__a.md", "V4__x.md"],
  ["spec-01-a.md", "spec-02-x.md"],
  ["20270102093000123456-a.md", "20270102093000123457-x.md"],
  ["9-a.md", "910-x.md"],
  ["99-a.md", "99100-x.md"],
  ["99100-a.md", "99101-x.md"],
  ["99_a.md", "99z100_x.md"],
  ["99z100_a.md", "99z101_x.md"],
])("%s is followed by %s", (last, next) => {
  expect(nextMigrationName(["README.md", last], "x").name).toBe(next);
});

test("however many are added, byte order is the order of writing", () => {
  const first = fc.tuple(
    fc.constantFrom("", "V", "spec-"),
    fc.stringMatching(/^[0189]{1,3}$/),
    fc.constantFrom("-", "_", " ", "__"),
  );
  const slugs = fc.array(fc.stringMatching(/^[a-z0-9é]{1,3}$/), { minLength: 100, maxLength: 130 });
  fc.assert(
    fc.property(first, slugs, (parts, added) => {
      const names = [`${parts.join("")}a.md`];
      for (const slug of added) names.push(nextMigrationName(names, slug).name);
      expect(sortByBytes([...new Set(names)])).toEqual(names);
    }),
    { seed: 1, numRuns: 60 },
  );
});

const NOW = new Date(2027, 2, 9, 8, 5, 7).getTime();

test.each([
  ["2024-01-15-a.md", "2027-03-09-x.md"],
  ["2024-01-15.md", "2027-03-09-x.md"],
  ["20240131_a.spec.md", "20270309_x.spec.md"],
  ["20240115103000_a.md", "20270309080507_x.md"],
  ["2024-01-15-1030-a.md", "2027-03-09-0805-x.md"],
  ["2024-01-15-10-things.md", "2027-03-09-x.md"],
  ["V2024_01_15__a.md", "V2027_03_09__x.md"],
  ["2027-03-09-a.md", "2027-03-09-x.md"],
  ["2027-03-09-y.md", "2027-03-09b-x.md"],
  ["2031-01-01-a.md", "2031-01-01b-x.md"],
  ["2024-a.md", "2025-x.md"],
  ["20249999-a.md", "20250000-x.md"],
])("on 9 March 2027, %s is followed by %s", (last, next) => {
  expect(nextMigrationName(["README.md", last], "x", NOW).name).toBe(next);
});

test.each(["2027-03-09-z.md", "V20270309__z.md", "20270309080507_z.md"])(
  "a busy day after %s stays in order",
  (first) => {
    const names = [first];
    while (names.length < 80) names.push(nextMigrationName(names, "x", NOW).name);
    expect(sortByBytes([...new Set(names)])).toEqual(names);
  },
);

test("dated migrations go on with today's date", async () => {
  const before = new Date().toISOString().slice(0, 10);
  const { name } = await makeProject({ migrations: { "2024-01-15-a.md": "a" } }).json("new", "b");
  expect([before, new Date().toISOString().slice(0, 10)].map((day) => `${day}-b.md`)).toContain(name);
});

test("a dash takes the body from stdin, with its own front matter", async () => {
  const project = makeProject();
  await project.start(["new", "Add it", "-"], { input: "\ufeff---\r\ncheck: ! false\r\n---\r\nThe body.\r\n" }).done;
  await project.start(["new", "Next", "-", "--ready"], { input: "# Next\nMore." }).done;
  expect((await project.run("new", "Empty", "-")).code).toBe(2);
  expect(project.list(".decree/migrations").map((name) => project.read(`.decree/migrations/${name}`))).toEqual([
    '---\ncheck: "! false"\ndraft: true\n---\n# Add it\n\nThe body.\n',
    "# Next\nMore.\n",
  ]);
});

test("the template suits the routine", async () => {
  const project = makeProject({ config: "default_routine: paint\n", routines: { paint: "", develop: "" } });
  const textOf = async (...args) => project.read((await project.run("new", "x", ...args)).stdout.trim());
  const plain = await textOf();
  expect([plain.includes("paint: Does a test's work."), plain.includes("Acceptance")]).toEqual([true, false]);
  expect(await textOf("--routine", "develop")).toContain("Acceptance");
});
