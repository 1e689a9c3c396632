import { expect, test } from "bun:test";
import { makeProject } from "../support/project.ts";

/** What an editor would mark in this config, by a validator that is not ours. */
async function complaintsAbout(project) {
  project.write("config.json", JSON.stringify(Bun.YAML.parse(project.read(".decree/config.yml"))));
  return (await project.sh('"$DECREE" schema >schema.json && /usr/bin/jsonschema -i config.json schema.json')).output;
}

test("the config that init writes is valid", async () => {
  const project = makeProject({ bare: true });
  await project.run("init", "--ai", "claude");
  expect(await complaintsAbout(project)).toBe("");
});

test.each(["", "hooks:\n  beforeAll:\nai:\n  tool:\n", "routines:\n  develop:\n", "my_own_key: 1\n"])(
  "%j is valid, as it is for decree",
  async (config) => {
    const project = makeProject({ config });
    expect(await complaintsAbout(project)).toBe("");
    expect((await project.run("process")).code).toBe(0);
  },
);

test.each([
  ["max_retries: 0", "less than the minimum of 1"],
  ["ai:\n  tool: clod", "is not one of"],
  ["routines:\n  develop:\n    timeout_s: soon", "is not of type 'number'"],
  ["hooks: [a]", "is not of type 'object'"],
])("%j is invalid, as it is for decree", async (config, complaint) => {
  const project = makeProject({ config });
  expect(await complaintsAbout(project)).toContain(complaint);
  expect((await project.run("process")).stderr).toStartWith("error: .decree/config.yml:");
});
