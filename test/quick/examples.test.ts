import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { EXAMPLES } from "../../src/cli/examples.ts";
import { fakeAi } from "../support/fake-ai.ts";
import { makeProject, repoRoot } from "../support/project.ts";

test.each(fs.readdirSync(join(repoRoot, "examples")))(
  "the binary holds all of the example %s, ready to run",
  async (name) => {
    const project = makeProject({ bare: true, programs: { claude: "exit 1" } });
    await project.sh("git init -q");
    expect((await project.run("init", "--example", name)).code).toBe(0);
    const root = join(repoRoot, "examples", name);
    const files = [...new Bun.Glob("**").scanSync({ cwd: root, dot: true })];
    for (const file of files) expect(project.read(file)).toBe(fs.readFileSync(join(root, file), "utf8"));
    // npm leaves these out of a package.
    expect(files.filter((file) => file.endsWith(".gitignore"))).toEqual([]);
    expect(EXAMPLES[name].summary).toMatch(/^.{5,60}$/);
    // A migration whose front matter is damaged would go to the default routine.
    for (const file of files.filter((each) => /^\.decree\/(migrations|cron)\//.test(each))) {
      expect(project.read(file)).toMatch(/^---\n(\w+: .*\n)+---\n/);
    }
    expect(await project.run("process", "--dry-run")).toMatchObject({ code: 0, stderr: "" });
  },
);

test("the demo runs in order, through a chain, and past a failed check, with no AI tool", async () => {
  const project = makeProject({ bare: true });
  expect(await project.run("init", "--example", "demo")).toMatchObject({ code: 0, stderr: "" });
  const { code, stdout } = await project.run("process");
  expect(code).toBe(0);
  expect(stdout.match(/(?<=\(attempt )\d.* via \w+/g).map((step) => step.replace("/3) via", ""))).toEqual([
    "1 index",
    "1 pages",
    "1 render",
    "1 render",
    "1 render",
    "1 publish",
    "2 publish",
  ]);
  expect(project.read(`${project.runDir("03-publish-0")}/routine.log`)).toContain(
    "dead link: setup.html -> deploy.html",
  );
  expect(project.list("public")).toEqual(["index.html", "releases.html", "setup.html", "welcome.html"]);
  expect(project.read("public/setup.html")).toContain('<a href="releases.html">ship a change</a>');
  expect((await project.run("process")).stdout).toContain("Processed 0 migrations");
});

test("the creative example draws offline, or with the image tool that is named, and lands as one commit", async () => {
  const project = makeProject({ bare: true, programs: { paint: 'echo "$3 $(cat "$1")" > "$2.png"' } });
  fakeAi(project, [{ text: "Fog." }]);
  await project.sh('git init -q && "$DECREE" init --example creative-pipeline && git add -A && git commit -qm Start');
  expect((await project.run("process")).code).toBe(0);
  const { stdout } = await project.sh("git show --name-only --format= HEAD -- art; git status --porcelain");
  expect(stdout).toBe("art/lighthouse/image.svg\nart/lighthouse/prompt.txt\nart/lighthouse/research.md\n");
  await project.run("send", "--routine", "research", "--set", "size=8x8", "An orchard");
  expect((await project.start(["process"], { env: { IMAGE_TOOL: "paint" } }).done).code).toBe(0);
  expect(project.list("art/an-orchard")).toEqual(["image.png", "prompt.txt", "research.md"]);
  expect(project.read("art/an-orchard/image.png")).toBe("8x8 Fog.\n");
});
