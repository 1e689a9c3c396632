import { expect, test } from "bun:test";
import { makeProject } from "../support/project.ts";

test.each(["-v", "--version", "--no-color --version"])("%s prints the version alone", async (args) => {
  const result = await makeProject({ bare: true }).run(...args.split(" "));
  expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/^decree \d+\.\d+\.\d+\n$/), stderr: "" });
});

test("--help lists the commands, and a command's help its flags", async () => {
  const project = makeProject({ bare: true });
  expect((await project.run("-h")).stdout).toMatch(/Usage:[\s\S]*Commands:[\s\S]*routine-sync/);
  expect((await project.run("skip", "--help")).stdout).toContain("--through");
});

test.each([
  [["proces"], "error: unknown command 'proces'\n  Did you mean 'process'?\n"],
  [["process", "--dry-rn"], "error: unknown flag '--dry-rn'\n  Did you mean '--dry-run'?\n"],
  [["status", "now"], "error: unexpected argument 'now'\n  Run `decree status --help` for its usage.\n"],
  [["skip"], "error: missing NAME\n  Run `decree skip --help` for its usage.\n"],
  [["skill", "--scope", "all"], "error: invalid value 'all' for --scope\n  Choose from: project, user.\n"],
  [
    ["send", "--routine", "--json"],
    "error: --routine needs a value: NAME\n  Run `decree send --help` for its usage.\n",
  ],
])("%j is a usage error", async (args, stderr) => {
  expect(await makeProject().run(...args)).toMatchObject({ code: 2, stdout: "", stderr });
});

test("an agent's name in place of a command, as letsdo took it, is shown the way", async () => {
  const { code, stderr } = await makeProject({ bare: true, files: { "agents/dev.md": "Work." } }).run("dev");
  expect([code, stderr]).toEqual([2, "error: unknown command 'dev'\n  To start that agent, run `decree agent dev`.\n"]);
});
