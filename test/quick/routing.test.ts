import { expect, test } from "bun:test";
import { makeProject, routine } from "../support/project.ts";

function routed(router, body = "Fix the docs.\n", spec = {}) {
  return makeProject({
    config: `commands:\n  ai_router: ${JSON.stringify(router)}\nhooks:\n  afterEach: tally\n`,
    routines: { develop: "", tally: "", "git-baseline": "" },
    programs: { pick: 'printf "%s" "$#:$1" > asked; echo " docs "' },
    migrations: { "1.md": body },
    files: {
      ".decree/router.md": "{routines}\n--\n{message}",
      ".decree/routines/docs.sh": routine("", "Writes\n# docs."),
      "sub/x": "",
    },
    ...spec,
  });
}

test.each(["pick {prompt}", "pick", 'pick "{prompt}"', "pick '{prompt}'"])(
  "`%s` gets the question as one word of text, in the project's root",
  async (router) => {
    const body = `It's "$(touch x)" \`touch x\` {routines} $& {prompt}`;
    const project = routed(router, body);
    expect(await project.start(["process"], { cwd: "sub" }).done).toMatchObject({ code: 0, stderr: "" });
    expect(project.read("asked")).toBe(`1:- **develop**: Does a test's work.\n- **docs**: Writes docs.\n--\n${body}`);
    expect([project.record("-0").routine, project.exists("x")]).toEqual(["docs", false]);
  },
);

test("the router sees a bounded part of a long message", async () => {
  const project = routed("pick {prompt}", "é'".repeat(500_000));
  await project.run("process");
  expect([project.record("-0").routine, project.read("asked").length < 10_000]).toEqual(["docs", true]);
});

test.each([
  ["no-such-tool {prompt}", "exited with code 127"],
  ["echo docs; exit 1 #", "exited with code 1"],
  ["echo tally #", 'answered "tally"'],
  ["claude -p {prompt}", "claude"],
  ["decree ai --tool pi --read-only {prompt}", "pi"],
])("when `%s` gives no usable answer, the default runs and decree says why", async (router, why) => {
  const project = routed(router);
  const { code, stderr } = await project.run("process");
  expect([code, project.record("-0").routine]).toEqual([0, "develop"]);
  expect(stderr).toMatch(new RegExp(`routing fell back to the default routine, develop: .*${why}`));
});

test("with one candidate, or in a dry run, no router is asked", async () => {
  const [single, dry] = [routed("pick", "x", { routines: { tally: "" } }), routed("pick")];
  await single.run("process");
  expect((await dry.run("process", "--dry-run")).stdout).toContain("1.md → develop");
  expect([single.record("-0").routine, single.exists("asked"), dry.exists("asked")]).toEqual(["docs", false, false]);
});

test("with one candidate, the dry run names the routine that will run", async () => {
  const config = "commands:\n  ai_router: exit 1\n";
  const project = makeProject({ config, routines: { only: "true" }, migrations: { "1.md": "Do it.\n" } });
  expect(await project.run("process", "--dry-run")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1.md → only  PASS\n"),
  });
});

test("send queues a message for an unknown routine, with a warning", async () => {
  const project = makeProject({ routines: { note: "true" } });
  expect((await project.run("send", "--routine", "note", "hi")).stderr).toBe("");
  expect(await project.run("send", "--routine", "nite", "hi")).toMatchObject({
    code: 0,
    stderr: "warning: routine not found: nite\n  Did you mean 'note'?\n",
  });
  expect(project.inbox()).toHaveLength(2);
});
