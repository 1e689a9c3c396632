import { expect, test } from "bun:test";
import { COMMANDS } from "../../src/cli/table.ts";
import { makeProject } from "../support/project.ts";

const namesIn = async (project, kinds, options) =>
  (await project.start(["completions", "--names", kinds], options).done).output.split("\n").slice(0, -1);

test.each(["bash", "zsh", "fish"])("the %s script has every command and flag", async (shell) => {
  const { code, stdout } = await makeProject({ bare: true }).run("completions", shell);
  const words = new Set(stdout.match(/\w[\w-]*/g));
  const wanted = COMMANDS.flatMap(({ name, flags }) => [name, ...Object.keys(flags ?? {})]);
  expect([code, wanted.filter((word) => !words.has(word))]).toEqual([0, []]);
});

test("names come from the project, from any folder in it, and nothing is written", async () => {
  const config = "routines:\n  off:\n    enabled: false\n";
  const project = makeProject({
    config,
    routines: { off: "", "deploy/staging": "" },
    migrations: { "02-100%s.md": "", "01-a.md": "", ".01-a.md.swp": "", "03-\x1b[2J.md": "", "04-\n.md": "" },
    files: { ".decree/outbox/dead/deep.md": "", "src/a": "" },
  });
  const names = await namesIn(project, "routine,migration,dead,run", { cwd: "src" });
  expect(names).toEqual(["deploy/staging", "01-a.md", "02-100%s.md", "deep"]);
  expect(project.read(".decree/config.yml")).toBe(config);
  expect(project.list(".decree")).toEqual(["config.yml", "migrations", "outbox", "routines"]);
});

test("a broken config, or no project, prints no error at the prompt", async () => {
  expect(await namesIn(makeProject({ config: "a: [", routines: { work: "" } }), "routine")).toEqual(["work"]);
  expect(await namesIn(makeProject({ bare: true }), "routine,migration,run,dead,prompt,agent")).toEqual([]);
});

test.each([
  [[], "missing SHELL"],
  [["--names", "routines"], "invalid value 'routines' for --names"],
])("completions %j is a usage error", async (args, cause) => {
  const result = await makeProject().run("completions", ...args);
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});
