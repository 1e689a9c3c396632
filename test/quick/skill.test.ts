import { expect, test } from "bun:test";
import { makeProject, startInTerminal } from "../support/project.ts";

const install = (project, scope, target, ...more) =>
  project.run("skill", "--scope", scope, "--target", target, ...more);
const COPILOT = ".github/copilot-instructions.md";

test.each([
  ["project", "claude", ".claude/skills/decree/SKILL.md"],
  ["user", "claude", "../home/.claude/skills/decree/SKILL.md"],
  ["project", "agents", ".agents/skills/decree/SKILL.md"],
  ["user", "agents", "../home/.agents/skills/decree/SKILL.md"],
])("%s scope for %s installs once, and overwrites an edit only by force", async (scope, target, path) => {
  const project = makeProject();
  expect((await install(project, scope, target)).stdout).toBe(`Installed: ${project.path(path)}\n`);
  const skill = project.read(path);
  expect(skill).toMatch(/^---\nname: decree\ndescription: .*Given\/When\/Then/s);

  project.write(path, skill.replaceAll("\n", "\r\n"));
  expect((await install(project, scope, target)).stdout).toStartWith("Already up to date");

  project.write(path, "mine");
  const refused = await install(project, scope, target);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/conflict.*--force/s) });
  expect(project.read(path)).toBe("mine");
  expect((await install(project, scope, target, "--force")).stdout).toStartWith("Overwrote");
  expect(project.read(path)).toBe(skill);
});

test("for copilot, only decree's own section is ever written", async () => {
  const project = makeProject({ files: { [COPILOT]: "# Ours\nUse tabs." } });
  expect((await install(project, "project", "copilot")).stdout).toStartWith("Installed");
  const whole = `${project.read(COPILOT)}\nAdded later.\n`;
  expect(whole).toStartWith("# Ours\nUse tabs.\n\n<!-- decree:begin -->\n# decree\n");
  project.write(COPILOT, whole);
  expect((await install(project, "project", "copilot")).stdout).toStartWith("Already up to date");

  project.write(COPILOT, whole.replace("## Rules", "## Changed"));
  expect((await install(project, "project", "copilot")).stderr).toContain("conflict");
  await install(project, "project", "copilot", "--force");
  expect(project.read(COPILOT)).toBe(whole);

  project.write(COPILOT, whole.replace("<!-- decree:end -->", ""));
  expect((await install(project, "project", "copilot", "--force")).stderr).toContain("lost one of its two markers");
  expect(project.read(COPILOT)).toEndWith("Added later.\n");
});

test("user scope for copilot and a missing flag are errors; a missing project is not", async () => {
  const project = makeProject({ bare: true });
  const results = [
    await install(project, "user", "copilot"),
    await project.run("skill", "--scope", "user"),
    await install(project, "project", "claude"),
  ];
  expect(results.map(({ code }) => code)).toEqual([1, 1, 0]);
  expect(results[0].stderr).toContain("not supported");
  expect(results[1].stderr).toContain("--target");
});

test("from a subfolder it installs at the project's root", async () => {
  const project = makeProject({ files: { "src/a": "" } });
  const { stdout } = await project.sh("cd src && $DECREE skill --scope project --target claude --json");
  expect(JSON.parse(stdout)).toMatchObject({
    result: "installed",
    path: project.path(".claude/skills/decree/SKILL.md"),
  });
});

test("at a terminal it asks for what was left out", async () => {
  const project = makeProject();
  const terminal = startInTerminal(project, ["skill"]);
  await terminal.sees("Where should the skill apply?");
  terminal.type("\r");
  await terminal.sees("Which tool should read it?");
  terminal.type("\x1b[B\r");
  expect(await terminal.exited).toBe(0);
  expect(project.exists(COPILOT)).toBe(true);
});

test("copilot's instructions in another encoding are left as they are", async () => {
  const bytes = Buffer.from("Caf\xe9 rules\n", "latin1");
  const project = makeProject({ files: { [COPILOT]: bytes } });
  expect((await install(project, "project", "copilot")).stderr).toContain("this is not UTF-8 text");
  expect(await Bun.file(project.path(COPILOT)).bytes()).toEqual(new Uint8Array(bytes));
});
