import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { COMMANDS, GLOBAL_FLAGS } from "../../src/cli/table.ts";
import { configSchema } from "../../src/project/config/schema.ts";
import { PRIVATE_VARIABLES, VARIABLES } from "../../src/project/routines/variables.ts";
import { repoRoot } from "../support/project.ts";

const read = (file) => readFileSync(join(repoRoot, file), "utf8");
const glob = (pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: repoRoot, dot: true })];
const pages = ["README.md", "CHANGELOG.md", ...glob("docs/*.md"), ...glob("examples/*/README.md")];

test("every command and flag is in the command reference", () => {
  const page = read("docs/commands.md");
  const flags = [GLOBAL_FLAGS, ...COMMANDS.map((command) => command.flags ?? {})].flatMap(Object.keys);
  const wanted = [...COMMANDS.map(({ name }) => `decree ${name}`), ...flags.map((flag) => `--${flag}`)];
  expect(wanted.filter((words) => !new RegExp(`${words}(?![\\w-])`).test(page))).toEqual([]);
});

test("every config key is in the config reference", () => {
  const keysOf = (schema, prefix) => {
    const { entries, value } = schema.wrapped ?? schema;
    if (value) return [prefix.slice(0, -1), ...keysOf(value, "")];
    return entries
      ? Object.entries(entries).flatMap(([key, entry]) => keysOf(entry, `${prefix}${key}.`))
      : [prefix.slice(0, -1)];
  };
  const keys = keysOf(configSchema, "");
  expect(keys).toContain("ai.idle_timeout_s");
  expect(keys.filter((key) => !read("docs/config.md").includes(`\`${key}\``))).toEqual([]);
});

test("the routines page has exactly the table of variables, and names the private ones", () => {
  const section = read("docs/routines.md").split("## Variables")[1];
  expect([...section.matchAll(/^\| `(\w+)` \| (.*?) \|/gm)].map((row) => row.slice(1))).toEqual(VARIABLES);
  expect(PRIVATE_VARIABLES.filter((name) => !section.includes(`\`${name}\``))).toEqual([]);
});

test("every event is in the format reference", () => {
  const types = [...read("src/runner/events.ts").matchAll(/type: "(\w+)"/g)].map(([, type]) => type);
  expect(types).toContain("run_finished");
  expect(types.filter((type) => !read("docs/formats.md").includes(`\`${type}\``))).toEqual([]);
});

test("every decree command that a page, a template or a message suggests exists, with its flags", () => {
  const files = [...pages, ...glob("src/**/*.ts"), ...glob("templates/**/*"), ...glob("examples/**/*.sh")];
  const suggestions = files.flatMap((file) => {
    const text = read(file);
    const quoted = [...text.matchAll(/(?:`|\$\()decree ([a-z][^`\n)|;#]*)/g)];
    const blocks = file.endsWith(".md")
      ? (text.match(/^```sh\n[\s\S]*?^```/gm) ?? []).join("\n")
      : file.endsWith(".sh")
        ? text
        : "";
    return [...quoted, ...blocks.matchAll(/(?:^ *|\| )decree ([a-z][^\n|;#]*)/gm)].map(([, line]) => ({ file, line }));
  });
  const wrong = suggestions.filter(({ line }) => {
    const command = COMMANDS.find(({ name }) => name === /^[a-z-]+/.exec(line)[0]);
    const flags = [...line.replace(/"[^"]*"?/g, "").matchAll(/ --([a-z][a-z-]*)/g)].map(([, flag]) => flag);
    return !command || flags.some((flag) => !(flag in { ...GLOBAL_FLAGS, ...command.flags }));
  });
  expect(suggestions.length).toBeGreaterThan(200);
  expect(wrong).toEqual([]);
});

test("every npm script that a page suggests exists", () => {
  const { scripts } = JSON.parse(read("package.json"));
  const ours = ["README.md", "docs/architecture.md", "docs/benchmarks.md", "docs/installing.md"];
  const named = ours.flatMap((page) => [...read(page).matchAll(/npm run ([\w:]+)/g)].map(([, name]) => name));
  expect(named).toContain("demo");
  expect(named.filter((name) => !(name in scripts))).toEqual([]);
});

test("every link between pages leads somewhere, and the README lists every page", () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(join(repoRoot, target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(glob("docs/*.md").filter((page) => !read("README.md").includes(`](${page})`))).toEqual([]);
});
