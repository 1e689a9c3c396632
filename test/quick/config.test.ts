import { expect, test } from "bun:test";
import { parseConfig } from "../../src/project/config/load.ts";
import { makeProject } from "../support/project.ts";

test.each(
  [
    ["# note\nmax_retries: 0\n", "config.yml:2: max_retries must be a whole number, 1 or more, not 0"],
    [
      "routines:\n  a:\n    enabled: true\n    timeout_s: soon\n",
      'config.yml:4: routines.a.timeout_s must be a number of seconds, 0 or more, not "soon"',
    ],
    ["ai:\n  tool: gpt\n", "config.yml:2: ai.tool must be one of claude, codex"],
    ["hooks: [a]\n", "config.yml:1: hooks must be a block"],
    ["budget:\n  max_time: 8\n", "config.yml:2: budget.max_time must be a length of time"],
    ["a: 1\nhooks:\n\tafterAll: x\n", "config.yml:3: invalid YAML"],
    [`# ${"x".repeat(1 << 20)}\n`, "config.yml: the file is over the limit of 1 MiB"],
  ].map(([config, error]) => ({ config, error })),
)("$error", async ({ config, error }) => {
  expect(await makeProject({ config }).run("process")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`error: .decree/${error}`),
  });
});

test("a key close to a real one gets a warning, and any other unknown key none", async () => {
  const { code, stderr } = await makeProject({ config: "team: x\nmax_retrys: 2\nhooks:\n  afterEch: x\n" }).run(
    "process",
  );
  expect([code, stderr]).toEqual([
    0,
    'warning: .decree/config.yml:2: unknown key "max_retrys"; did you mean "max_retries"?\n' +
      'warning: .decree/config.yml:4: unknown key "hooks.afterEch"; did you mean "afterEach"?\n',
  ]);
});

test("config as people type it means what a clean one does", () => {
  const typed =
    'Max-Retries: "2"\r\ncommands:\r\nhooks:\r\n  before_each: a\r\n  afterAll: ~\r\nai:\r\n  tool: Claude\r\n  allow: npm\r\nroutines:\r\n  a:\r\n  b:\r\n    enabled: no\r\n';
  const clean =
    "max_retries: 2\nhooks: {beforeEach: a}\nai: {tool: claude, allow: [npm]}\nroutines: {a: {enabled: true}, b: {enabled: false}}\n";
  expect(parseConfig(typed)).toEqual(parseConfig(clean));
});

test("variables that switch on the YAML library's tracing print nothing, and still reach routines", async () => {
  const project = makeProject({
    config: "ai: {model: x}\n",
    routines: { develop: 'echo "$LOG_STREAM $LOG_TOKENS" >seen' },
    migrations: { "1.md": "---\nlist: [a]\n---\nDo it.\n" },
  });
  const { stdout } = await project.start(["--json"], { env: { LOG_STREAM: "app", LOG_TOKENS: "1" } }).done;
  expect(Bun.JSONL.parse(stdout)).toHaveLength(stdout.trimEnd().split("\n").length);
  expect(project.read("seen")).toBe("app 1\n");
});
