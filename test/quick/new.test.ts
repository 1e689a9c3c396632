import { expect, test } from "bun:test";
import fc from "fast-check";
import { sortByBytes } from "../../src/os/files.ts";
import { nextMigrationName } from "../../src/project/numbering.ts";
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
